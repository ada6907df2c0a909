"""Hive-style partition directories."""

import json
from datetime import date

import polars as pl
import pyarrow.dataset
import sample
import table_readers
from base_case import MillraceTestCase

VALUES = [
    "Seoul",
    "서울",
    "New York",
    "a/b",
    "..",
    "../x",
    "k=v",
    "100%",
    "%2F",
    "a+b",
    "a.csv",
    "NULL",
    "x\ny",
    "",
    None,
]


class PartitionTest(MillraceTestCase):
    def test_special_characters_round_trip(self) -> None:
        source = self.create_directory()
        expected = [{"id": f"r{index:02}", "city": city} for index, city in enumerate(VALUES * 2)]
        (source / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in expected))
        for extension, function in (("parquet", "read_parquet"), ("csv", "read_csv"), ("jsonl", "read_json")):
            with self.subTest(format=extension):
                table = self.create_table(source, "--partition-by", "city", "--format", extension)
                self.assertEqual(len(list(table.glob("city=*"))), len(VALUES))
                actual = table_readers.run_query(
                    f"from {function}('{table}/**/*.{extension}', hive_partitioning=true) order by id"
                )
                self.assert_rows(actual.to_pylist(), expected)
        table = self.create_table(source, "--partition-by", "city")
        self.assert_rows(
            pyarrow.dataset.dataset(table, partitioning="hive").to_table().sort_by("id").to_pylist(), expected
        )
        actual = pl.read_parquet(f"{table}/**/*.parquet", hive_partitioning=True).sort("id")
        self.assert_rows(actual.to_dicts(), expected)

    def test_keys_from_a_timestamp(self) -> None:
        source, rows = self.create_directory(), sample.generate_rows(60)
        sample.write_parquet(source / "a.parquet", rows)
        table = self.create_table(source, "--partition-by", "year(instant),day(instant)")
        types = "{instant_year: bigint, instant_day: date}"
        actual = table_readers.run_query(
            f"from read_parquet('{table}/**/*.parquet', hive_types={types}) order by id"
        ).to_pylist()
        days: list[date | None] = [row["instant"] and row["instant"].date() for row in rows]
        self.assertEqual([row.pop("instant_day") for row in actual], days)
        self.assertEqual([row.pop("instant_year") for row in actual], [day and day.year for day in days])
        self.assert_rows(actual, rows)
