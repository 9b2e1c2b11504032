"""A Ray head and an MLflow server on 127.0.0.1, and `eyescribe up`, which runs both.

Each lives for one `with` block, which begins before it is ready, so they can start side by side.
"""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from random import Random

from filelock import FileLock, Timeout

from eyescribe.cluster.ray_internals import LAST_HEAD_FILE
from eyescribe.settings import _NO_METADATA, NO_TELEMETRY, Settings, listening
from eyescribe_data.documents import Document, parse_json
from eyescribe_data.errors import InputError

LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: the node's address is 127.0.0.1
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}

# At Ray's own niceness of 15, any other program would leave a worker a thirtieth of a core.
FAIR_WORKERS = {"RAY_worker_niceness": "0"}

HOST = "127.0.0.1"
HEAD_VARIABLE = "EYESCRIBE_OWN_RAY_HEAD"
"""Tells a job which head runs it. Ray guesses that, and errs if a machine has several."""
START_TIMEOUT_S = 180
QUOTED_LOG_LINES = 15
SPARE_PORTS = range(20_000, 30_000)
"""Below those that the system gives out, which a socket could take before our server starts."""

_next_ports = cycle(Random().sample(SPARE_PORTS, len(SPARE_PORTS)))


def head_environment(settings: Settings, private_home: Path) -> dict[str, str]:
    """The environment variables of a Ray head, and so of its workers and jobs.

    Ray's dashboard asks cloud metadata addresses at every start unless it finds
    ~/ray_bootstrap_config.yaml. That file does not belong in the user's home, so Ray gets a home
    of its own, and what the user keeps in theirs is named by its full path.
    """
    (private_home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    home = Path.home()
    cache = Path(os.environ.get("XDG_CACHE_HOME", home / ".cache"))
    users_paths = {
        "XDG_CACHE_HOME": cache,
        "HF_HOME": cache / "huggingface",
        "TORCH_HOME": cache / "torch",
        "AWS_CONFIG_FILE": home / ".aws/config",
        "AWS_SHARED_CREDENTIALS_FILE": home / ".aws/credentials",
        "PYTHONUSERBASE": home / ".local",
    }
    if "RAY_AUTH_TOKEN" not in os.environ:
        users_paths["RAY_AUTH_TOKEN_PATH"] = _ensure_token(home / ".ray/auth_token")
    resolved = {
        name: str(Path(os.environ.get(name) or default).expanduser().absolute())
        for name, default in users_paths.items()
    }
    environment = _NO_METADATA | FAIR_WORKERS | os.environ | NO_TELEMETRY | LOOPBACK
    environment |= resolved | settings.to_environment()
    environment.pop("RAY_ADDRESS", None)
    return environment | {
        "HOME": str(private_home),
        # A job's `#!/usr/bin/env python3` must find this interpreter.
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
    }


def _ensure_token(file: Path) -> Path:
    """Where `ray job submit` looks for it, so that a second shell needs no setting."""
    if "RAY_AUTH_TOKEN_PATH" not in os.environ and not file.exists():
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(mode=0o600)
        file.write_text(secrets.token_hex(32))
    return file


class ServerError(InputError):
    """A server of ours did not start, or has stopped."""


@dataclass(frozen=True)
class Server:
    name: str
    process: subprocess.Popen[bytes]
    log: Path
    ready_line: str

    def check(self) -> None:
        if self.process.poll() is not None:
            raise ServerError(self._with_log(f"{self.name} stopped."))

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while self.ready_line.encode() not in self.log.read_bytes():
            self.check()
            if time.monotonic() > deadline:
                raise ServerError(self._with_log(f"{self.name} did not start in time."))
            time.sleep(0.1)

    def _with_log(self, message: str) -> str:
        lines = self.log.read_text(errors="replace").splitlines()[-QUOTED_LOG_LINES:]
        return "\n".join([f"{message} Its log ends:", *lines])


def free_port(preferred: int | None = None) -> int:
    if preferred and not listening(HOST, preferred):
        return preferred
    for port in islice(_next_ports, len(SPARE_PORTS)):
        with suppress(OSError), socket.create_server((HOST, port)):
            return port
    raise ServerError(f"No port from {SPARE_PORTS[0]} to {SPARE_PORTS[-1]} is free on {HOST}.")


def require_free(port: int, flag: str) -> None:
    if listening(HOST, port):
        raise InputError(f"Port {port} is in use. Choose another with {flag}.")


@contextmanager
def ray_head(
    settings: Settings, port: int, dashboard_port: int, *, discoverable: bool
) -> Iterator[Server]:
    """Start a Ray head.

    `ray job submit` finds a discoverable head without being told its address.
    """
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
            # Its one driver is ours, which asks for no worker's output.
            command += [f"--temp-dir={private}", "--include-log-monitor=false"]
        environment = head_environment(settings, Path(private))
        # Ray Train's clean-up would otherwise ask whichever head last started on this machine.
        environment["RAY_API_SERVER_ADDRESS"] = f"http://{HOST}:{dashboard_port}"
        environment[HEAD_VARIABLE] = f"{HOST}:{port}"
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


class Addresses(Document):
    ray: str
    dashboard: str
    mlflow: str


def _lock(settings: Settings) -> FileLock:
    return FileLock(settings.home / "up.lock", timeout=0)


def running(settings: Settings) -> Addresses | None:
    """The file counts only while its writer holds the lock, which a kill releases."""
    file = settings.home / "up.json"
    if not file.exists():
        return None
    try:
        with _lock(settings):
            return None
    except Timeout:
        return parse_json(Addresses, file.read_bytes(), str(file))


@contextmanager
def up(
    settings: Settings, ray_port: int, dashboard_port: int, mlflow_port: int
) -> Iterator[tuple[Addresses, list[Server]]]:
    file = settings.home / "up.json"
    with ExitStack() as stack:
        try:
            stack.enter_context(_lock(settings))
        except Timeout:
            raise InputError(f"`eyescribe up` is already running for {settings.home}.") from None
        file.unlink(missing_ok=True)
        require_free(ray_port, "--ray-port")
        require_free(dashboard_port, "--dashboard-port")

        for_jobs = settings
        if not settings.tracks_over_http:
            require_free(mlflow_port, "--mlflow-port")
            url = f"http://{HOST}:{mlflow_port}"
            for_jobs = replace(settings, tracking_uri=url, own_server=url * settings.tracks_locally)
        addresses = Addresses(
            ray=f"{HOST}:{ray_port}",
            dashboard=f"http://{HOST}:{dashboard_port}",
            mlflow=for_jobs.tracking_uri,
        )

        after_ray = stack.enter_context(ExitStack())  # jobs need MLflow to close their runs
        stack.callback(_forget_head, addresses.ray)
        head = ray_head(for_jobs, ray_port, dashboard_port, discoverable=True)
        servers = [stack.enter_context(head)]
        if not settings.tracks_over_http:
            from eyescribe.tracking.client import open_client

            open_client(settings)
            servers.append(after_ray.enter_context(mlflow_server(settings, mlflow_port)))
        for server in servers:
            server.wait_until_ready()
        file.write_text(addresses.model_dump_json())
        stack.callback(file.unlink, missing_ok=True)
        yield addresses, servers


def _forget_head(address: str) -> None:
    """Ray notes its last head in a file, and a later `ray.init()` would wait for it."""
    temp = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp"
    note = Path(temp, LAST_HEAD_FILE)
    with suppress(OSError):
        if note.read_text().strip() == address:
            note.unlink()
