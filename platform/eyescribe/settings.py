"""Where EyeScribe keeps things, and how each of its processes is set up."""

import atexit
import ctypes
import gc
import os
import platform
import socket
from dataclasses import dataclass
from pathlib import Path

from eyescribe_data import DatasetStore, InputError
from eyescribe_data.privacy.keys import Keyring, default_home
from eyescribe_data.storage import Location

_SQLITE = "sqlite:///"

NO_TELEMETRY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # a head posts once even when off
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
# Only a default: on EC2, that service is how a machine gets its S3 credentials.
_NO_METADATA = {"AWS_EC2_METADATA_DISABLED": "true"}

ALLOCATIONS_PER_COLLECTION = 100_000
SPINS = "2000"
"""The default is 300,000. Fewer than 1,000 slow a step down on an idle machine."""

KEEP_PAGES = {-2: 64 << 20, -3: 32 << 20}
"""glibc's M_TOP_PAD and M_MMAP_THRESHOLD."""

PACKAGES = ("eyescribe", "eyescribe_data", "eyescribe_models")


@dataclass(frozen=True)
class Settings:
    """Every path is absolute: Ray deletes a job's working folder."""

    home: Path
    storage: Location
    tracking_uri: str
    own_server: str = ""
    """The address at which `eyescribe up` shows its jobs this machine's SQLite store."""

    @classmethod
    def from_environment(cls) -> "Settings":
        home = default_home()
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot create {home}: {error.strerror}. Set EYESCRIBE_HOME to a folder of yours."
            ) from None
        tracking_uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}{home}/mlflow.db"
        if tracking_uri.startswith(_SQLITE):
            tracking_uri = f"{_SQLITE}{Path(tracking_uri.removeprefix(_SQLITE)).resolve()}"
        storage = Location.of(os.environ.get("EYESCRIBE_STORAGE") or home / "storage")
        return cls(home, storage, tracking_uri, os.environ.get("EYESCRIBE_OWN_MLFLOW", ""))

    def to_environment(self) -> dict[str, str]:
        return {
            "EYESCRIBE_HOME": str(self.home),
            "EYESCRIBE_STORAGE": str(self.storage),
            "MLFLOW_TRACKING_URI": self.tracking_uri,
            "EYESCRIBE_OWN_MLFLOW": self.own_server,
        }

    @property
    def datasets(self) -> DatasetStore:
        return DatasetStore(str(self.storage), Keyring(self.home))

    @property
    def artifacts(self) -> Location:
        return self.storage / "artifacts"

    @property
    def sqlite_file(self) -> Path | None:
        uri = self.tracking_uri
        return Path(uri.removeprefix(_SQLITE)) if uri.startswith(_SQLITE) else None

    @property
    def tracks_locally(self) -> bool:
        """A loopback address alone does not show that: it may be a tunnel to a shared server."""
        return bool(self.sqlite_file) or self.tracking_uri == self.own_server

    @property
    def tracks_over_http(self) -> bool:
        return self.tracking_uri.startswith(("http://", "https://"))


def guard_this_process() -> None:
    """Keeps Ray, MLflow and the AWS SDK from calling the outside, in child processes too.

    Call it before they are imported.
    """
    os.environ.update(NO_TELEMETRY)
    os.environ.update(_NO_METADATA | os.environ)
    # A site's proxy must not be handed requests that are meant for this machine.
    direct = (os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")).split(",")
    hosts = ",".join(dict.fromkeys(filter(None, [*direct, "127.0.0.1", "localhost"])))
    os.environ.update(no_proxy=hosts, NO_PROXY=hosts)
    _spin_briefly()  # the Python API leaves a user's garbage collector alone


def tune_process() -> None:
    """Speed up the start of a process that is about to import torch, Ray or MLflow.

    It collects garbage less often. Walking their objects, during the imports and again at exit, is
    otherwise a third of the time that such a process needs to start and end.
    """
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)
    _spin_briefly()


def keep_pages() -> None:
    """glibc would hand the activations' pages back after each step, and fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for setting, value in KEEP_PAGES.items():
            ctypes.CDLL(None).mallopt(setting, value)


def _spin_briefly() -> None:
    """An idle thread of torch spins for milliseconds, on a core that its partner may wait for."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", SPINS)


def package_folders() -> list[Path]:
    from importlib.util import find_spec  # importing the models would load torch

    return [Path(spec.origin or "").parent for name in PACKAGES if (spec := find_spec(name))]


def listening(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=5).close()
    except OSError:
        return False
    return True
