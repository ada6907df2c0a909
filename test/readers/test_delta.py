"""Delta tables."""

import json
from pathlib import Path

import polars as pl
import sample
from base_case import MillraceTestCase, Row
from deltalake import DeltaTable
from test_partitions import VALUES


class DeltaTest(MillraceTestCase):
    def assert_table(self, table: Path, expected: list[Row], version: int | None = None) -> None:
        with self.subTest(reader="deltalake", version=version):
            self.assert_rows(sample.sort_by_id(DeltaTable(table, version).to_pyarrow_table().to_pylist()), expected)
        with self.subTest(reader="polars", version=version):
            self.assert_rows(sample.sort_by_id(pl.read_delta(str(table), version=version).to_dicts()), expected)

    def test_types_round_trip(self) -> None:
        source, rows = self.create_directory(), sample.generate_rows(3000)
        sample.write_parquet(source / "a.parquet", rows)
        self.assert_table(self.create_table(source, "--format", "delta"), rows)

    def test_statistics_skip_no_matching_row(self) -> None:
        source, table, rows = self.create_directory(), self.create_directory(), sample.generate_rows(8)
        for row in rows:
            sample.write_parquet(source / f"{row['id']}.parquet", [row])
            self.ingest(source, table, "--format", "delta")
        for name in ("text", "이름 name", "int", "float", "price", "total", "vast", "day", "instant", "clock"):
            for row in rows[:3]:
                if row[name] is not None:
                    with self.subTest(column=name, value=row[name]):
                        matches = DeltaTable(table).to_pyarrow_table(filters=[(name, "=", row[name])])
                        self.assertIn(row["id"], matches["id"].to_pylist())

    def test_each_version_stays_readable(self) -> None:
        source, table, history = self.create_directory(), self.create_directory(), {}

        def record_version(*rows: Row) -> None:
            history[DeltaTable(table).version()] = list(rows)

        (source / "a.csv").write_text("id,v\n")
        self.ingest(source, table, "--format", "delta")
        record_version()
        (source / "b.csv").write_text("id,v\n1,x\n")
        self.ingest(source, table)
        record_version({"id": "1", "v": "x"})
        (source / "c.csv").write_text("id,새 열\n2,y\n")
        self.ingest(source, table)
        second = {"id": "2", "v": None, "새 열": "y"}
        record_version({"id": "1", "v": "x", "새 열": None}, second)
        (source / "b.csv").write_text("id,v\n1,corrected\n")
        self.ingest(source, table, "--on-change", "replace")
        corrected = {"id": "1", "v": "corrected", "새 열": None}
        record_version(corrected, second)
        self.run_millrace("compact", table)
        record_version(corrected, second)
        self.ingest(source, table, "--rebuild", "--columns", "id:int")
        record_version({"id": 1}, {"id": 2})
        self.assertEqual(list(history), list(range(min(history), min(history) + 6)))
        for version, rows in history.items():
            self.assert_table(table, rows, version)

    def test_checkpoint_replaces_earlier_versions(self) -> None:
        source, table = self.create_directory(), self.create_directory()
        rows: list[Row] = []
        log = table / "_delta_log"
        while not (log / "_last_checkpoint").exists():
            self.assertLess(len(rows), 120, "no checkpoint was written")
            rows.append({"id": str(len(rows)), "city": VALUES[len(rows) % 3]})
            (source / f"{len(rows)}.jsonl").write_text(json.dumps(rows[-1]))
            self.ingest(source, table, "--format", "delta", "--partition-by", "city")
        covered = json.loads((log / "_last_checkpoint").read_text())["version"]
        for version in range(covered):
            (log / f"{version:020}.json").unlink()
        self.assert_table(table, rows)

    def test_partition_values_with_special_characters(self) -> None:
        source = self.create_directory()
        rows = [{"id": str(index), "city": city} for index, city in enumerate(VALUES) if city != ""]
        (source / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        self.assert_table(self.create_table(source, "--format", "delta", "--partition-by", "city"), rows)
