"""Operations on an existing table, and other table layouts."""

import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import verification
from harness.comparison import (
    Candidate,
    compare_and_verify,
    compare_timings,
    create_ingest_candidate,
    create_peer_candidate,
    create_process_candidate,
)
from harness.context import BenchmarkContext, Case, run_command
from harness.peers import Job
from harness.results import Result, Usage
from harness.workloads import list_files

# Each job's source is filled in with the table.
EXPORTS = {
    "export": Job("", format="csv"),
    "export-parquet": Job(""),
    "export-filtered": Job("", format="csv", filtered=True),
    "sample": Job("", format="csv", sample=1000),
}


def _run_export(job: Job, context: BenchmarkContext) -> Result:
    table = create_ingest_candidate(context, context.get_input("taxi"), name="table")
    table.run()
    ours = create_process_candidate(
        context, "Millrace", [context.millrace, "export", table.output, *job.get_flags()], f".{job.format}"
    )
    duckdb = create_peer_candidate(context, "DuckDB", replace(job, source=str(table.output)))
    if job.sample:
        result = compare_timings(context, ours, duckdb)
        verification.verify_sample(ours.output, table.output, job.sample)
    else:
        result = compare_and_verify(context, ours, duckdb)
    result.add_ratio_target(1)
    result.add_peak_memory_target(256)
    return result


def _run_compaction(context: BenchmarkContext) -> Result:
    fragmented, output, source_directory = (
        context.scratch_directory / "scattered",
        context.scratch_directory / "compacted",
        context.scratch_directory / "drop",
    )
    source_directory.mkdir()
    for file in map(Path, list_files(context.get_input("pieces"))):
        (source_directory / file.name).hardlink_to(file)
        run_command([context.millrace, "run", source_directory, "-o", fragmented])

    def measure() -> Usage:
        shutil.copytree(fragmented, output)
        return context.time_command([context.millrace, "compact", output])[0]

    result = compare_and_verify(
        context, Candidate("Millrace", output, measure), create_peer_candidate(context, "DuckDB", Job(str(fragmented)))
    )
    before, after = len(verification.list_data_files(fragmented)), len(verification.list_data_files(output))
    result.notes.append(f"{before} parts became {after}")
    result.targets["fewer parts"] = after < before
    result.add_ratio_target(1)
    result.add_peak_memory_target(256)
    return result


def _run_delta(context: BenchmarkContext) -> Result:
    source = context.get_input("taxi")
    result = compare_and_verify(
        context,
        create_ingest_candidate(context, source, "--format", "delta"),
        create_ingest_candidate(context, source, name="Parquet"),
    )
    result.add_maximum_target("time", 1 / result.ratio, 1.1, "x")
    return result


def _run_partitioned(values: int, context: BenchmarkContext) -> Result:
    job = Job(str(context.get_input(f"zones{values}")), partition_by="zone")
    result = compare_and_verify(
        context,
        create_ingest_candidate(context, job.source, *job.get_flags()),
        create_peer_candidate(context, "DuckDB", job),
    )
    result.add_ratio_target(1.5)
    result.add_peak_memory_target(512)
    return result


def _write_row(path: Path, index: int) -> None:
    path.write_text(f"id,square\n{index},{index * index}\n")


def write_single_row_files(count: int, root: Path) -> None:
    """Writes count distinct files, 1000 in each subdirectory of root."""
    for index in range(count):
        directory = root / f"{index // 1000:04}"
        if index % 1000 == 0:
            directory.mkdir(parents=True)
        _write_row(directory / f"file-{index:07}.csv", index)


def _create_incremental_candidate(
    context: BenchmarkContext, name: str, table: Path, source_directory: Path, *others: Path
) -> Candidate:
    """Each run finds one new file in source_directory, and must add its row."""

    def measure() -> Usage:
        before, index = verification.compute_digest(table).rows, len(list_files(source_directory))
        _write_row(source_directory / f"new-{index}.csv", -index - 1)
        usage = context.time_command([context.millrace, "run", *others, source_directory, "-o", table])[0]
        if (added := verification.compute_digest(table).rows - before) != 1:
            raise verification.RowMismatchError(f"one new row became {added}")
        return usage

    return Candidate(name, context.scratch_directory / "nothing", measure)


def _run_million_files(context: BenchmarkContext) -> Result:
    count = context.scale_count(1_000_000, 1000)

    known, table, source_directory = (
        context.get_cached_input("million", partial(write_single_row_files, count)),
        context.scratch_directory / "table",
        context.scratch_directory / "drop",
    )
    source_directory.mkdir()
    first = context.time_command([context.millrace, "run", known, source_directory, "-o", table])[0]
    if (actual := verification.compute_digest(table).rows) != count:
        raise verification.RowMismatchError(f"{count} rows became {actual}")
    result = compare_timings(
        context, _create_incremental_candidate(context, "Millrace", table, source_directory, known)
    )
    result.notes.append(f"ingesting the {count:,} files first took {first.seconds:.1f} s and {first.peak_mib:.0f} MiB")
    result.add_time_target(5)
    result.add_peak_memory_target(512)
    return result


def _create_history_candidate(context: BenchmarkContext, commits: int, files: int) -> Candidate:
    table, source_directory = (
        context.scratch_directory / f"table-{commits}",
        context.scratch_directory / f"drop-{commits}",
    )
    source_directory.mkdir()
    _write_row(source_directory / "first.csv", 0)
    # Syncs are free on tmpfs, so the history is built there. The timed run uses the disk.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        run_command([context.millrace, "run", source_directory, "-o", memory])
        run_command([context.build_program("./bench/cmd/age"), f"-commits={commits}", f"-files={files}", memory])
        shutil.copytree(memory, table)
    return _create_incremental_candidate(context, f"after {commits:,}", table, source_directory)


def _run_history(files: int, context: BenchmarkContext) -> Result:
    result = compare_timings(
        context,
        _create_history_candidate(context, context.scale_count(100_000, 100), files),
        _create_history_candidate(context, context.scale_count(1000, 1), files),
    )
    result.add_maximum_target("time", 1 / result.ratio, 2, "x")
    result.notes.append(f"a whole run with one new file, after commits that record up to {files:,} distinct files")
    return result


CASES: dict[str, Case] = {name: partial(_run_export, job) for name, job in EXPORTS.items()}
CASES |= {
    "compact": _run_compaction,
    "delta": _run_delta,
    "partition-10": partial(_run_partitioned, 10),
    "partition-1000": partial(_run_partitioned, 1000),
    "history": partial(_run_history, 1000),
    "history-new-files": partial(_run_history, 100_000),
    "million-files": _run_million_files,
}
