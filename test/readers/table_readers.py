"""How each library reads a directory of parts. Untyped formats are read as strings."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
from base_case import Row

Reader = Callable[[Path], Any]


def run_query(sql: str) -> Any:
    return duckdb.connect(config={"autoinstall_known_extensions": False}).sql(sql).to_arrow_table()


def read_csv_with_arrow(table: Path) -> Any:
    parse = pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
    parts = sorted(table.glob("*.csv"))
    convert = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(pyarrow.csv.open_csv(parts[0], parse_options=parse).schema.names, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    return pa.concat_tables(pyarrow.csv.read_csv(part, parse_options=parse, convert_options=convert) for part in parts)


# Each returns an Arrow table.
READERS: dict[str, dict[str, Reader]] = {
    "parquet": {
        "pyarrow": lambda table: pyarrow.dataset.dataset(table).to_table(),
        "duckdb": lambda table: run_query(f"from read_parquet('{table}/*.parquet')"),
        "polars": lambda table: pl.read_parquet(f"{table}/*.parquet").to_arrow(),
    },
    "csv": {
        "pyarrow": read_csv_with_arrow,
        "duckdb": lambda table: run_query(
            f"from read_csv('{table}/*.csv', header=true, all_varchar=true, allow_quoted_nulls=false)"
        ),
        "polars": lambda table: pl.read_csv(f"{table}/*.csv", infer_schema=False).to_arrow(),
    },
    "jsonl": {
        "pyarrow": lambda table: pyarrow.dataset.dataset(table, format="json").to_table(),
        "duckdb": lambda table: run_query(f"from read_json('{table}/*.jsonl')"),
        "polars": lambda table: pl.scan_ndjson(f"{table}/*.jsonl").collect().to_arrow(),
    },
    "json": {
        "duckdb": lambda table: run_query(f"from read_json('{table}/*.json')"),
        "polars": lambda table: pl.concat(pl.read_json(part) for part in sorted(table.glob("*.json"))).to_arrow(),
    },
}


def read_json_literals(table: Path, extension: str) -> list[Row]:
    """Reads JSON parts with Python's parser, and returns each value as its JSON literal."""
    records = []
    for part in table.glob(f"*.{extension}"):
        text = part.read_text()
        array = text if extension == "json" else "[" + ",".join(text.split("\n")[:-1]) + "]"
        for record, numbers in zip(json.loads(array), json.loads(array, parse_float=str), strict=True):
            records.append({name: format_json_literal(value, numbers[name]) for name, value in record.items()})
    return records


def format_json_literal(value: Any, exact: Any) -> Any:
    if exact is None or isinstance(exact, str):
        return exact
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
