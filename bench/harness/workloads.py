"""The inputs: source directories of about 400 MB at scale 1, unless their row count says otherwise."""

import gzip
import io
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from harness import generators


def encode_csv(frame: pl.DataFrame) -> bytes:
    return frame.write_csv().encode()


def encode_parquet(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    frame.write_parquet(buffer, compression="snappy")
    return buffer.getvalue()


@dataclass(frozen=True)
class Workload:
    generate_rows: generators.RowGenerator
    rows: int
    files: int = 16
    suffix: str = ".csv"
    encode: Callable[[pl.DataFrame], bytes] = encode_csv

    def get_row_count(self, scale: float) -> int:
        return max(3, int(self.rows * scale))

    def write(self, directory: Path, seed: int, scale: float) -> None:
        frame = _generate_frame(self.generate_rows, self.get_row_count(scale), seed)
        # Many small files stay small at any scale: there are fewer of them.
        files = self.files if self.files <= 100 else max(3, int(self.files * scale))

        def write_file(index: int, part: pl.DataFrame) -> None:
            (directory / f"file-{index:05}{self.suffix}").write_bytes(self.encode(part))

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(write_file, range(files), frame.iter_slices(-(-frame.height // files))))


@lru_cache(maxsize=1)
def _generate_frame(generate_rows: generators.RowGenerator, rows: int, seed: int) -> pl.DataFrame:
    return generate_rows(np.random.default_rng(seed), rows)


WORKLOADS = {
    "students": Workload(generators.generate_students, 18_000_000),
    "taxi": Workload(generators.generate_taxi_trips, 2_500_000),
    "onefile": Workload(generators.generate_taxi_trips, 2_500_000, files=1),
    "reviews": Workload(generators.generate_reviews, 2_000_000),
    "wide": Workload(generators.generate_wide_rows, 320_000),
    "jsonl": Workload(
        generators.generate_taxi_trips, 1_000_000, suffix=".jsonl", encode=lambda f: f.write_ndjson().encode()
    ),
    "gzip": Workload(
        generators.generate_taxi_trips,
        2_500_000,
        suffix=".csv.gz",
        encode=lambda f: gzip.compress(encode_csv(f), 4, mtime=0),
    ),
    "parquet": Workload(generators.generate_taxi_trips, 2_500_000, suffix=".parquet", encode=encode_parquet),
    "nested": Workload(generators.generate_nested_trips, 5_000_000, suffix=".parquet", encode=encode_parquet),
    "small": Workload(generators.generate_students, 2_000_000, files=20_000),
    "tiny": Workload(generators.generate_students, 300, files=3),
    "emoji": Workload(generators.generate_posts, 2_200_000),
    "survey": Workload(generators.generate_survey_answers, 1_000_000),
    "latin1": Workload(generators.generate_orders, 5_000_000, encode=lambda f: f.write_csv().encode("latin-1")),
    "crlf": Workload(
        generators.generate_orders, 5_000_000, encode=lambda f: f.write_csv(line_terminator="\r\n").encode()
    ),
    "quoted": Workload(
        generators.generate_orders, 5_000_000, encode=lambda f: f.write_csv(quote_style="always").encode()
    ),
    "100mb": Workload(generators.generate_taxi_trips, 630_000, files=1),
    "objects": Workload(generators.generate_students, 200_000, files=2000),
    "pieces": Workload(generators.generate_taxi_trips, 2_500_000, files=100),
    "zones10": Workload(generators.create_zoned_generator(10), 2_500_000),
    "zones1000": Workload(generators.create_zoned_generator(1000), 2_500_000),
}


def repeat_csv_rows(source: Path, target: Path, copies: int) -> None:
    """Writes a CSV file's first line once and the rest of it many times."""
    header, newline, body = source.read_bytes().partition(b"\n")
    if not body.endswith(b"\n"):
        body += b"\r\n" if header.endswith(b"\r") else b"\n"
    with target.open("wb") as file:
        file.write(header + newline)
        for _ in range(copies):
            file.write(body)


def link_files(source: Path, target: Path) -> None:
    shutil.copytree(source, target, copy_function=lambda old, new: Path(new).hardlink_to(old))


def list_files(directory: Path) -> list[str]:
    return sorted(map(str, directory.iterdir()))
