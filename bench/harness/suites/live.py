"""A watching pipeline: ingestion latency and idle CPU usage."""

import random
import time
from functools import partial

import numpy as np

from harness import generators, verification
from harness.comparison import compute_reference_digest
from harness.context import BenchmarkContext, Case
from harness.deployment import Deployment, start_deployment
from harness.results import Result, Usage
from harness.workloads import encode_csv

ROWS_PER_FILE = 100


def _measure_latencies(context: BenchmarkContext, deployment: Deployment) -> list[float]:
    rng, jitter, seconds = np.random.default_rng(context.seed), random.Random(context.seed), []
    for index in range(context.scale_count(300, 20)):
        content = encode_csv(generators.generate_students(rng, ROWS_PER_FILE))
        time.sleep(jitter.uniform(0, 0.05))  # Jitter, so that arrivals do not synchronize with a timer.
        start = time.perf_counter()
        deployment.add_file(f"file-{index:05}.csv", content)
        deployment.wait_for_rows((index + 1) * ROWS_PER_FILE, poll_interval=0.001)
        seconds.append(time.perf_counter() - start)
    return seconds


def _measure_idle_cpu(context: BenchmarkContext, deployment: Deployment) -> dict[str, float]:
    time.sleep(1)
    before, seconds = (
        deployment.get_cpu_seconds(),
        context.scale_count(30, 3),
    )  # At full scale this spans one periodic listing.
    time.sleep(seconds)
    return {name: 100 * (cpu - before[name]) / seconds for name, cpu in deployment.get_cpu_seconds().items()}


def _run_live(embedded: bool, context: BenchmarkContext) -> Result:
    with start_deployment(context, embedded=embedded) as deployment:
        seconds = _measure_latencies(context, deployment)
        idle = _measure_idle_cpu(context, deployment)
    verification.verify_rows(deployment.output, compute_reference_digest(context, deployment.source_directory))
    median, p99 = map(float, np.percentile(seconds, [50, 99]))
    result = Result(Usage(median))
    result.add_maximum_target("median", median, 0.1, " s")
    result.add_maximum_target("p99", p99, 0.5, " s")
    result.add_maximum_target("idle", sum(share for name, share in idle.items() if name != "broker"), 1, "% of a core")
    result.notes += [
        f"from arrival to readable, {len(seconds)} files: median {median * 1000:.0f} ms, p99 {p99 * 1000:.0f} ms",
        "idle, in % of a core: " + ", ".join(f"{name} {share:.2f}" for name, share in idle.items()),
    ]
    return result


CASES: dict[str, Case] = {"live-watch": partial(_run_live, True), "live-daemons": partial(_run_live, False)}
