"""Interleaves the runs of candidates, so that changes in machine speed affect them equally."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import median

from harness import peers, verification
from harness.context import BenchmarkContext, Command, remove_path
from harness.results import Result, Usage

# A competitor that is slower than the fastest by this factor is not run again.
ELIMINATION_FACTOR = 1.15


@dataclass
class Candidate:
    name: str
    output: Path  # Removed before each run.
    measure: Callable[[], Usage]
    runs: list[Usage] = field(default_factory=list)

    def run(self) -> Usage:
        remove_path(self.output)
        self.runs.append(self.measure())
        return self.runs[-1]

    @property
    def median_usage(self) -> Usage:
        """Median times, and the maximum peak memory."""
        seconds, cpu = median(run.seconds for run in self.runs), median(run.cpu for run in self.runs)
        return Usage(seconds, cpu, max(run.peak_mib for run in self.runs))


def create_process_candidate(context: BenchmarkContext, name: str, command: Command, suffix: str = "") -> Candidate:
    """Times a whole process, whose output path follows -o."""
    output = context.scratch_directory / f"{name}{suffix}"
    return Candidate(name, output, lambda: context.time_command([*command, "-o", output])[0])


def create_ingest_candidate(
    context: BenchmarkContext, source: Path | str, *flags: str, name: str = "Millrace"
) -> Candidate:
    return create_process_candidate(context, name, [context.millrace, "run", source, *flags])


def create_peer_candidate(context: BenchmarkContext, name: str, job: peers.Job) -> Candidate:
    output = context.scratch_directory / f"{name}.{job.format}"

    def measure() -> Usage:
        usage, stdout = context.time_command(
            [sys.executable, "-m", peers.__name__, name, json.dumps(asdict(job)), output]
        )
        return replace(usage, seconds=float(stdout))

    return Candidate(name, output, measure)


def compute_reference_digest(context: BenchmarkContext, source: Path) -> verification.Digest:
    """Returns the digest of source as Polars converts it."""
    polars = create_peer_candidate(context, "Polars", peers.Job(str(source)))
    polars.run()
    return verification.compute_digest(polars.output)


def compare_timings(
    context: BenchmarkContext, ours: Candidate, *competitors: Candidate, references: Sequence[Candidate] = ()
) -> Result:
    """Compares ours with the fastest competitor. references are timed and reported, but not compared."""
    remaining = list(competitors)
    for _ in range(context.repeats):
        for candidate in [ours, *remaining, *references]:
            candidate.run()
        best = min((competitor.median_usage.seconds for competitor in remaining), default=0)
        remaining = [
            competitor for competitor in remaining if competitor.median_usage.seconds <= best * ELIMINATION_FACTOR
        ]
    against = min(remaining, key=lambda competitor: competitor.median_usage.seconds).name if remaining else ""
    return Result(ours.median_usage, {other.name: other.median_usage for other in [*competitors, *references]}, against)


def compare_and_verify(
    context: BenchmarkContext, ours: Candidate, *competitors: Candidate, references: Sequence[Candidate] = ()
) -> Result:
    """Like compare_timings for competitors that write the same table; also compares rows and sizes."""
    result = compare_timings(context, ours, *competitors, references=references)
    verification.verify_rows(ours.output, *(competitor.output for competitor in competitors))
    result.size_ratio = verification.get_size_bytes(ours.output) / min(
        verification.get_size_bytes(competitor.output) for competitor in competitors
    )
    return result
