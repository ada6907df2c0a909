"""A pipeline that watches a source directory, as daemons or as one process."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from pyarrow.parquet import read_metadata

from harness import servers
from harness.context import BenchmarkContext, Command, CommandError, remove_path
from harness.servers import Server


@dataclass
class Deployment:
    source_directory: Path
    output: Path
    broker_store: Path
    processes: dict[str, Server] = field(default_factory=dict)
    _part_rows: dict[Path, int] = field(default_factory=dict)

    def get_cpu_seconds(self) -> dict[str, float]:
        return {name: process.get_cpu_seconds() for name, process in self.processes.items()}

    def add_file(self, name: str, content: bytes) -> None:
        """Adds a file to the source directory atomically."""
        temporary = self.source_directory.with_name("arriving")
        temporary.write_bytes(content)
        temporary.rename(self.source_directory / name)

    def count_readable_rows(self) -> int:
        """Counts the rows that a glob of the output matches."""
        parts = list(self.output.glob("*.parquet"))
        for part in parts:
            if part not in self._part_rows:
                with suppress(FileNotFoundError):  # The part was removed after the glob.
                    self._part_rows[part] = read_metadata(part).num_rows
        return sum(self._part_rows.get(part, 0) for part in parts)

    def wait_for_rows(self, count: int, poll_interval: float = 0.005) -> None:
        deadline = time.monotonic() + 120
        while (actual := self.count_readable_rows()) < count:
            for process in self.processes.values():
                process.check_alive()
            if time.monotonic() > deadline:
                raise CommandError(f"only {actual} of {count} rows became readable")
            time.sleep(poll_interval)


@contextmanager
def start_deployment(
    context: BenchmarkContext,
    parsers: Sequence[Command] = ([],),
    *,
    embedded: bool = False,
    compact: bool = False,
    history: str = "",
) -> Iterator[Deployment]:
    """Starts with an empty source and table. Each item of parsers is the command prefix of one parser."""
    deployment = Deployment(
        context.scratch_directory / "drop", context.scratch_directory / "table", context.scratch_directory / "broker"
    )
    for directory in (deployment.source_directory, deployment.output, deployment.broker_store):
        remove_path(directory)
    deployment.source_directory.mkdir()
    output = {"path": str(deployment.output), "auto_compact": compact}
    settings = {"name": "bench", "sources": [str(deployment.source_directory)], "output": output, "settle": "0s"}
    with ExitStack() as stack:
        commands: dict[str, Command] = {"run": [context.millrace, "run", "--watch"]}
        if not embedded:
            broker = deployment.processes["broker"] = stack.enter_context(
                servers.start_nats(context, deployment.broker_store)
            )
            settings["broker"] = {"url": f"nats://127.0.0.1:{broker.port}"} | (
                {"history_size": history} if history else {}
            )
            commands = {
                "writer": [context.build_program("./cmd/writer")],
                "lister": [context.build_program("./cmd/lister")],
            }
            for index, prefix in enumerate(parsers, 1):
                commands[f"parser{index}"] = [*prefix, context.build_program("./cmd/parser")]
        pipeline = context.scratch_directory / "pipeline.yaml"
        pipeline.write_text(json.dumps(settings))
        for name, command in commands.items():
            (port,) = servers.find_free_ports(1)
            daemon = servers.start_server(
                context, name, [*command, "-c", pipeline, "--http", f"127.0.0.1:{port}"], port, "/readyz"
            )
            deployment.processes[name] = stack.enter_context(daemon)
        time.sleep(0.5)  # Excludes the lister's first pass from the measurements.
        yield deployment
