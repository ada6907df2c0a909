"""Random nested schemas survive every format, export, a new column and compaction."""

import json
import random
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

import fastavro
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
from base_case import MillraceTestCase, Row
from deltalake import DeltaTable
from random_tables import RandomTable, generate_schema, generate_table, generate_type
from sample import sort_by_id
from table_readers import READERS, run_query

SEEDS = range(2)
FILE_FORMATS = ("parquet", "avro", "jsonl", "json", "csv")


def parse_json(text: str) -> Any:
    return json.loads(text, parse_float=Decimal)


def parse_csv_row(row: Row, expected: Row, schema: Any) -> Row:
    """Parses the cells that are JSON text, which are all but the strings of the JSON output."""
    return {
        name: text
        if text is None or (isinstance(expected[name], str) and schema.field(name).type != pa.json_())
        else parse_json(text)
        for name, text in row.items()
    }


class RandomSchemaTest(MillraceTestCase):
    def assert_values(self, actual: Iterable[Row], expected: list[Row]) -> None:
        for actual_row, expected_row in zip(sort_by_id(list(actual)), expected, strict=True):
            self.assertEqual(list(actual_row), list(expected_row))
            for name, value in expected_row.items():
                self.assertEqual(actual_row[name], value, f"row {expected_row['id']}, column {name}")

    def assert_parquet(self, directory: Path, expected: RandomTable) -> None:
        reference = expected.write_parquet(self.create_directory() / "expected.parquet", json_as_string=True)
        parts = pa.concat_tables(pq.read_table(part) for part in sorted(directory.glob("*.parquet")))
        query = "from read_parquet('{}/*.parquet') order by id"
        for actual_table, expected_table in (
            (parts, pq.read_table(reference)),
            (run_query(query.format(directory)), run_query(query.format(reference.parent))),
        ):
            self.assertEqual(actual_table.column_names, expected_table.column_names)
            for field in expected_table.schema:
                self.assertEqual(actual_table[field.name].type, field.type)
                self.assertTrue(actual_table[field.name].equals(expected_table[field.name]), field)

    def assert_output(self, directory: Path, output_format: str, expected: RandomTable) -> None:
        match output_format:
            case "parquet":
                self.assert_parquet(directory, expected)
            case "delta":
                self.assert_values(DeltaTable(directory).to_pyarrow_table().to_pylist(), expected.convert_rows("delta"))
            case "avro":
                records: list[Any] = []
                for part in directory.glob("*.avro"):
                    with part.open("rb") as file:
                        records.extend(fastavro.reader(file))
                self.assert_values(records, expected.convert_rows("avro"))
            case "csv":
                rows = expected.convert_rows("json")
                for reader in ("pyarrow", "duckdb"):
                    pairs = zip(sort_by_id(READERS["csv"][reader](directory).to_pylist()), rows, strict=True)
                    self.assert_values((parse_csv_row(*pair, expected.schema) for pair in pairs), rows)
            case _:
                objects = run_query(f"select json::varchar from read_json_objects('{directory}/*.{output_format}')")
                self.assert_values(map(parse_json, objects[0].to_pylist()), expected.convert_rows("json"))

    def assert_export(self, table: Path, file_format: str, expected: RandomTable, *flags: str) -> None:
        directory = self.create_directory()
        self.run_millrace("export", table, "-o", directory / f"all.{file_format}", "--raw", *flags)
        self.assert_output(directory, file_format, expected)

    def test_schema_survives_each_format(self) -> None:
        for seed in SEEDS:
            rng = random.Random(seed)
            first = generate_table(rng, generate_schema(rng), range(20))
            second = generate_table(
                rng, first.schema.append(pa.field("new", generate_type(rng, 3, "list"))), range(20, 30)
            )
            combined = RandomTable(second.schema, first.rows + second.rows)
            for index, table_format in enumerate((*FILE_FORMATS, "delta")):
                with self.subTest(seed=seed, table_format=table_format):
                    source = self.create_directory()
                    first.write_parquet(source / "1.parquet")
                    table = self.create_table(source, "--format", table_format)
                    self.assert_output(table, table_format, first)
                    self.assert_export(table, FILE_FORMATS[(seed + index + 1) % len(FILE_FORMATS)], first)
                    second.write_parquet(source / "2.parquet")
                    self.ingest(source, table)
                    self.assert_output(table, table_format, combined)
                    self.run_millrace("compact", table)
                    self.assert_output(table, table_format, combined)
                    self.assert_export(table, "parquet", combined)

    def test_avro_output_is_read_with_the_same_types(self) -> None:
        rng, source = random.Random(10), self.create_directory()
        expected = generate_table(rng, generate_schema(rng), range(20))
        expected.write_parquet(source / "1.parquet")
        exported = self.create_directory()
        self.run_millrace("export", self.create_table(source), "-o", exported / "all.avro")
        self.assert_parquet(self.create_table(exported), expected)

    def test_delta_statistics_skip_no_matching_row(self) -> None:
        rng, source, table = random.Random(11), self.create_directory(), self.create_directory()
        # A part with an infinite float has no bounds at all.
        schema = pa.schema(field for field in generate_schema(rng) if field.type != pa.float64())
        for first_id in range(0, 6, 2):
            generate_table(rng, schema, range(first_id, first_id + 2)).write_parquet(source / f"{first_id}.parquet")
            self.ingest(source, table, "--format", "delta")
        dataset, frame = DeltaTable(table).to_pyarrow_dataset(), pl.scan_delta(str(table))
        all_rows = dataset.to_table()
        self.assertEqual(len(list(dataset.get_fragments(pyarrow.dataset.field("id") == 3))), 1, "parts after pruning")
        for field in all_rows.schema:
            column, arrow_column, polars_column = (
                all_rows[field.name],
                pyarrow.dataset.field(field.name),
                pl.col(field.name),
            )
            conditions = [(arrow_column.is_null(), polars_column.is_null())]
            if not pa.types.is_nested(field.type):
                conditions += [
                    (arrow_column == value, polars_column == value.as_py()) for value in column.drop_null().unique()
                ]
            for arrow_condition, polars_condition in conditions:
                with self.subTest(field=field, condition=arrow_condition):
                    expected_count = all_rows.filter(arrow_condition).num_rows
                    self.assertEqual(dataset.to_table(filter=arrow_condition).num_rows, expected_count, "deltalake")
                    self.assertEqual(
                        frame.filter(polars_condition).select("id").collect().height, expected_count, "polars"
                    )

    def test_delta_partition_values_of_each_type(self) -> None:
        rng, source = random.Random(12), self.create_directory()
        key_types = [pa.int8(), pa.uint32(), pa.uint64(), pa.float32(), pa.time64("ns"), pa.duration("ms"), pa.uuid()]
        key_types += [pa.timestamp("ms"), pa.timestamp("ms", "UTC"), pa.timestamp("ns")]
        keys = {f"k{index}": key_type for index, key_type in enumerate(key_types)}
        expected = generate_table(rng, pa.schema({"id": pa.int64(), "tags": pa.list_(pa.uuid()), **keys}), range(8))
        expected.write_parquet(source / "1.parquet")
        table = self.create_table(source, "--format", "delta", "--partition-by", ",".join(keys))
        self.assert_output(table, "delta", expected)
        self.assert_values(pl.read_delta(str(table)).to_dicts(), expected.convert_rows("delta"))
        self.assert_export(table, "jsonl", expected)
