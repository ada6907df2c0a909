"""A table with every type and edge-case values, written by pyarrow."""

import base64
import math
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from base_case import Row

TEXTS = [
    "007",
    "NA",
    "",
    " x ",
    "서울 특별시",
    'say "hi"',
    "a,b;c",
    "two\nlines",
    "cr\r\nlf",
    "\\N",
    "=1+1",
    "😀",
    "\t",
]
TIMESTAMPS = [datetime(2024, 2, 29, 3, 4, 5), datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(2100, 1, 1)]

# Each column's type, and the values that it starts with.
COLUMNS: dict[str, tuple[Any, list[Any]]] = {
    "text": (pa.string(), TEXTS),
    "이름 name": (pa.string(), ["김민준", "Zoë", "x" * 300]),
    "int": (pa.int64(), [0, -1, 2**63 - 1, -(2**63), 2**53 + 1]),
    "float": (pa.float64(), [0.1, -1.5, 1e300, 5e-324, 3.0]),
    "price": (pa.decimal128(7, 2), [Decimal("1.10"), Decimal("-99999.99"), Decimal("0.00")]),
    "total": (pa.decimal128(18, 4), [Decimal("99999999999999.9999"), Decimal("-0.0001")]),
    "vast": (pa.decimal128(38, 10), [Decimal("1234567890123456789012345678.0123456789"), Decimal("-1.0000000000")]),
    "bool": (pa.bool_(), [True, False]),
    "day": (pa.date32(), [date(2024, 2, 29), date(1969, 12, 31), date(9999, 12, 31)]),
    "instant": (pa.timestamp("us", "UTC"), [timestamp.replace(tzinfo=UTC) for timestamp in TIMESTAMPS]),
    "clock": (pa.timestamp("us"), TIMESTAMPS),
    "bytes": (pa.binary(), [b"\x00\xff", b"", b"abc"]),
    "doc": (pa.json_(), ['{"a":[1,"é"]}', "[]"]),
    "nothing": (pa.string(), []),
}
SCHEMA = pa.schema([("id", pa.int64()), *((name, data_type) for name, (data_type, _) in COLUMNS.items())])


def generate_rows(count: int, first: int = 0) -> list[Row]:
    """The edge-case values, a null, and then a mix of those with many distinct ones."""
    rows = []
    for index in range(first, first + count):
        rng = random.Random(index)
        row: Row = {"id": index}
        for name, (_, values) in COLUMNS.items():
            choices = [*values, None]
            row[name] = choices[index] if index < len(choices) else rng.choice(choices)
        if index > len(TEXTS) and index % 3:
            row["text"] = rng.randbytes(24).hex()
            row["int"], row["float"] = rng.getrandbits(40), math.exp(rng.uniform(-20, 20))
            row["instant"] = datetime(2020, 1, 1, tzinfo=UTC) + timedelta(microseconds=rng.getrandbits(46))
        rows.append(row)
    return rows


def write_parquet(path: Path, content: list[Row]) -> None:
    storage_schema = SCHEMA.set(SCHEMA.get_field_index("doc"), pa.field("doc", pa.string()))
    pq.write_table(pa.Table.from_pylist(content, storage_schema).cast(SCHEMA), path)


def sort_by_id(content: list[Row]) -> list[Row]:
    return sorted(content, key=lambda row: int(row["id"]))


def parse_cell(name: str, text: str | None) -> Any:
    """Parses a cell of an untyped format with Python's own parsers."""
    data_type = SCHEMA.field(name).type
    if text is None:
        return None
    for applies, parser in (
        (pa.types.is_integer, int),
        (pa.types.is_floating, float),
        (pa.types.is_decimal, Decimal),
        (pa.types.is_boolean, {"true": True, "false": False}.__getitem__),
        (pa.types.is_date, date.fromisoformat),
        (pa.types.is_timestamp, datetime.fromisoformat),
        (pa.types.is_binary, base64.b64decode),
    ):
        if applies(data_type):
            return parser(text)
    return text


def parse_rows(content: list[Row]) -> list[Row]:
    return sort_by_id([{name: parse_cell(name, text) for name, text in row.items()} for row in content])
