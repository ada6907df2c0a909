"""Steady arrivals at daemons with automatic compaction. Their resource usage must not grow."""

import sys
import time
from contextlib import suppress
from statistics import median

import numpy as np

from harness import generators, verification
from harness.comparison import compute_reference_digest
from harness.context import BenchmarkContext, Case
from harness.deployment import Deployment, start_deployment
from harness.results import Result
from harness.workloads import encode_csv

FILES_PER_SECOND, ROWS_PER_FILE, FILES_PER_SAMPLE = 4, 200, 8
# The history for replay is meant to grow up to its limit. This one is reached during the warm-up.
# Above 128 kB, NATS frees the disk only in blocks of 4 MiB, more than a whole soak writes.
HISTORY = "100KiB"
# A metric is flat if its late median is within a quarter of its early one, or within this much.
TOLERANCES = {"memory MiB": 8, "goroutines": 4, "open files": 4, "storage MiB": 1}

type Sample = dict[tuple[str, str], float]


def _sample_resources(deployment: Deployment) -> Sample:
    stored_bytes = 0
    for directory, _, names in deployment.broker_store.walk():
        for name in names:
            with suppress(FileNotFoundError):
                stored_bytes += (directory / name).stat().st_size
    sample = {("storage MiB", "broker"): stored_bytes / 2**20}
    for role, process in deployment.processes.items():
        sample["memory MiB", role] = process.get_memory_mib("VmRSS")
        sample["open files", role] = process.count_open_files()
        if role != "broker":
            sample["goroutines", role] = float(process.get("/metrics").partition("\ngo_goroutines ")[2].split()[0])
    return sample


def _compare_samples(samples: list[Sample]) -> Result:
    """The first fifth is warm-up. The second is early, and the last is late."""
    result, fifth = Result(), max(1, len(samples) // 5)
    for metric, tolerance in TOLERANCES.items():
        changes = {
            role: [
                median(sample[kind, role] for sample in span) for span in (samples[fifth:][:fifth], samples[-fifth:])
            ]
            for kind, role in samples[0]
            if kind == metric
        }
        flat = all(late <= max(early * 1.25, early + tolerance) for early, late in changes.values())
        result.targets[f"{metric.removesuffix(' MiB')} flat"] = flat
        listing = ", ".join(f"{role} {early:.3g} → {late:.3g}" for role, (early, late) in changes.items())
        result.notes.append(f"{metric}, early → late: {listing}")
    return result


def _run_soak(context: BenchmarkContext) -> Result:
    count = max(2 * FILES_PER_SAMPLE, int(context.soak_minutes * 60 * FILES_PER_SECOND))
    pool = generators.generate_taxi_trips(np.random.default_rng(context.seed), 100_000)
    samples = []
    with start_deployment(context, compact=True, history=HISTORY) as deployment:
        start = time.monotonic()
        for index in range(count):
            time.sleep(max(0, start + index / FILES_PER_SECOND - time.monotonic()))
            deployment.add_file(f"file-{index:06}.csv", encode_csv(pool.sample(ROWS_PER_FILE, seed=index)))
            if index % FILES_PER_SAMPLE == 0:
                samples.append(_sample_resources(deployment))
            if index % (60 * FILES_PER_SECOND) == 0:
                state = ", ".join(f"{role} {kind} {value:.3g}" for (kind, role), value in sorted(samples[-1].items()))
                print(f"soak, minute {index // (60 * FILES_PER_SECOND)}: {state}", file=sys.stderr)
        deployment.wait_for_rows(count * ROWS_PER_FILE)
        time.sleep(2)  # The last commit may have set off a compaction.
    verification.verify_rows(deployment.output, compute_reference_digest(context, deployment.source_directory))
    result = _compare_samples(samples)
    parts = len(verification.list_data_files(deployment.output))
    result.notes.append(
        f"{count:,} files in {context.soak_minutes:g} minutes ended as {parts} parts, with the right rows"
    )
    result.notes.append(f"the broker's history_size is {HISTORY}, so that the history is full from early on")
    return result


CASES: dict[str, Case] = {"soak": _run_soak}
