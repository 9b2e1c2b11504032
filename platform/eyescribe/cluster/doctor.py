"""Whether every node reaches the storage and MLflow. Training asks first, and so does `doctor`."""

import os
import uuid
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray

from eyescribe.settings import Settings, guard_this_process
from eyescribe_data.errors import InputError
from eyescribe_data.s3 import endpoint
from eyescribe_data.storage import Location

ANSWER_S, MODELS_S = 180, 480
_SHARE_STORAGE = "Set EYESCRIBE_STORAGE to s3://bucket/prefix, or to a folder that all nodes mount."
_SHARE_STORE = "Run an MLflow server that all nodes reach, and set MLFLOW_TRACKING_URI to it."
_SHARE_ARTIFACTS = "Start MLflow with --artifacts-destination, or with its artifact root on S3."
_OR_CPU = "Or train on the CPU with --set scaling.gpus_per_worker=0."


@dataclass(frozen=True)
class NodeReport:
    address: str
    cpus: float
    gpus: float
    problems: list[str]


@dataclass(frozen=True)
class Probe:
    """What the driver uses, for each node to try."""

    markers: Mapping[Location, str]
    """Files that the driver wrote, with what to say if one is not there."""
    endpoint: str | None
    tracking_uri: str | None

    def problems(self) -> list[str]:
        found = [self._storage(marker, unshared) for marker, unshared in self.markers.items()]
        return [problem for problem in (*found, self._tracking()) if problem]

    def _storage(self, marker: Location, unshared: str) -> str | None:
        try:
            if not marker.is_local:
                if self.endpoint and not endpoint():  # it would ask Amazon for the bucket
                    return "It has no AWS_ENDPOINT_URL. Start Ray there with the AWS variables."
                marker.require()
            if not marker.exists():
                return unshared
            marker.write(marker.read())
        except (InputError, OSError) as error:
            return str(error)
        return None

    def _tracking(self) -> str | None:
        if not self.tracking_uri:
            return None
        from eyescribe.tracking.client import no_retry_client

        try:
            no_retry_client(self.tracking_uri).search_experiments(max_results=1)
        except Exception as error:  # MLflow, requests and SQLAlchemy share no narrower type
            server = urlsplit(self.tracking_uri).netloc.rpartition("@")[2]  # without a password
            reason = getattr(error, "error_code", type(error).__name__)
            return (
                f"It cannot use MLflow at {server} ({reason}). MLFLOW_TRACKING_URI needs an "
                "address that all nodes reach and that the server's --allowed-hosts names, and "
                "every node needs its credentials."
            )
        return None


def require_ready(settings: Settings, *, gpus: bool, tracking: bool = True) -> None:
    reports = inspect_nodes(settings, gpus=gpus, tracking=tracking)
    if problems := problems_of(reports):
        raise InputError("\n".join(["The cluster is not ready.", *problems]))


def problems_of(reports: list[NodeReport]) -> list[str]:
    """Each problem once, with the nodes that have it."""
    nodes: dict[str, list[str]] = {}
    for report in reports:
        for problem in report.problems:
            nodes.setdefault(problem, []).append(report.address)
    return [f"Node {', '.join(addresses)}: {problem}" for problem, addresses in nodes.items()]


def inspect_nodes(
    settings: Settings, *, gpus: bool, tracking: bool = True, models: bool = False
) -> list[NodeReport]:
    """Each node's resources and problems.

    With `models`, a node with GPUs also checks every model on one, which takes minutes.
    """
    here = ray.get_runtime_context().get_node_id()
    nodes = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
    uses_gpus = {key: gpus and "GPU" in node["Resources"] for key, node in nodes.items()}
    with ExitStack() as stack:
        markers = {}
        for folder, unshared in _shared_folders(settings, tracking, len(nodes) > 1).items():
            marker = folder / f".check-{uuid.uuid4().hex}"
            try:
                marker.write(b"ready")
            except OSError as error:
                raise InputError(f"Cannot write to {folder}: {error}") from None
            stack.callback(marker.delete_file)
            markers[marker] = unshared
        served = tracking and not settings.sqlite_file
        store = None if all(marker.is_local for marker in markers) else endpoint()
        probe = Probe(markers, store, settings.tracking_uri if served else None)
        task: Any = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(_on_node)
        asked = {
            key: task.options(label_selector={"ray.io/node-id": key}).remote(
                probe, uses_gpus[key], models
            )
            for key in nodes
            if key != here or uses_gpus[key]
        }
        seconds = ANSWER_S + MODELS_S * (models and any(uses_gpus.values()))
        problems = {} if here in asked else {here: probe.problems()}
        ray.wait(list(asked.values()), num_returns=len(asked), timeout=seconds)
        alive = {node["NodeID"] for node in ray.nodes() if node["Alive"]}
        problems |= {key: _answer(answer) for key, answer in asked.items() if key in alive}
    return [
        NodeReport(
            node["NodeManagerAddress"],
            node["Resources"].get("CPU", 0),
            node["Resources"].get("GPU", 0),
            problems[key],
        )
        for key, node in nodes.items()
        if key in problems
    ]


def _shared_folders(settings: Settings, tracking: bool, several: bool) -> dict[Location, str]:
    folders = {}
    if tracking and (file := settings.sqlite_file):
        folders[Location.of(file.parent) / "locks"] = (
            f"It does not share MLflow's SQLite file {file}. {_SHARE_STORE}"
        )
    elif tracking and several and (root := _local_artifact_root(settings)):
        folders[root] = f"It does not share MLflow's artifact folder {root}. {_SHARE_ARTIFACTS}"
    storage = f"It does not share the storage {settings.storage}. {_SHARE_STORAGE}"
    return {settings.storage: storage} | folders


def _local_artifact_root(settings: Settings) -> Location | None:
    """A server that names a folder leaves it to each client to write there."""
    from eyescribe.tracking.client import no_retry_client

    if settings.tracks_over_http:
        with suppress(Exception):  # the probe says why MLflow cannot be used
            default = no_retry_client(settings.tracking_uri).get_experiment("0").artifact_location
            if default.startswith(("/", "file://")):
                return Location.of(Path(Location.of(default).path).parent)
    return None


def _on_node(probe: Probe, uses_gpus: bool, models: bool) -> list[str]:
    guard_this_process()
    os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] = "20"
    return probe.problems() + (_gpu_problems(models) if uses_gpus else [])


def _answer(asked: Any) -> list[str]:
    try:
        return ray.get(asked, timeout=0.1)
    except ray.exceptions.GetTimeoutError:
        ray.cancel(asked, force=True)
        return ["It did not answer in time. Check that nodes reach each other's ports."]
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        return [f"It cannot run EyeScribe ({cause}). Install the same packages on every node."]


def _gpu_problems(models: bool) -> list[str]:
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":  # Ray hides them from a task that holds none
        del os.environ["CUDA_VISIBLE_DEVICES"]
    from eyescribe_models.devices import gpu_problems

    if not (problems := gpu_problems()) and models:
        from eyescribe_models.check import model_problems

        problems = model_problems()
    return [f"{problem} {_OR_CPU}" for problem in problems]
