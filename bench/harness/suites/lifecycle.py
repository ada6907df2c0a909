"""Changes after ingestion: renamed source files, and deleted rows."""

import json
import shutil
import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

from harness import delta_peer, generators, verification
from harness.comparison import Candidate, compare_and_verify, compare_timings
from harness.context import BenchmarkContext, Case, CommandError, run_command
from harness.file_access import monitor_reads
from harness.results import Result, Usage
from harness.suites.tables import write_single_row_files
from harness.workloads import WORKLOADS, list_files

PART_COUNT = 16


def _run_rename(context: BenchmarkContext) -> Result:
    file_count = context.scale_count(100_000, 1000)
    source_directory, table = context.scratch_directory / "source", context.scratch_directory / "table"
    write_single_row_files(file_count, source_directory)
    read_file_counts: list[int] = []

    def run_monitored() -> tuple[Usage, dict[str, int], int]:
        with monitor_reads(source_directory) as monitor:
            usage, stdout = context.time_command([context.millrace, "run", source_directory, "-o", table, "--json"])
            return usage, json.loads(stdout)["files"], monitor.count_read_files()

    def measure() -> Usage:
        for path in list(source_directory.glob("*/*.csv")):
            path.rename(path.with_name(f"r{path.name}"))
        usage, file_counts, read_file_count = run_monitored()
        if file_counts.get("moved") != file_count:
            raise verification.RowMismatchError(f"file counts are {file_counts}, expected {file_count} moved")
        read_file_counts.append(read_file_count)
        return usage

    ingestion, _, ingestion_read_count = run_monitored()
    if not ingestion_read_count:
        raise CommandError(f"inotify reported no read during the ingestion of {source_directory}")
    expected = verification.compute_digest(table)
    if expected.rows != file_count:
        raise verification.RowMismatchError(f"the table has {expected.rows} rows, expected {file_count}")
    result = compare_timings(context, Candidate("Millrace", context.scratch_directory / "nothing", measure))
    verification.verify_rows(table, expected)
    read_file_count = max(read_file_counts)
    result.targets["no source byte read"] = read_file_count == 0
    result.notes.append(
        f"{file_count:,} files renamed, {'at least ' if read_file_count else ''}{read_file_count:,} of them read;"
        f" their ingestion took {ingestion.seconds:.1f} s"
    )
    return result


@dataclass(frozen=True)
class Deletion:
    millrace_filter: str
    sql_predicate: str


DELETIONS = {
    # A fifth of the rows of every part.
    "delete-scattered": Deletion('payment_type == "DIS"', "payment_type = 'DIS'"),
    # One row. The IDs are shuffled, so statistics exclude no part.
    "delete-key": Deletion('trip_id == "trip-0000012345"', "trip_id = 'trip-0000012345'"),
    # The oldest third: five whole parts, and some rows of the sixth.
    "delete-retention": Deletion('day < "2013-01-11"', "day < '2013-01-11'"),
}


def _write_chronological_trips(context: BenchmarkContext, directory: Path) -> None:
    rng, row_count = np.random.default_rng(context.seed), context.scale_count(WORKLOADS["taxi"].rows, 20_000)
    trips = generators.generate_taxi_trips(rng, row_count).sort("pickup_datetime")
    trips = trips.with_columns(
        trip_id="trip-" + pl.Series(rng.permutation(row_count)).cast(pl.String).str.zfill(10),
        day=pl.col("pickup_datetime").str.head(10),
    )
    for index, part in enumerate(trips.iter_slices(-(-row_count // PART_COUNT))):
        part.write_csv(directory / f"file-{index:05}.csv")


def _create_delta_table(context: BenchmarkContext) -> Path:
    """Ingests one file a run, so that each part covers one range of days."""
    source_directory, table = context.scratch_directory / "source", context.scratch_directory / "table"
    source_directory.mkdir()
    for file in map(Path, list_files(context.get_cached_input("trips", partial(_write_chronological_trips, context)))):
        (source_directory / file.name).hardlink_to(file)
        run_command([context.millrace, "run", source_directory, "-o", table, "--format", "delta", "--infer-types"])
    return table


def _count_rows(table: Path, sql_predicate: str = "true") -> int:
    files = [str(file) for file in verification.list_data_files(table)]
    query = f"select count(*) from read_parquet($files) where {sql_predicate}"
    return int(duckdb.execute(query, {"files": files}).fetchall()[0][0])


def _run_delete(deletion: Deletion, context: BenchmarkContext) -> Result:
    table = _create_delta_table(context)
    our_copy, peer_copy = context.scratch_directory / "millrace", context.scratch_directory / "deltalake"

    def measure_millrace() -> Usage:
        shutil.copytree(table, our_copy)
        return context.time_command([context.millrace, "delete", our_copy, "--where", deletion.millrace_filter])[0]

    def measure_peer() -> Usage:
        shutil.copytree(table, peer_copy)
        usage, stdout = context.time_command(
            [sys.executable, "-m", delta_peer.__name__, peer_copy, deletion.sql_predicate]
        )
        return replace(usage, seconds=float(stdout))

    result = compare_and_verify(
        context, Candidate("Millrace", our_copy, measure_millrace), Candidate("deltalake", peer_copy, measure_peer)
    )
    row_count, match_count = _count_rows(table), _count_rows(table, deletion.sql_predicate)
    deleted_count = row_count - _count_rows(our_copy)
    if deleted_count != match_count or not match_count:
        raise verification.RowMismatchError(f"{deleted_count} rows were deleted, and {match_count} match the filter")
    result.notes.append(
        f"{deleted_count:,} of {row_count:,} rows deleted from {len(verification.list_data_files(table))} parts"
    )
    result.add_ratio_target(1)
    return result


CASES: dict[str, Case] = {"rename": _run_rename}
CASES |= {name: partial(_run_delete, deletion) for name, deletion in DELETIONS.items()}
