"""Single files from millrace export."""

from datetime import datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import sample
import table_readers
from base_case import MillraceTestCase
from table_readers import READERS
from test_tables import read_avro


class ExportTest(MillraceTestCase):
    def export_table(self, table: Path, extension: str) -> Path:
        directory = self.create_directory()
        self.run_millrace("export", table, "-o", directory / f"all.{extension}", *["--raw"] * (extension == "csv"))
        return directory

    def test_each_table_format_exports_to_each_file_format(self) -> None:
        source, rows = self.create_directory(), sample.generate_rows(200)
        sample.write_parquet(source / "a.parquet", rows)
        for stored_format in ("parquet", "csv", "jsonl", "json", "avro", "delta"):
            with self.subTest(table=stored_format):
                table = self.create_table(source, "--format", stored_format)
                for read in READERS["parquet"].values():
                    self.assert_rows(read(self.export_table(table, "parquet")).to_pylist(), rows)
                for read in READERS["csv"].values():
                    self.assert_rows(sample.parse_rows(read(self.export_table(table, "csv")).to_pylist()), rows)
                for extension in ("json", "jsonl"):
                    self.assert_rows(
                        sample.parse_rows(
                            table_readers.read_json_literals(self.export_table(table, extension), extension)
                        ),
                        rows,
                    )
                self.assert_rows(read_avro(self.export_table(table, "avro")), rows)

    def test_partition_keys_are_exported_as_columns(self) -> None:
        source, rows = self.create_directory(), sample.generate_rows(14)
        sample.write_parquet(source / "a.parquet", rows)
        exported = self.export_table(self.create_table(source, "--partition-by", "text,day"), "parquet")
        self.assert_rows(READERS["parquet"]["pyarrow"](exported).sort_by("id").to_pylist(), rows)

    def test_workbook_preserves_values(self) -> None:
        source, rows = self.create_directory(), sample.generate_rows(200)
        sample.write_parquet(source / "a.parquet", rows)
        sheet = openpyxl.load_workbook(self.export_table(self.create_table(source), "xlsx") / "all.xlsx").worksheets[0]
        header, *body = sheet.iter_rows()
        self.assertEqual([cell.value for cell in header], sample.SCHEMA.names)
        for cells, row in zip(body, rows, strict=True):
            for cell, (name, expected) in zip(cells, row.items(), strict=True):
                actual = cell.value
                self.assertNotEqual(cell.data_type, "f", "text became a formula")
                if isinstance(actual, str):
                    actual = sample.parse_cell(name, openpyxl.utils.escape.unescape(actual))
                elif isinstance(actual, datetime):
                    actual = actual.replace(tzinfo=expected.tzinfo) if isinstance(expected, datetime) else actual.date()
                elif isinstance(expected, Decimal):
                    actual = Decimal(str(actual))
                self.assertEqual(actual, expected, f"row {row['id']}, column {name!r}")
