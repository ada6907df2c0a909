"""Reference results: files as third-party readers parse them, as rows of strings."""

import csv
from collections.abc import Sequence
from datetime import datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import openpyxl
import pyarrow as pa
from base_case import Row


def apply_header(grid: Sequence[Sequence[str | None]], header: bool = True) -> list[Row]:
    """Applies the documented rules for empty rows, and for repeated and empty names."""
    lines = [line for line in grid if any(cell and cell.strip() for cell in line)]
    if not lines:
        return []
    width = max(position + 1 for line in lines for position, cell in enumerate(line) if cell)
    lines = [[*line, *[None] * width][:width] for line in lines]
    names: dict[str, int] = {}
    for position, header_cell in enumerate(lines.pop(0) if header else [None] * width):
        name = (header_cell or "").strip()
        if name or not header or any(line[position] for line in lines):
            name = name or f"column_{position + 1}"
            names[f"{name}_2" if name in names else name] = position
    return [{name: line[position] or None for name, position in names.items()} for line in lines]


def read_delimited(path: Path, encoding: str = "utf-8-sig", title_lines: int = 0, header: bool = True) -> list[Row]:
    with path.open(encoding=encoding, newline="") as file:
        return apply_header(
            list(csv.reader(file, delimiter="\t" if path.suffix == ".tsv" else ","))[title_lines:], header
        )


def read_workbook(path: Path, sheet: str | None = None, header: bool = True) -> list[Row]:
    book = openpyxl.load_workbook(path, data_only=True)
    worksheet = book[sheet] if sheet else next(each for each in book.worksheets if any(map(any, each.values)))
    return apply_header(
        [[format_cell(cell.value, cell.number_format) for cell in row] for row in worksheet.rows], header
    )


def format_cell(value: Any, number_format: str) -> str | None:
    match value:
        case None:
            return None
        case bool():
            return str(value).lower()
        case int() if set(number_format) == {"0"}:
            return str(value).zfill(len(number_format))
        case float():
            return format(Decimal(repr(value)).normalize(), "f")
        case datetime() if value.time() == time() and "h" not in number_format.lower():
            return value.date().isoformat()
        case datetime() | time():
            return value.isoformat()
        case _:
            return str(value)


def number_duplicate_keys(pairs: list[tuple[str, Any]]) -> Row:
    record: Row = {}
    for name, value in pairs:
        record[f"{name}_2" if name in record else name] = value
    return record


def fill_missing_keys(records: list[Row]) -> list[Row]:
    """Adds the keys that a record lacks, with None as the value."""
    names = dict.fromkeys(name for record in records for name in record)
    return [{name: record.get(name) for name in names} for record in records if names]


def normalize_type(data_type: Any) -> Any:
    """Removes nullability and the names of list elements and map entries, at any depth."""
    if pa.types.is_map(data_type):
        return pa.map_(normalize_type(data_type.key_type), normalize_type(data_type.item_type))
    if pa.types.is_list(data_type):
        return pa.list_(normalize_type(data_type.value_type))
    if pa.types.is_struct(data_type):
        return pa.struct([(field.name, normalize_type(field.type)) for field in data_type])
    return data_type


def convert_scalar(value: Any) -> Any:
    """Returns a comparable form of an Arrow scalar. Python has no year past 9999, and its NaN equals nothing."""
    if not value.is_valid:
        return None
    if pa.types.is_struct(value.type):
        return {name: convert_scalar(item) for name, item in value.items()}
    if pa.types.is_nested(value.type):
        return [convert_scalar(item) for item in value.values]
    if pa.types.is_temporal(value.type):
        return value.value
    return repr(float(value.as_py())) if pa.types.is_floating(value.type) else value.as_py()
