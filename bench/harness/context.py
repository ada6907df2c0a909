"""The context of every case: settings, inputs, built programs and a scratch directory."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from harness.results import Result, Usage
from harness.workloads import WORKLOADS

REPOSITORY = Path(__file__).resolve().parents[2]
CPUS = sorted(os.sched_getaffinity(0))

type Command = list[str | Path]
type Case = Callable[[BenchmarkContext], Result]


class CommandError(Exception):
    """A program failed or timed out."""


def summarize_error_log(log: str) -> str:
    """Returns the panic or the end of log, on one line."""
    _, panic, trace = log.partition("panic: ")
    return " ".join((panic + trace[:600] if panic else log[-600:]).split())


def run_command(command: Command, cwd: Path | None = None) -> str:
    completed = subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace", check=False)
    if completed.returncode:
        raise CommandError(summarize_error_log(completed.stderr))
    return completed.stdout


def remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def build_affinity_prefix(index: int) -> Command:
    """Returns a command prefix that pins the command to one CPU."""
    return ["taskset", "--cpu-list", str(CPUS[index % len(CPUS)])]


@dataclass
class BenchmarkContext:
    work_directory: Path
    scratch_directory: Path  # Emptied after each case.
    seed: int
    scale: float
    repeats: int
    soak_minutes: float
    baseline_directory: Path | None = None  # The programs of another build, to compare with.
    use_peers: bool = True
    _built: set[Path] = field(default_factory=set)

    def scale_count(self, count: int, minimum: int) -> int:
        return max(minimum, int(count * self.scale))

    def build_program(self, package: str, tags: str = "") -> Path:
        """Builds a Go program, once."""
        binary = self.work_directory / "bin" / tags / package.removesuffix("/v2").rpartition("/")[2]
        if binary not in self._built:
            run_command(["env", "CGO_ENABLED=0", "go", "build", f"-tags={tags}", "-o", binary, package], REPOSITORY)
            self._built.add(binary)
        return binary

    @property
    def millrace(self) -> Path:
        return self.build_program("./cmd/millrace")

    def get_cached_input(self, name: str, fill: Callable[[Path], None]) -> Path:
        """Returns an input directory, which fill creates once per seed and scale."""
        directory = self.work_directory / f"inputs-{self.seed}-{self.scale:g}" / name
        if not directory.exists():
            staging = directory.with_name(f"{name}.unfinished")
            remove_path(staging)
            staging.mkdir(parents=True)
            fill(staging)
            staging.rename(directory)
        return directory

    def get_input(self, workload: str) -> Path:
        return self.get_cached_input(
            workload, lambda directory: WORKLOADS[workload].write(directory, self.seed, self.scale)
        )

    def time_command(self, command: Command) -> tuple[Usage, str]:
        """Syncs the disk, runs command, and returns its resource usage and standard output."""
        stopwatch, usage = self.build_program("./bench/cmd/stopwatch"), self.scratch_directory / "usage.json"
        os.sync()
        stdout = run_command([stopwatch, usage, *command])
        return Usage(**json.loads(usage.read_text())), stdout
