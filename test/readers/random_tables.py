"""Random nested schemas and rows, with the value that a reader of each format must return."""

import random
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from itertools import accumulate
from pathlib import Path
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
from base_case import Row

# A scalar value by representation: "arrow" is pyarrow's input, "json" the parsed JSON output,
# "avro" the result of fastavro and "delta" that of deltalake.
Scalar = dict[str, Any]


def create_scalar(value: Any, **overrides: Any) -> Scalar:
    return dict.fromkeys(("arrow", "json", "avro", "delta"), value) | overrides


def create_text_scalar(value: Any, text: str, **overrides: Any) -> Scalar:
    """For a type that Delta stores as a string."""
    return create_scalar(value, **({"json": text, "delta": text} | overrides))


def list_integer_limits(data_type: Any) -> list[Scalar]:
    low = -(2 ** (data_type.bit_width - 1)) if pa.types.is_signed_integer(data_type) else 0
    return [create_scalar(low), create_scalar(low + 2**data_type.bit_width - 1)]


INTEGER_TYPES = [pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
IDENTIFIER = UUID("00112233-4455-6677-8899-aabbccddeeff")
MILLIS, MICROS = datetime(1969, 12, 31, 23, 59, 59, 5000), datetime(2400, 12, 31, 23, 59, 59, 999999)
SCALARS: list[tuple[Any, list[Scalar]]] = [
    *((data_type, list_integer_limits(data_type)) for data_type in INTEGER_TYPES),
    (pa.string(), [create_scalar(text) for text in ("", "null", 'a,"b"\r\n', "서울\x01")]),
    (pa.json_(), [create_scalar('{"a":[1,null]}', json={"a": [1, None]}), create_scalar('"x"', json="x")]),
    (pa.binary(), [create_scalar(b"", json=""), create_scalar(b"\xfb\xff", json="+/8=")]),
    (pa.binary(3), [create_scalar(b"abc", json="YWJj")]),
    (pa.bool_(), [create_scalar(True), create_scalar(False)]),
    (pa.float64(), [create_scalar(0.1, json=Decimal("0.1")), create_scalar(float("-inf"), json="-Inf")]),
    (pa.float32(), [create_scalar(0.10000000149011612, json=Decimal("0.1"))]),
    (pa.decimal128(7, 2), [create_scalar(Decimal("-99999.90"))]),
    (pa.decimal128(38, 10), [create_scalar(Decimal("1234567890123456789012345678.0123456789"))]),
    (pa.date32(), [create_scalar(date(1969, 12, 31), json="1969-12-31")]),
    (pa.timestamp("ms"), [create_scalar(MILLIS, json="1969-12-31T23:59:59.005")]),
    (pa.timestamp("us"), [create_scalar(MICROS, json="2400-12-31T23:59:59.999999")]),
    (pa.timestamp("ns"), [create_text_scalar(-1, "1969-12-31T23:59:59.999999999")]),
    (pa.timestamp("ms", "UTC"), [create_scalar(MILLIS.replace(tzinfo=UTC), json="1969-12-31T23:59:59.005Z")]),
    (pa.timestamp("us", "UTC"), [create_scalar(MICROS.replace(tzinfo=UTC), json="2400-12-31T23:59:59.999999Z")]),
    (pa.timestamp("ns", "UTC"), [create_text_scalar(2**63 - 1, "2262-04-11T23:47:16.854775807Z")]),
    (pa.time32("ms"), [create_text_scalar(time(3, 4, 5, 500000), "03:04:05.5")]),
    (pa.time64("us"), [create_text_scalar(time.max, "23:59:59.999999")]),
    (pa.time64("ns"), [create_text_scalar(1, "00:00:00.000000001")]),
    (pa.duration("s"), [create_text_scalar(90, "PT90S")]),
    (pa.duration("ms"), [create_text_scalar(-500, "-PT0.5S")]),
    (pa.duration("us"), [create_text_scalar(1, "PT0.000001S")]),
    (pa.duration("ns"), [create_text_scalar(2**63 - 1, "PT9223372036.854775807S")]),
    (pa.uuid(), [create_text_scalar(IDENTIFIER.bytes, str(IDENTIFIER), avro=IDENTIFIER)]),
    (pa.null(), []),
]
KEY_TYPES = [pa.string(), pa.string(), pa.int8(), pa.uint64(), pa.date32(), pa.time64("us"), pa.uuid()]
# The names of struct fields, in order, with those that a format changes.
FIELD_NAMES = {"e": {}, "E": {"delta": "E_2"}, "a b": {"avro": "a_b"}, "z": {}}


def generate_type(rng: random.Random, max_depth: int, kind: str | None = None) -> Any:
    match kind or rng.choice(["scalar", "scalar", "list", "map", "struct"] if max_depth else ["scalar"]):
        case "list":
            return pa.list_(generate_type(rng, max_depth - 1))
        case "map":
            return pa.map_(rng.choice(KEY_TYPES), generate_type(rng, max_depth - 1))
        case "struct":
            return pa.struct((name, generate_type(rng, max_depth - 1)) for name in [*FIELD_NAMES][: rng.randint(1, 4)])
    return rng.choice(SCALARS)[0]


def generate_schema(rng: random.Random) -> Any:
    """Returns an id, a column of each scalar type, and nested columns."""
    nested_types = [generate_type(rng, 4, kind) for kind in ("list", "map", "struct") * 4]
    data_types = [data_type for data_type, _ in SCALARS] + nested_types
    rng.shuffle(data_types)
    return pa.schema([("id", pa.int64()), *((f"c{index}", data_type) for index, data_type in enumerate(data_types))])


def list_scalars(data_type: Any) -> list[Scalar]:
    return next(scalars for candidate, scalars in SCALARS if candidate == data_type)


def generate_value(rng: random.Random, data_type: Any) -> Any:
    if rng.random() < 0.2 or pa.types.is_null(data_type):
        return None
    if pa.types.is_map(data_type):
        keys = [key for key in list_scalars(data_type.key_type) if rng.random() < 0.7]
        return [(key, generate_value(rng, data_type.item_type)) for key in keys]
    if pa.types.is_list(data_type):
        return [generate_value(rng, data_type.value_type) for _ in range(rng.randrange(4))]
    if pa.types.is_struct(data_type):
        return {field.name: generate_value(rng, field.type) for field in data_type}
    return rng.choice(list_scalars(data_type))


def convert_value(value: Any, data_type: Any, representation: str) -> Any:
    """Converts a result of generate_value to one of the representations of Scalar."""
    if value is None:
        return None
    if pa.types.is_list(data_type):
        return [convert_value(element, data_type.value_type, representation) for element in value]
    if pa.types.is_struct(data_type):
        return {
            FIELD_NAMES.get(field.name, {}).get(representation, field.name): convert_value(
                value.get(field.name), field.type, representation
            )
            for field in data_type
        }
    if not pa.types.is_map(data_type):
        return value[representation]
    entries = [(key[representation], convert_value(item, data_type.item_type, representation)) for key, item in value]
    if representation == "json" or (representation == "avro" and data_type.key_type == pa.string()):
        return {str(key): item for key, item in entries}
    return [{"key": key, "value": item} for key, item in entries] if representation == "avro" else entries


def build_array(values: list[Any], data_type: Any, json_type: Any) -> Any:
    """Like pa.array, which cannot build extension types inside nested values. JSON gets json_type."""
    if data_type == pa.json_():
        return pa.array(values, json_type)
    if isinstance(data_type, pa.BaseExtensionType) or not pa.types.is_nested(data_type):
        return pa.array(values, data_type)
    mask = pa.array([value is None for value in values], pa.bool_())
    if pa.types.is_struct(data_type):
        children = [
            build_array([(value or {}).get(field.name) for value in values], field.type, json_type)
            for field in data_type
        ]
        return pa.StructArray.from_arrays(children, names=data_type.names, mask=mask)
    offsets = pa.array([0, *accumulate(len(value or []) for value in values)], pa.int32())
    items = [item for value in values for item in value or []]
    if pa.types.is_list(data_type):
        return pa.ListArray.from_arrays(offsets, build_array(items, data_type.value_type, json_type), mask=mask)
    keys = build_array([key for key, _ in items], data_type.key_type, json_type)
    return pa.MapArray.from_arrays(
        offsets, keys, build_array([item for _, item in items], data_type.item_type, json_type), mask=mask
    )


@dataclass
class RandomTable:
    schema: Any
    rows: list[Row]

    def convert_rows(self, representation: str) -> list[Row]:
        return [convert_value(row, pa.struct(self.schema), representation) for row in self.rows]

    def write_parquet(self, path: Path, json_as_string: bool = False) -> Path:
        rows, json_type = self.convert_rows("arrow"), pa.string() if json_as_string else pa.json_()
        columns = [build_array([row[field.name] for row in rows], field.type, json_type) for field in self.schema]
        pq.write_table(pa.table(columns, names=self.schema.names), path)
        return path


def generate_table(rng: random.Random, schema: Any, ids: range) -> RandomTable:
    rows = [{field.name: generate_value(rng, field.type) for field in schema} for _ in ids]
    return RandomTable(schema, [row | {"id": create_scalar(row_id)} for row, row_id in zip(rows, ids, strict=True)])
