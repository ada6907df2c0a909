"""Conversion of a directory to a table: Millrace against the faster of Polars and DuckDB."""

import hashlib
import os
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import verification
from harness.comparison import (
    Candidate,
    compare_and_verify,
    compare_timings,
    create_peer_candidate,
    create_process_candidate,
)
from harness.context import BenchmarkContext, Case, Command, run_command
from harness.peers import PEERS, Job
from harness.results import BASELINE, Result, Usage
from harness.workloads import list_files, repeat_csv_rows

# Each job's source names a workload. Jobs with the same rows are adjacent, so the rows are generated once.
JOBS = {
    "students": Job("students"),
    "taxi": Job("taxi"),
    "onefile": Job("onefile"),
    "gzip": Job("gzip"),
    "parquet": Job("parquet"),
    "nested": Job("nested"),
    "taxi-typed": Job("taxi", typed=True),
    "taxi-to-csv": Job("taxi", format="csv"),
    "taxi-to-jsonl": Job("taxi", format="jsonl"),
    "taxi-filtered": Job("taxi", filtered=True),
    "reviews": Job("reviews"),
    "wide": Job("wide"),
    "jsonl": Job("jsonl", typed=True),
    "small": Job("small"),
    "emoji": Job("emoji"),
    "survey": Job("survey"),
    "crlf": Job("crlf"),
    "quoted": Job("quoted"),
    "latin1": Job("latin1", latin1=True),
    "tiny": Job("tiny"),
}
RATIO_TARGETS = {"small": 5, "parquet": 1, "nested": 1.25, "latin1": 1}
MAIN_WORKLOADS = ["students", "taxi", "onefile", "reviews", "wide"]


def _create_write_candidate(context: BenchmarkContext, ours: Candidate) -> Candidate:
    """Writes and syncs as many bytes as Millrace wrote."""
    output = context.scratch_directory / "plain"

    def measure() -> Usage:
        size, block = verification.get_size_bytes(ours.output), memoryview(os.urandom(1 << 20))
        os.sync()
        start = time.perf_counter()
        with output.open("wb", buffering=0) as file:
            while size > 0:
                size -= file.write(block[:size])
            os.fsync(file.fileno())
        return Usage(time.perf_counter() - start)

    return Candidate("write+fsync", output, measure)


def _create_inflate_candidate(context: BenchmarkContext, files: list[str]) -> Candidate:
    inflate = context.build_program("./bench/cmd/inflate")
    return Candidate(
        "inflate", context.scratch_directory / "nothing", lambda: context.time_command([inflate, *files])[0]
    )


def _create_millrace_candidate(context: BenchmarkContext, name: str, program: Path, job: Job) -> Candidate:
    command: Command = [program, "run", job.source, "--format", job.format, *job.get_flags()]
    # A baseline build without --on-duplicate always appends duplicates.
    if job.has_duplicate_files and "--on-duplicate" in run_command([program, "run", "--help"]):
        command += ["--on-duplicate", "append"]
    return create_process_candidate(context, name, command)


def _compare_with_peers(context: BenchmarkContext, job: Job, source: Path, tags: str = "") -> Result:
    job = replace(job, source=str(source))
    ours = _create_millrace_candidate(context, "Millrace", context.build_program("./cmd/millrace", tags), job)
    # The baseline is a reference, not a competitor: it runs in every round, and no target depends on it.
    baseline = context.baseline_directory and _create_millrace_candidate(
        context, BASELINE, context.baseline_directory / "millrace", job
    )
    references = [baseline] if baseline else []
    if job.format != "parquet":
        references.append(_create_write_candidate(context, ours))
    if (files := list_files(source))[0].endswith(".gz"):
        references.append(_create_inflate_candidate(context, files))
    if context.use_peers:
        peers = [create_peer_candidate(context, name, job) for name in PEERS]
        result = compare_and_verify(context, ours, *peers, references=references)
        result.in_mean = True
    else:
        result = compare_timings(context, ours, references=references)
    if baseline:
        verification.verify_rows(ours.output, baseline.output)
    return result


def _add_targets(result: Result, job: Job, ratio: float) -> Result:
    if result.against:
        result.add_ratio_target(ratio)
    result.add_peak_memory_target(256)
    if job.format == "parquet" and result.size_ratio:
        result.add_maximum_target("size", result.size_ratio, 1.15, "x")
    return result


def _run_conversion(name: str, context: BenchmarkContext) -> Result:
    job = JOBS[name]
    result = _compare_with_peers(context, job, context.get_input(job.source))
    if name == "tiny":
        result.in_mean = False
        result.add_time_target(0.15)
        return result
    return _add_targets(result, job, RATIO_TARGETS.get(name, 2))


def _run_portable(name: str, context: BenchmarkContext) -> Result:
    context = replace(context, baseline_directory=None, use_peers=True)  # Those options are for the convert suite.
    return _compare_with_peers(context, JOBS[name], context.get_input(JOBS[name].source), tags="purego")


def run_real_file(file: Path, context: BenchmarkContext) -> Result:
    """Converts a user's CSV file, repeated to the size of the other inputs."""

    def fill(directory: Path) -> None:
        copies = max(1, round(400e6 * context.scale / file.stat().st_size))
        files = min(16, copies)
        for index in range(files):
            repeat_csv_rows(file, directory / f"file-{index:05}.csv", round(copies / files))

    source = context.get_cached_input(f"real-{hashlib.sha256(file.read_bytes()).hexdigest()[:12]}", fill)
    job = Job(str(source), has_duplicate_files=True)
    return _add_targets(_compare_with_peers(context, job, source), job, 2)


CASES: dict[str, Case] = {name: partial(_run_conversion, name) for name in JOBS}
PORTABLE_CASES: dict[str, Case] = {f"portable-{name}": partial(_run_portable, name) for name in MAIN_WORKLOADS}
