"""Reads outputs back, with DuckDB, to prove that a timed run did all of its work."""

from dataclasses import dataclass
from pathlib import Path

import duckdb
from deltalake import DeltaTable

READERS = {
    ".parquet": "read_parquet($files, hive_types_autocast=false)",
    ".csv": """read_csv($files, header=true, all_varchar=true, delim=',', quote='"', escape='"')""",
    ".jsonl": "read_ndjson($files)",
}


class RowMismatchError(Exception):
    """An output does not contain the expected rows."""


@dataclass(frozen=True)
class Digest:
    """A row count, and a checksum that ignores the order of rows."""

    rows: int
    checksum: int

    def times(self, copies: int) -> "Digest":
        return Digest(self.rows * copies, self.checksum * copies)


def list_data_files(output: Path) -> list[Path]:
    """Returns the data files of output, which is a file or a directory."""
    if output.is_file():
        return [output]
    if (output / "_delta_log").exists():
        return [Path(uri) for uri in DeltaTable(output).file_uris()]
    return [path for path in output.rglob("*") if path.suffix in READERS]


def get_size_bytes(output: Path) -> int:
    return sum(path.stat().st_size for path in list_data_files(output))


def _normalize_column(position: int, column_type: str) -> str:
    """Tools differ in the width of the numbers and timestamps that they infer, but must agree on the values."""
    if column_type.startswith("TIMESTAMP"):
        return f"epoch_us(#{position})"
    if column_type.startswith(("DECIMAL", "FLOAT", "INTEGER", "BIGINT")):
        return f"#{position}::double"
    return f"#{position}"


def _build_row_hash_query(output: Path) -> tuple[str, dict[str, list[str]]]:
    files = list_data_files(output)
    if not files:
        raise RowMismatchError(f"{output.name} holds no data")
    reader, parameters = READERS[files[0].suffix], {"files": [str(file) for file in files]}
    columns = duckdb.execute(f"describe from {reader}", parameters).fetchall()
    values = ", ".join(_normalize_column(i, column[1]) for i, column in enumerate(columns, 1))
    return f"select hash({values}) as value from {reader}", parameters


def compute_digest(output: Path) -> Digest:
    query, parameters = _build_row_hash_query(output)
    return Digest(*duckdb.execute(f"select count(*), sum(value) from ({query})", parameters).fetchall()[0])


def verify_rows(output: Path, *references: Path | Digest) -> None:
    """Requires output to match one of references. Peers may disagree, for example on whether a string is a date."""
    actual, expected = compute_digest(output), []
    for reference in references:
        expected.append(compute_digest(reference) if isinstance(reference, Path) else reference)
        if expected[-1] == actual:
            return
    raise RowMismatchError(f"row mismatch: actual {actual}, expected {' or '.join(map(str, expected))}")


def verify_sparse_rows(output: Path, records: list[dict[str, str]]) -> None:
    """Requires the non-null cells of output to be those of records, which have distinct values of "id"."""
    query = "unpivot (from read_parquet($files)) on columns(* exclude (id))"
    files = {"files": [str(file) for file in list_data_files(output)]}
    actual = sorted(duckdb.execute(query, files).fetchall())
    expected = sorted((record["id"], *item) for record in records for item in record.items() if item[0] != "id")
    row_count = duckdb.execute("select count(*) from read_parquet($files)", files).fetchall()[0][0]
    if actual != expected or row_count != len(records):
        raise RowMismatchError(
            f"cell mismatch: actual {len(actual)} in {row_count} rows, expected {len(expected)} in {len(records)}"
        )


def verify_sample(output: Path, table: Path, count: int) -> None:
    """Requires count distinct rows of table, which must have no duplicates."""
    sampled, population = (duckdb.execute(*_build_row_hash_query(path)).pl()["value"] for path in (output, table))
    valid_count = sampled.filter(sampled.is_in(population.implode())).n_unique()
    if not len(sampled) == valid_count == min(count, len(population)):
        raise RowMismatchError(f"wrong sample: {len(sampled)} rows, {valid_count} of them distinct rows of the table")
