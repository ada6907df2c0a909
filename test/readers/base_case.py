"""A test case that runs the program named by $MILLRACE in a temporary directory."""

import json
import os
import subprocess
import tempfile
import unittest
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Row = dict[str, Any]


class MillraceTestCase(unittest.TestCase):
    def setUp(self) -> None:
        self.root_directory = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def create_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.root_directory))

    def run_millrace(self, *args: str | Path, exit_code: int = 0) -> str:
        completed = subprocess.run([os.environ["MILLRACE"], *args], capture_output=True, text=True, timeout=120)
        self.assertEqual(completed.returncode, exit_code, completed.stderr)
        return completed.stdout

    def ingest(self, source: Path, table: Path, *flags: str, exit_code: int = 0) -> Row:
        result: Row = json.loads(self.run_millrace("run", source, "-o", table, "--json", *flags, exit_code=exit_code))
        return result

    def create_table(self, source: Path, *flags: str) -> Path:
        table = self.create_directory()
        self.ingest(source, table, *flags)
        return table

    def assert_rows(self, actual: Iterable[Row], expected: Iterable[Row]) -> None:
        """Compares column names and their order, and every cell, and shows only the first difference."""
        actual, expected = list(actual), list(expected)
        self.assertEqual(len(actual), len(expected), "rows")
        for index, (actual_row, expected_row) in enumerate(zip(actual, expected, strict=True)):
            self.assertEqual(list(actual_row), list(expected_row), "columns")
            for name, value in expected_row.items():
                cell = actual_row[name]
                if cell != cell and value != value:  # NaN
                    continue
                self.assertEqual((type(cell), cell), (type(value), value), f"row {index}, column {name!r}")
