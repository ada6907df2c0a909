"""Each file is compared with its expected result or another reader's, or is listed as rejected."""

import json
import os
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import reference
from base_case import MillraceTestCase, Row

CORPUS = Path(os.environ["MILLRACE_CORPUS"])

# The files that are rejected under default settings, with the cause that the message must name.
REJECTED = {
    "csvkit/bad.csv": "too many fields",
    "csvkit/test_extra_header.csv": "--pad-rows",
    "csvkit/test_latin1.csv": "--encoding",
    "fivethirtyeight/avengers/avengers.csv": "--encoding",
    "xlsx2csv/sheets.csv": "too few fields",  # several tables in one file
}
# The Parquet columns whose type differs from the source's. Values are compared all the same.
CHANGED_TYPES = {
    # A float16 is read as the equal float32.
    "byte_stream_split_extended.gzip.float16_plain": pa.float32(),
    "byte_stream_split_extended.gzip.float16_byte_stream_split": pa.float32(),
    "float16_zeros_and_nans.x": pa.float32(),
    "floating_orders_nan_count.float16_ieee754": pa.float32(),
    "floating_orders_nan_count.float16_typedef": pa.float32(),
    # It has dates outside the range of nanoseconds.
    "int96_from_spark.a": pa.timestamp("us"),
}
# pyarrow overflows on this file; these are its documented values.
CHANGED_VALUES = {
    "int96_from_spark": [
        *(1704141296123456, 1704070800000000, 253402225200000000, 1735599600000000, None, 9089380393200000000)
    ]
}
TITLE_LINES = {"Datagov_FY10_EDU_recp_by_State.csv": 2}
HEADERLESS = {"no_header_row", "escape", "float", "float2", "junk-small", "percentage", "percentage_ignore"}
HEADERLESS |= {"timeformat", "twolettercolumns", "utf8"}


def find_files(*patterns: str) -> list[Path]:
    matches = [sorted(CORPUS.glob(pattern)) for pattern in patterns]
    assert all(matches), f"{CORPUS} lacks one of {patterns}"
    return [path for paths in matches for path in paths if str(path.relative_to(CORPUS)) not in REJECTED]


def replace_empty_with_null(rows: list[Row]) -> list[Row]:
    """Python's CSV reader does not tell null from the empty string."""
    return [{name: value or None for name, value in row.items()} for row in rows]


