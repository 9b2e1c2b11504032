"""A Ray head and an MLflow server on 127.0.0.1, each alive for one `with` block.

The block begins before its server is ready, so that several can start side by side.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from eyescribe.cluster.environment import head_environment
from eyescribe.settings import Settings
from eyescribe_data.errors import InputError

HOST = "127.0.0.1"
START_TIMEOUT_S = 180
QUOTED_LOG_LINES = 15


@dataclass(frozen=True)
class Server:
    name: str
    process: subprocess.Popen[bytes]
    log: Path
    ready_line: str

    def check(self) -> None:
        if self.process.poll() is not None:
            raise RuntimeError(self._with_log(f"{self.name} stopped."))

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while self.ready_line.encode() not in self.log.read_bytes():
            self.check()
            if time.monotonic() > deadline:
                raise RuntimeError(self._with_log(f"{self.name} did not start in time."))
            time.sleep(0.1)

    def _with_log(self, message: str) -> str:
        lines = self.log.read_text(errors="replace").splitlines()[-QUOTED_LOG_LINES:]
        return "\n".join([f"{message} Its log ends:", *lines])


def listening(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=5).close()
    except OSError:
        return False
    return True


def free_port(preferred: int | None = None) -> int:
    if preferred and not listening(HOST, preferred):
        return preferred
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def require_free(port: int, flag: str) -> None:
    if listening(HOST, port):
        raise InputError(f"Port {port} is in use. Choose another with {flag}.")


@contextmanager
def ray_head(
    settings: Settings, port: int, dashboard_port: int, *, discoverable: bool
) -> Iterator[Server]:
    """`ray job submit` finds a discoverable head without being told its address."""
    # Not under TMPDIR: Ray's socket paths must stay below about 100 characters.
    with tempfile.TemporaryDirectory(prefix="eyescribe-", dir="/tmp") as private:
        command = ["ray.scripts.scripts", "start", "--head", "--block", "--disable-usage-stats"]
        command += [f"--node-ip-address={HOST}", f"--port={port}"]
        # Ray Train frees a killed run's resources through the dashboard, so it always runs.
        command += ["--include-dashboard=true", f"--dashboard-host={HOST}"]
        command += [f"--dashboard-port={dashboard_port}"]
        # Any free ports, so that two heads can share a machine.
        command += ["--min-worker-port=0", "--max-worker-port=0"]
        command += [f"--dashboard-agent-listen-port={free_port()}"]
        command += [f"--ray-client-server-port={free_port()}"]
        if not discoverable:
            command.append(f"--temp-dir={private}")
        environment = head_environment(settings, Path(private))
        # Ray Train's clean-up would otherwise ask whichever head last started on this machine.
        environment["RAY_API_SERVER_ADDRESS"] = f"http://{HOST}:{dashboard_port}"
        with _running("Ray", command, environment, "Ray runtime started") as server:
            yield server


@contextmanager
def mlflow_server(settings: Settings, port: int) -> Iterator[Server]:
    command = ["mlflow", "server", f"--host={HOST}", f"--port={port}", "--workers=1"]
    command += ["--no-serve-artifacts", f"--default-artifact-root={settings.artifacts.uri}"]
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": settings.tracking_uri,  # a password stays out of `ps`
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # a pool of processes for LLM scoring
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
    }
    with _running("MLflow", command, environment, "Uvicorn running on") as server:
        yield server


@contextmanager
def _running(
    name: str, module: list[str], environment: Mapping[str, str], ready_line: str
) -> Iterator[Server]:
    python = [sys.executable, "-u", "-m"]
    with tempfile.NamedTemporaryFile(prefix=f"eyescribe-{name}-", suffix=".log") as log:
        process = subprocess.Popen(
            [*python, "eyescribe.cluster.supervisor", *python, *module],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=environment,
            start_new_session=True,  # Ctrl-C reaches us alone, and we stop things in order
        )
        try:
            yield Server(name, process, Path(log.name), ready_line)
        finally:
            process.communicate()
