"""The peers, each using its fastest documented method on every core.

As a program, this runs one job and prints its duration in seconds, excluding
interpreter startup and imports: peers.py PEER JOB_AS_JSON OUTPUT.
"""

import importlib
import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Job:
    """A conversion of a directory. Columns stay strings unless typed; Parquet is written with Snappy."""

    source: str
    format: str = "parquet"
    typed: bool = False
    latin1: bool = False
    filtered: bool = False  # Two columns of one taxi vendor's rows.
    sample: int = 0  # DuckDB only.
    partition_by: str = ""  # DuckDB only.
    has_duplicate_files: bool = False  # Millrace holds those by default.

    def get_flags(self) -> list[str]:
        """Returns the Millrace flags for the same conversion."""
        choices = [
            (self.typed, ["--infer-types"]),
            (self.latin1, ["--encoding", "latin1"]),
            (self.filtered, ["--where", 'vendor_id == "CMT"', "--columns", "medallion,tip_amount"]),
            (self.sample, ["--sample", str(self.sample), "--seed", "0"]),
            (self.partition_by, ["--partition-by", self.partition_by]),
        ]
        return [flag for enabled, flags in choices if enabled for flag in flags]


def run_polars(job: Job, files: list[str], output: str) -> None:
    import polars as pl

    if files[0].endswith(".jsonl"):
        frame = pl.scan_ndjson(files)
    elif files[0].endswith(".parquet"):
        frame = pl.scan_parquet(files)
    elif job.latin1:  # Only the eager reader decodes.
        frame = pl.concat(pl.read_csv(file, encoding="latin-1", infer_schema=False) for file in files).lazy()
    else:
        frame = pl.scan_csv(files, infer_schema=job.typed, try_parse_dates=job.typed)
    if job.filtered:
        frame = frame.filter(pl.col("vendor_id") == "CMT").select("medallion", "tip_amount")
    if job.format == "parquet":
        frame.sink_parquet(output, compression="snappy", maintain_order=False)
    elif job.format == "csv":
        frame.sink_csv(output, maintain_order=False)
    else:
        frame.sink_ndjson(output, maintain_order=False)


def run_duckdb(job: Job, files: list[str], output: str) -> None:
    import duckdb

    if files[0].endswith(".jsonl"):
        query = "from read_ndjson($files)"
    elif files[0].endswith(".parquet"):
        query = "from read_parquet($files)"
    else:
        encoding = ", encoding='latin-1'" if job.latin1 else ""
        query = f"from read_csv($files, header=true, all_varchar={not job.typed}{encoding})"
    if job.filtered:
        query = f"select medallion, tip_amount {query} where vendor_id = 'CMT'"
    if job.sample:
        query = f"from ({query}) using sample reservoir({job.sample} rows) repeatable (0)"
    options = {"parquet": "parquet, compression snappy", "csv": "csv", "jsonl": "json"}[job.format]
    if job.partition_by:
        options += f", partition_by ({job.partition_by})"
    database = duckdb.connect(config={"preserve_insertion_order": False})
    database.execute("set enable_progress_bar=false")
    database.execute(f"copy ({query}) to '{output}' (format {options})", {"files": files})


PEERS = {"Polars": run_polars, "DuckDB": run_duckdb}


def main(peer: str, job: Job, output: str) -> None:
    importlib.import_module(peer.lower())
    start = time.perf_counter()
    files = sorted(str(path) for path in Path(job.source).iterdir() if path.name != "_millrace")
    PEERS[peer](job, files, output)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(sys.argv[1], Job(**json.loads(sys.argv[2])), sys.argv[3])
