"""Directories of parts, in each format."""

import json
from datetime import UTC, datetime
from pathlib import Path

import fastavro
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import sample
import table_readers
from base_case import MillraceTestCase, Row
from table_readers import READERS


class TypedTableTest(MillraceTestCase):
    rows = sample.generate_rows(12_000)

    def setUp(self) -> None:
        super().setUp()
        self.source = self.create_directory()
        sample.write_parquet(self.source / "a.parquet", self.rows[:11_990])
        sample.write_parquet(self.source / "b.parquet", self.rows[11_990:])

    def test_parquet_in_each_codec(self) -> None:
        for codec in ("snappy", "zstd", "gzip", "none"):
            table = self.create_table(self.source, "--compression", codec)
            chunk = pq.read_metadata(next(table.glob("*.parquet"))).row_group(0).column(0)
            self.assertEqual(chunk.compression, "UNCOMPRESSED" if codec == "none" else codec.upper())
            for name, read in READERS["parquet"].items():
                with self.subTest(codec=codec, reader=name):
                    self.assert_rows(read(table).sort_by("id").to_pylist(), self.rows)

    def test_parquet_statistics_bound_their_row_groups(self) -> None:
        row_count = 0
        for part in self.create_table(self.source).glob("*.parquet"):
            file = pq.ParquetFile(part)
            for group in range(file.num_row_groups):
                row_count += file.metadata.row_group(group).num_rows
                for position, column in enumerate(file.read_row_group(group).columns):
                    statistics = file.metadata.row_group(group).column(position).statistics
                    self.assertEqual(statistics.null_count, column.null_count)
                    values = column.drop_null().to_pylist()
                    if values and isinstance(values[0], str):  # Long strings are truncated.
                        self.assertTrue(statistics.min <= min(values) and max(values) <= statistics.max)
                    elif values:
                        self.assertEqual((statistics.min, statistics.max), (min(values), max(values)))
        self.assertEqual(row_count, len(self.rows))

    def test_wide_file_with_large_pages(self) -> None:
        source, numbers = self.create_directory(), pl.int_range(150_000)
        texts = pl.when(numbers % 7 > 0).then(numbers.cast(pl.String))
        frame = pl.select(*((numbers / (i + 1)).alias(f"x{i}") for i in range(40)), texts.alias("text"))
        frame.write_parquet(source / "a.parquet")
        self.assertTrue(pl.read_parquet(f"{self.create_table(source)}/*.parquet").equals(frame))

    def test_csv(self) -> None:
        table = self.create_table(self.source, "--format", "csv")
        for name, read in READERS["csv"].items():
            with self.subTest(reader=name):
                self.assert_rows(sample.parse_rows(read(table).to_pylist()), self.rows)

    def test_json(self) -> None:
        native = ["id", "text", "이름 name", "int", "float", "bool"]
        for extension in ("jsonl", "json"):
            table = self.create_table(self.source, "--format", extension)
            self.assert_rows(sample.parse_rows(table_readers.read_json_literals(table, extension)), self.rows)
            table = self.create_table(self.source, "--format", extension, "--columns", ",".join(native))
            for name, read in READERS[extension].items():
                with self.subTest(format=extension, reader=name):
                    expected = [{column: row[column] for column in native} for row in self.rows]
                    actual = read(table).cast(pa.schema(map(sample.SCHEMA.field, native)))  # DuckDB widens the ints.
                    self.assert_rows(actual.sort_by("id").to_pylist(), expected)

    def test_avro_in_each_codec(self) -> None:
        for codec in ("snappy", "deflate", "zstd", "none"):
            with self.subTest(codec=codec):
                table = self.create_table(self.source, "--format", "avro", "--compression", codec)
                self.assert_rows(sample.sort_by_id(read_avro(table)), self.rows)


def read_avro(table: Path) -> list[Row]:
    rows: list[Row] = []
    for part in table.glob("*.avro"):
        with part.open("rb") as file:
            reader = fastavro.reader(file)
            fields = json.loads(reader.metadata["avro.schema"])["fields"]
            names = {field["name"]: field.get("millrace.name", field["name"]) for field in fields}
            for record in reader:
                assert isinstance(record, dict)
                rows.append({names[name]: value for name, value in record.items()})
    return rows


class StringTableTest(MillraceTestCase):
    def assert_table(self, table: Path, extension: str, expected: list[Row]) -> None:
        if extension == "avro":
            self.assert_rows(sorted(read_avro(table), key=str), sorted(expected, key=str))
        for name, read in READERS.get(extension, {}).items():
            with self.subTest(format=extension, reader=name):
                self.assert_rows(sorted(read(table).to_pylist(), key=str), sorted(expected, key=str))

    def test_values_are_preserved(self) -> None:
        source = self.create_directory()
        quoted = ['"' + text.replace('"', '""') + '"' for text in sample.TEXTS]
        (source / "a.csv").write_text("k,학생 이름\n" + "".join(f"x,{cell}\n" for cell in [*quoted, ""]), newline="")
        expected = [{"k": "x", "학생 이름": text} for text in [*sample.TEXTS, None]]
        for extension in [*READERS, "avro"]:
            self.assert_table(self.create_table(source, "--format", extension), extension, expected)

    def test_single_column_distinguishes_null_from_empty(self) -> None:
        source = self.create_directory()
        (source / "a.csv").write_text('k,v\n1,x\n2,\n3,""\n4," "\n5,\n')
        for extension in [*READERS, "avro"]:
            table = self.create_table(source, "--format", extension, "--columns", "v")
            self.assert_table(table, extension, [{"v": value} for value in ("x", None, "", " ", None)])

    def test_glob_reads_added_column(self) -> None:
        for extension in [*READERS, "avro"]:
            source = self.create_directory()
            (source / "a.csv").write_text("k,v\na,x\n")
            table = self.create_table(source, "--format", extension)
            (source / "b.csv").write_text("new,V,k\nz,y,b\n")
            self.ingest(source, table)
            if extension in ("json", "jsonl"):  # Readers infer a key's type from the first part, which has only nulls.
                self.assertEqual(
                    [list(row) for row in table_readers.read_json_literals(table, extension)], [["k", "v", "new"]] * 2
                )
                continue
            self.assert_table(table, extension, [{"k": "a", "v": "x", "new": None}, {"k": "b", "v": "y", "new": "z"}])

    def test_empty_table_has_columns(self) -> None:
        source = self.create_directory()
        (source / "a.csv").write_text("k,v\n")
        for extension in ("parquet", "csv"):
            table = self.create_table(source, "--format", extension)
            for name, read in READERS[extension].items():
                with self.subTest(format=extension, reader=name):
                    self.assertEqual((read(table).column_names, read(table).num_rows), (["k", "v"], 0))
        for extension in ("jsonl", "json"):
            self.assertEqual(
                table_readers.read_json_literals(self.create_table(source, "--format", extension), extension), []
            )
        self.assertEqual(read_avro(self.create_table(source, "--format", "avro")), [])

    def test_nanoseconds_and_non_finite_floats(self) -> None:
        source = self.create_directory()
        (source / "a.csv").write_text("at,x\n2024-01-02 03:04:05.123456789,NaN\n,-Inf\n")
        table = self.create_table(source, "--types", "at:timestamp_ns,x:float")
        nanoseconds = int(datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC).timestamp()) * 10**9 + 123456789
        for actual in (pq.read_table(table), pl.read_parquet(f"{table}/*.parquet").to_arrow()):
            self.assertEqual(actual["at"].cast(pa.int64()).to_pylist(), [nanoseconds, None])
            self.assertEqual(str(actual["x"].to_pylist()), "[nan, -inf]")
