"""Scaling with input size and column count, and with many threads under a memory limit."""

import json
from functools import partial
from pathlib import Path

from harness import verification
from harness.comparison import (
    compare_timings,
    compute_reference_digest,
    create_ingest_candidate,
    create_process_candidate,
)
from harness.context import BenchmarkContext, Case
from harness.results import Result
from harness.workloads import link_files


def _run_tenfold_input(context: BenchmarkContext) -> Result:
    source, large = context.get_input("taxi"), context.scratch_directory / "large"
    for copy in range(10):
        link_files(source, large / str(copy))
    # The copies have equal content, which is held by default.
    ours = create_ingest_candidate(context, large, "--on-duplicate", "append")
    base = create_ingest_candidate(context, source, "--on-duplicate", "append", name="a tenth")
    result = compare_timings(context, ours, references=[base])
    verification.verify_rows(ours.output, compute_reference_digest(context, source).times(10))
    time_ratio, memory_ratio = (
        ours.median_usage.seconds / base.median_usage.seconds,
        ours.median_usage.peak_mib / base.median_usage.peak_mib,
    )
    result.notes.append(
        f"{time_ratio:.1f} times the time, {memory_ratio:.2f} times the memory ({base.median_usage.peak_mib:.0f} MiB)"
    )
    result.add_maximum_target("time", time_ratio, 11, "x")
    result.add_maximum_target("memory", memory_ratio, 1.2, "x")
    return result


def _run_many_threads(workload: str, context: BenchmarkContext) -> Result:
    source = context.get_input(workload)
    ours = create_process_candidate(
        context, "Millrace", ["env", "GOMAXPROCS=32", context.millrace, "run", source, "--memory", "512MiB"]
    )
    result = compare_timings(context, ours)
    verification.verify_rows(ours.output, compute_reference_digest(context, source))
    result.add_peak_memory_target(512)
    return result


def _run_sparse_columns(context: BenchmarkContext) -> Result:
    """One-row JSON Lines files, each with an id and a key of its own."""
    records = [{"id": f"{i}", f"key_{i}": f"value {i}"} for i in range(context.scale_count(3000, 3))]

    def fill(directory: Path) -> None:
        for index, record in enumerate(records):
            (directory / f"file-{index:05}.jsonl").write_text(json.dumps(record) + "\n")

    ours = create_ingest_candidate(context, context.get_cached_input("sparse", fill))
    result = compare_timings(context, ours)
    verification.verify_sparse_rows(ours.output, records)
    output_bytes = verification.get_size_bytes(ours.output)
    result.notes.append(f"{output_bytes:,} bytes of output")
    result.add_time_target(5)
    result.add_peak_memory_target(256)
    result.add_maximum_target("output", output_bytes / 2**20, 20, " MiB")
    return result


CASES: dict[str, Case] = {"tenfold": _run_tenfold_input, "sparse": _run_sparse_columns}
CASES |= {f"32-threads-{name}": partial(_run_many_threads, name) for name in ["taxi", "wide"]}
