"""The local cluster of `eyescribe up`, and how other commands find it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from eyescribe.cluster.servers import HOST, Server, mlflow_server, ray_head, require_free
from eyescribe.settings import Settings
from eyescribe_data.documents import Document, parse_json
from eyescribe_data.errors import InputError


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
            for_jobs = replace(settings, tracking_uri=f"http://{HOST}:{mlflow_port}")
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
    note = Path(temp, "ray", "ray_current_cluster")
    with suppress(OSError):
        if note.read_text().strip() == address:
            note.unlink()
