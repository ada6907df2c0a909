"""Sources on a web server and in a bucket, and a bucket as the output."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from pyarrow.fs import LocalFileSystem, copy_files

from harness import servers, verification
from harness.comparison import (
    Candidate,
    compare_timings,
    compute_reference_digest,
    create_ingest_candidate,
    create_process_candidate,
)
from harness.context import CPUS, BenchmarkContext, Case, Command, build_affinity_prefix
from harness.results import Result, Usage
from harness.servers import Server
from harness.workloads import list_files, repeat_csv_rows

BUCKET = "bench"


def _run_large_file(context: BenchmarkContext) -> Result:
    source, root = context.get_input("100mb"), context.scratch_directory / "www"
    root.mkdir()
    expected, copies = compute_reference_digest(context, source), {"5 GB": 50, "0.5 GB": 5}
    for count in copies.values():
        repeat_csv_rows(Path(list_files(source)[0]), root / f"{count}.csv", count)
    with servers.start_nginx(context, root) as server:
        huge, large = (
            create_process_candidate(
                context, name, [*build_affinity_prefix(0), context.millrace, "run", f"{server.url}/{count}.csv"]
            )
            for name, count in copies.items()
        )
        result = compare_timings(replace(context, repeats=1), huge, references=[large])
    for candidate in (huge, large):
        verification.verify_rows(candidate.output, expected.times(copies[candidate.name]))
    result.add_peak_memory_target(256)
    result.add_maximum_target("peak against 0.5 GB", huge.median_usage.peak_mib / large.median_usage.peak_mib, 1.2, "x")
    result.notes.append(f"one run on one CPU; the peak at 0.5 GB is {large.median_usage.peak_mib:.0f} MiB")
    return result


@contextmanager
def _serve_source(context: BenchmarkContext, protocol: str, source: Path) -> Iterator[Server]:
    if protocol == "http":
        with servers.start_nginx(context, source) as server:
            yield server
    else:
        with servers.start_seaweed(context, BUCKET) as server:
            copy_files(str(source), f"{BUCKET}/drop", LocalFileSystem(), servers.create_s3_client(server))
            yield server


def _create_remote_candidate(context: BenchmarkContext, protocol: str, server: Server) -> Candidate:
    command: Command = [context.millrace, "run", f"{server.url}/"]
    if protocol == "s3":
        command = [*servers.build_s3_environment(server), context.millrace, "run", f"s3://{BUCKET}/drop/"]
    return create_process_candidate(context, "Millrace", command)


def _compare_with_local(context: BenchmarkContext, remote: Candidate, server: Server, source: Path) -> Result:
    """The server shares the cores, so its CPU time per core is subtracted from Millrace's time."""

    def measure() -> Usage:
        before = server.get_cpu_seconds()
        usage = remote.run()
        share = (server.get_cpu_seconds() - before) / len(CPUS)
        return replace(usage, seconds=max(usage.seconds - share, usage.cpu / len(CPUS)))

    result = compare_timings(
        context, Candidate("Millrace", remote.output, measure), create_ingest_candidate(context, source, name="local")
    )
    result.add_ratio_target(0.7)
    result.notes.append(f"{remote.median_usage.seconds:.3f} s before the server's CPU time is subtracted")
    return result


def _run_remote_source(protocol: str, context: BenchmarkContext) -> Result:
    source = context.get_input("taxi")
    with _serve_source(context, protocol, source) as server:
        ours = _create_remote_candidate(context, protocol, server)
        result = _compare_with_local(context, ours, server, source)
    verification.verify_rows(ours.output, compute_reference_digest(context, source))
    return result


def _run_s3_output(context: BenchmarkContext) -> Result:
    source = context.get_input("taxi")
    with servers.start_seaweed(context, BUCKET) as server:
        command: Command = [*servers.build_s3_environment(server), context.millrace, "run", source, "-o"]
        ours: Candidate = Candidate(
            "Millrace",
            context.scratch_directory / "fetched",
            lambda: context.time_command([*command, f"s3://{BUCKET}/{len(ours.runs)}"])[0],
        )
        result = _compare_with_local(context, ours, server, source)
        client = servers.create_s3_client(server)
        ours.output.mkdir()
        copy_files(f"{BUCKET}/0", str(ours.output), client, LocalFileSystem())
    verification.verify_rows(ours.output, compute_reference_digest(context, source))
    return result


def _run_high_latency(protocol: str, context: BenchmarkContext) -> Result:
    source = context.get_input("objects")
    with (
        _serve_source(context, protocol, source) as server,
        servers.start_delay_proxy(context, server, "20ms") as proxy,
    ):
        ours = _create_remote_candidate(context, protocol, proxy)
        result = compare_timings(context, ours)
    verification.verify_rows(ours.output, compute_reference_digest(context, source))
    result.add_time_target(3)
    return result


CASES: dict[str, Case] = {
    "http-5gb": _run_large_file,
    "http": partial(_run_remote_source, "http"),
    "s3": partial(_run_remote_source, "s3"),
    "s3-output": _run_s3_output,
    "http-latency": partial(_run_high_latency, "http"),
    "s3-latency": partial(_run_high_latency, "s3"),
}