class CorpusTest(MillraceTestCase):
    def ingest_rows(self, source: Path, *flags: str) -> list[Row]:
        parts = sorted(self.create_table(source, *flags).glob("*.parquet"))
        return [row for part in parts for row in pq.read_table(part).to_pylist()]

    def assert_rejected(self, path: Path, cause: str) -> None:
        result = self.ingest(path, self.create_directory(), exit_code=3)
        self.assertIn(cause, result["problems"][0]["reason"])
        self.assertEqual(result["table"]["rows"], 0)

    def test_every_extension_is_covered(self) -> None:
        extensions = {path.suffix for path in find_files("*/**/*") if path.is_file()} - {"", ".md", ".txt"}
        self.assertEqual(extensions, {".bz2", ".csv", ".gz", ".json", ".parquet", ".tsv", ".xlsx"})

    def test_rejections_name_their_cause(self) -> None:
        for name, cause in REJECTED.items():
            with self.subTest(name):
                self.assert_rejected(CORPUS / name, cause)

    def test_suggested_flag_resolves_rejection(self) -> None:
        for name, cause in REJECTED.items():
            if cause == "--encoding":
                expected = reference.read_delimited(CORPUS / name, "cp1252")
                self.assert_rows(
                    replace_empty_with_null(self.ingest_rows(CORPUS / name, cause, "windows-1252")), expected
                )
        actual = self.ingest_rows(CORPUS / "csvkit/test_extra_header.csv", "--pad-rows")
        self.assert_rows(actual, [{"a": "1", "b": "2", "c": "3", "d": None}])

    def test_csv_spectrum(self) -> None:
        for path in find_files("csv-spectrum/csvs/*.csv"):
            if path.stem != "location_coordinates":  # Its expected result has another phone number.
                with self.subTest(path.name):
                    expected = json.loads((path.parent.parent / "json" / f"{path.stem}.json").read_text())
                    self.assert_rows(self.ingest_rows(path), expected)

    def test_delimited_text(self) -> None:
        for path in find_files("**/*.csv", "**/*.tsv"):
            with self.subTest(path.name):
                header, encoding = path.stem not in HEADERLESS, "utf-16" if "utf16" in path.name else "utf-8-sig"
                expected = reference.read_delimited(path, encoding, TITLE_LINES.get(path.name, 0), header)
                actual = self.ingest_rows(path) if header else self.ingest_rows(path, "--no-header")
                self.assert_rows(replace_empty_with_null(actual), expected)

    def test_compressed(self) -> None:
        for path in find_files("**/*.gz", "**/*.bz2"):
            self.assert_rows(self.ingest_rows(path), reference.read_delimited(path.with_suffix("")))

    def test_workbooks(self) -> None:
        for path in find_files("**/*.xlsx"):
            with self.subTest(str(path.relative_to(CORPUS))):
                header = path.stem not in HEADERLESS
                actual = self.ingest_rows(path) if header else self.ingest_rows(path, "--no-header")
                self.assert_rows(actual, reference.read_workbook(path, header=header))
        path = CORPUS / "csvkit/sheets.xlsx"
        self.assert_rows(self.ingest_rows(path, "--sheet", "ʤ"), reference.read_workbook(path, "ʤ"))

    def test_json(self) -> None:
        for path in find_files("**/*.json"):
            with self.subTest(path.name):
                text = path.read_text()
                if "multiline" in path.name:
                    text = "[" + ",".join(text.splitlines()) + "]"
                records = json.loads(text, object_pairs_hook=reference.number_duplicate_keys)
                records = records if isinstance(records, list) else [records]
                if not all(isinstance(record, dict) for record in records):
                    self.assertEqual(path.parent.name, "jsontestsuite")
                    self.assert_rejected(path, "not a JSON object")
                    continue
                parts = self.create_table(path, "--format", "json").glob("*.json")
                actual = [record for part in parts for record in json.loads(part.read_text())]
                self.assert_rows(actual, reference.fill_missing_keys(records))

    def test_parquet(self) -> None:
        for path in find_files("**/*.parquet"):
            with self.subTest(path.name):
                actual = pq.read_table(self.create_table(path))
                if path.stem == "incorrect_map_schema":  # pyarrow cannot read it.
                    self.assertEqual(dict(actual["my_map"][0].as_py()), {"parent": "another", "name": "report"})
                    continue
                source = pq.read_table(path)
                self.assertEqual(actual.column_names, source.column_names)
                for field in source.schema:
                    expected_type = reference.normalize_type(CHANGED_TYPES.get(f"{path.stem}.{field.name}", field.type))
                    self.assertEqual(reference.normalize_type(actual[field.name].type), expected_type, field.name)
                    expected = list(map(reference.convert_scalar, source[field.name]))
                    self.assert_rows(
                        ({field.name: reference.convert_scalar(cell)} for cell in actual[field.name]),
                        ({field.name: cell} for cell in CHANGED_VALUES.get(path.stem, expected)),
                    )

    def test_series_with_schema_drift_forms_one_table(self) -> None:
        for series in ("march-madness-predictions", "delegate-targets", "pollster-ratings"):
            directory, table = CORPUS / "fivethirtyeight" / series, self.create_directory()
            paths = sorted(directory.glob("**/*.[ct]sv"))
            with self.subTest(series):
                # The first file alone, so that its part has to gain the later columns.
                self.ingest(directory, table, "--lineage", "--glob", str(paths[0].relative_to(directory)))
                self.ingest(directory, table, "--lineage", "--glob", "**/*.[ct]sv")
                actual = pq.read_table(table).sort_by([("_source_file", "ascending"), ("_source_line", "ascending")])
                expected = [row for path in paths for row in reference.read_delimited(path)]
                self.assertEqual(
                    [get_non_empty_values(row) for row in actual.to_pylist()],
                    [get_non_empty_values(row) for row in expected],
                )


def get_non_empty_values(row: Row) -> dict[str, Any]:
    """Keys the values by their names without letter case and word separators."""
    return {
        re.sub(r"[ ./_-]", "", name.lower()): value
        for name, value in row.items()
        if value and not name.startswith("_source")
    }
