"""Processes that run for the length of a case. They listen on loopback only."""

import http.client
import json
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyarrow.fs import S3FileSystem

from harness.context import BenchmarkContext, Command, CommandError, summarize_error_log

S3_KEY, S3_SECRET = "bench", "bench-secret"

NGINX_CONFIG = """daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 1024; }}
http {{
  access_log off; sendfile on; keepalive_requests 100000; autoindex on; autoindex_format json;
  default_type application/octet-stream;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server {{ listen 127.0.0.1:{port}; root "{root}"; }}
}}
"""


def find_free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    log: Path
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            raise CommandError(f"{self.log.stem} exited: {summarize_error_log(self.log.read_text())}")

    def _get_proc_path(self, name: str) -> Path:
        self.check_alive()
        return Path("/proc", str(self.process.pid), name)

    def get_cpu_seconds(self) -> float:
        """Returns the CPU time used so far."""
        self.check_alive()
        # The clock that clock_getcpuclockid(3) names, which is finer than the ticks in /proc.
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def get_memory_mib(self, field: str) -> float:
        """Returns a field of /proc/PID/status: VmRSS for resident memory, VmHWM for its peak."""
        return int(self._get_proc_path("status").read_text().partition(f"{field}:")[2].split()[0]) / 1024

    def count_open_files(self) -> int:
        return len(list(self._get_proc_path("fd").iterdir()))

    def get(self, path: str) -> str:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            if response.status != http.HTTPStatus.OK:
                raise ConnectionError(f"{self.log.stem} responded to {path} with status {response.status}")
            return response.read().decode()
        finally:
            connection.close()

    def wait_until(self, attempt: Callable[[], object]) -> None:
        """Calls attempt until it no longer raises OSError."""
        deadline = time.monotonic() + 120
        while True:
            self.check_alive()
            try:
                attempt()
            except OSError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
            else:
                return

    def connect(self) -> None:
        socket.create_connection(("127.0.0.1", self.port)).close()


@contextmanager
def start_server(
    context: BenchmarkContext, name: str, command: Command, port: int, ready_path: str = ""
) -> Iterator[Server]:
    log = context.scratch_directory / f"{name}.log"
    with log.open("wb") as file:
        server = Server(subprocess.Popen(command, cwd=context.scratch_directory, stdout=file, stderr=file), log, port)
    try:
        server.wait_until(lambda: server.get(ready_path) if ready_path else server.connect())
        yield server
    finally:
        server.process.kill()
        server.process.wait()


@contextmanager
def start_nats(context: BenchmarkContext, store: Path) -> Iterator[Server]:
    (port,) = find_free_ports(1)
    program = context.build_program("github.com/nats-io/nats-server/v2")
    # GOGC is as in compose.yaml.
    command: Command = ["env", "GOGC=400", program, "-js", "-sd", store, "-a", "127.0.0.1", "-p", str(port)]
    with start_server(context, "broker", command, port) as server:
        yield server


@contextmanager
def start_nginx(context: BenchmarkContext, root: Path) -> Iterator[Server]:
    (port,) = find_free_ports(1)
    (context.scratch_directory / "nginx.conf").write_text(NGINX_CONFIG.format(port=port, root=root))
    with start_server(
        context, "nginx", ["nginx", "-p", context.scratch_directory, "-c", "nginx.conf", "-e", "stderr"], port
    ) as server:
        yield server


@contextmanager
def start_delay_proxy(context: BenchmarkContext, upstream: Server, latency: str) -> Iterator[Server]:
    (port,) = find_free_ports(1)
    with start_server(
        context, "delay", [context.build_program("./bench/cmd/delay"), latency, str(port), str(upstream.port)], port
    ) as server:
        yield server


def create_s3_client(server: Server) -> S3FileSystem:
    return S3FileSystem(
        access_key=S3_KEY,
        secret_key=S3_SECRET,
        region="us-east-1",
        endpoint_override=server.url,
        allow_bucket_creation=True,
    )


def build_s3_environment(server: Server) -> Command:
    """Returns a command prefix that directs AWS clients to server, without the user's AWS settings."""
    settings = {"ACCESS_KEY_ID": S3_KEY, "SECRET_ACCESS_KEY": S3_SECRET, "REGION": "us-east-1"}
    settings |= {"ENDPOINT_URL": server.url, "EC2_METADATA_DISABLED": "true"}
    home = f"HOME={server.log.parent}"
    return ["env", "--ignore-environment", home, *(f"AWS_{name}={value}" for name, value in settings.items())]


@contextmanager
def start_seaweed(context: BenchmarkContext, bucket: str) -> Iterator[Server]:
    """SeaweedFS's S3 server, with one bucket."""
    ports = find_free_ports(8)
    keys = [{"accessKey": S3_KEY, "secretKey": S3_SECRET}]
    identity = {"name": "bench", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (context.scratch_directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    (context.scratch_directory / "weed").mkdir()
    command: Command = [
        "env",
        f"HOME={context.scratch_directory}",
        "weed",
        "server",
        "-dir=weed",
        "-s3",
        "-s3.config=s3.json",
    ]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none"]
    command += ["-master.volumeSizeLimitMB=1024", "-volume.max=64", "-volume.minFreeSpace=0"]
    command += ["-s3.port.iceberg=0", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    for i, service in enumerate(["s3", "master", "volume", "filer"]):
        command += [f"-{service}.port={ports[2 * i]}", f"-{service}.port.grpc={ports[2 * i + 1]}"]
    with start_server(context, "seaweed", command, ports[0]) as server:

        def warm_up() -> None:
            client = create_s3_client(server)
            client.create_dir(bucket)
            for _ in range(2):  # The second write waits while the new server makes its volumes.
                with client.open_output_stream(f"{bucket}/ready") as stream:
                    stream.write(b"x")

        server.wait_until(warm_up)
        yield server
