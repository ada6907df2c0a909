"""The three daemons and an external broker: the time from a directory's arrival until all its rows are readable."""

import os
import time
from collections.abc import Sequence
from functools import partial
from statistics import median

from harness import verification
from harness.comparison import (
    Candidate,
    compare_and_verify,
    compare_timings,
    compute_reference_digest,
    create_ingest_candidate,
)
from harness.context import BenchmarkContext, Case, Command, build_affinity_prefix
from harness.deployment import start_deployment
from harness.results import Result, Usage
from harness.suites.convert import MAIN_WORKLOADS
from harness.workloads import WORKLOADS, link_files


def _create_daemons_candidate(
    context: BenchmarkContext, name: str, workload: str, parsers: Sequence[Command], cpu_samples: list[dict[str, float]]
) -> Candidate:
    """Each run appends the CPU seconds by process to cpu_samples. Peak memory is that of the largest process."""
    source, output = context.get_input(workload), context.scratch_directory / name

    def measure() -> Usage:
        with start_deployment(context, parsers) as deployment:
            staging = context.scratch_directory / "arriving"
            link_files(source, staging)
            os.sync()
            before, start = deployment.get_cpu_seconds(), time.perf_counter()
            staging.rename(deployment.source_directory / workload)
            deployment.wait_for_rows(WORKLOADS[workload].get_row_count(context.scale))
            seconds = time.perf_counter() - start
            cpu_samples.append({role: cpu - before[role] for role, cpu in deployment.get_cpu_seconds().items()})
            peak = max(process.get_memory_mib("VmHWM") for process in deployment.processes.values())
        deployment.output.rename(output)
        return Usage(seconds, sum(cpu_samples[-1].values()), peak)

    return Candidate(name, output, measure)


def _compare_with_embedded(workload: str, context: BenchmarkContext) -> Result:
    cpu_samples: list[dict[str, float]] = []
    source = context.get_input(workload)
    ours = _create_daemons_candidate(context, "daemons", workload, [[]], cpu_samples)
    result = compare_timings(context, ours, create_ingest_candidate(context, source, name="embedded"))
    verification.verify_rows(ours.output, compute_reference_digest(context, source))
    result.in_mean = True
    result.add_ratio_target(0.7)

    gigabytes = verification.get_size_bytes(source) / 1e9
    cost = {role.removesuffix("1"): median(run[role] for run in cpu_samples) / gigabytes for role in cpu_samples[0]}
    result.notes.append("CPU seconds per GB: " + ", ".join(f"{role} {cpu:.3f}" for role, cpu in cost.items()))
    result.notes.append(
        f"one core of writer feeds {cost['parser'] / cost['writer']:.1f} parser cores,"
        f" one of broker {cost['parser'] / cost['broker']:.1f}"
    )
    if workload == "taxi":
        result.targets["writer's CPU ≤ 10% of the parser's"] = cost["writer"] <= 0.1 * cost["parser"]
    return result


def _run_two_parsers(context: BenchmarkContext) -> Result:
    two = _create_daemons_candidate(
        context, "two parsers", "taxi", [build_affinity_prefix(0), build_affinity_prefix(1)], []
    )
    result = compare_and_verify(
        context, two, _create_daemons_candidate(context, "one parser", "taxi", [build_affinity_prefix(0)], [])
    )
    result.add_ratio_target(1.6)
    result.notes.append("each parser has one CPU, which the writer and the broker may also use")
    return result


CASES: dict[str, Case] = {f"daemons-{name}": partial(_compare_with_embedded, name) for name in MAIN_WORKLOADS}
CASES["two-parsers"] = _run_two_parsers
