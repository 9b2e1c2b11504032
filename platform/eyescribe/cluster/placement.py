"""How many runs fit on a cluster at once, what each worker gets, and waiting for that room.

A worker's reservation covers its Ray Data loader, which itself asks Ray for nothing. So once a
worker is placed it can always be fed, however full the cluster is.
"""

import logging
import math
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from eyescribe.cluster.ray_internals import autoscaling_config, free_resources, read_ray_cluster
from eyescribe.recipes.schema import Scaling
from eyescribe_data.batches import usable_cpus
from eyescribe_data.documents import read_yaml
from eyescribe_data.errors import InputError

LOADER_CPUS = 0.1
DRIVER_CPUS = 0.05
"""Left free beside each worker, for the processes that drive its run."""
WHOLE_SHARES = range(8, 0, -1)
CROWDED_SHARES = (0.5, 0.25)
"""For one run with more workers than the cluster has CPUs."""

MAX_GROUP = 256
"""The most nodes of one kind that count. KubeRay's default maximum is two thousand million."""
POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")

Node = Mapping[str, float]

PROMPT_S, RECOUNT_S = 3, 15

COMMAND_BYTES, DRIVER_BYTES = 2 * 2**30, 2**30
"""The memory of a sweep's command, and of the processes that drive one trial under Ray Train."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Placement:
    concurrent: int
    cpus: float
    """Reserved by each worker, for itself and its loader."""
    gpus: float
    workers: int = 1
    in_process: bool = False
    """Its one worker is the process that launches it, and not one of Ray Train's."""
    one_node: bool = False
    """Its workers must share a node."""

    @property
    def threads(self) -> int:
        return max(1, math.floor(self.cpus + DRIVER_CPUS + 1e-6))

    def __str__(self) -> str:
        device = f"{self.gpus:g} GPU" if self.gpus else "no GPU"
        return f"{self.workers} worker(s) with {device} and {self.threads} thread(s) each"

    def fits(self, nodes: Sequence[Node]) -> bool:
        """Whether these nodes hold one run of it."""
        return self.room_in(nodes) > 0

    def room_in(self, nodes: Sequence[Node]) -> int:
        """How many runs of it these nodes hold at once."""
        groups = [[node] for node in nodes] if self.one_node else [nodes]
        return sum(slots(group, self.cpus, self.gpus) // self.workers for group in groups)

    @property
    def strategy(self) -> str:
        return "STRICT_PACK" if self.one_node else "PACK"


def fit(
    scaling: Scaling, gpus: float, runs: int, nodes: Sequence[Node], spread: int = 1
) -> Placement | None:
    """The most runs at once, then the most workers, then the most CPUs for each.

    If `scaling` names no number of workers, a run gets up to `spread` whole GPUs of one node.
    Between nodes, exchanging the gradients would take longer than the step that it saves.
    """
    counts = [scaling.workers] if scaling.workers else range(spread if gpus == 1 else 1, 0, -1)
    for concurrent in range(runs, 0, -1):
        for workers in counts:
            for share in _shares(scaling, crowded=concurrent == 1 and workers == counts[-1]):
                one_node = workers > 1 and not scaling.workers
                whole = Placement(concurrent, share, gpus, workers, one_node=one_node)
                if whole.room_in(nodes) >= concurrent:
                    return replace(whole, cpus=round(share - DRIVER_CPUS, 3))
    return None


def shrink(placement: Placement, scaling: Scaling, nodes: Sequence[Node]) -> Placement | None:
    """The largest part of one run's placement that these nodes hold, on the same kind of device."""
    for workers in range(placement.workers, 0, -1):
        fewer = scaling.model_copy(update={"workers": scaling.workers and workers})
        if found := fit(fewer, placement.gpus, 1, nodes, workers):
            return replace(found, cpus=min(found.cpus, placement.cpus))
    return None


def arithmetic(scaling: Scaling, gpus: float, nodes: Sequence[Node], state: str = "in all") -> str:
    share, workers = _shares(scaling, crowded=True)[-1], scaling.workers or 1
    cpus = [node.get("CPU", 0) for node in nodes]
    return (
        f"One run needs {workers} worker(s) × ({share - LOADER_CPUS - DRIVER_CPUS:g} CPU to train "
        f"+ {LOADER_CPUS:g} to load data + {DRIVER_CPUS:g} for its driver) = "
        f"{workers * share:g} CPUs, and {workers * gpus:g} GPUs. The cluster has {sum(cpus):g} "
        f"CPUs and {sum(node.get('GPU', 0) for node in nodes):g} GPUs {state}, with at most "
        f"{max(cpus, default=0):g} CPUs on one node."
    )


def slots(nodes: Sequence[Node], cpus: float, gpus: float) -> int:
    """How many workers of this size the nodes hold."""
    total = 0
    for node in nodes:
        room = [math.floor(node.get("CPU", 0) / cpus + 1e-9)] if cpus else []
        if gpus:  # a worker's fraction cannot straddle two GPUs
            room.append(math.floor(node.get("GPU", 0)) * math.floor(1 / gpus + 1e-9))
        total += min(room)
    return total


def _shares(scaling: Scaling, crowded: bool) -> list[float]:
    """CPUs for a worker with its loader and driver, from most to least."""
    if scaling.cpus_per_worker is not None:
        return [scaling.cpus_per_worker + LOADER_CPUS + DRIVER_CPUS]
    return [*WHOLE_SHARES, *(CROWDED_SHARES if crowded else ())]


def live_nodes() -> list[Node]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def nodes_at_most(scaling: Scaling) -> list[Node] | None:
    """The nodes of the cluster at its largest, or None if it is not known to grow.

    Ray's autoscaler does not publish its limits, so they are read where it reads them.
    """
    if stated := scaling.capacity:
        return [{"CPU": stated.cpus, "GPU": stated.gpus}] * min(stated.nodes, MAX_GROUP)
    config = _kuberay_config() if "RAY_CLUSTER_NAME" in os.environ else _launcher_config()
    nodes = []
    for name, group in config.get("available_node_types", {}).items():
        workers = group.get("max_workers", config.get("max_workers", 0))
        count = min(workers, MAX_GROUP) + (name == config.get("head_node_type"))
        nodes += [group.get("resources") or {}] * count
    # For machines of one's own, the launcher's file names no resources.
    return nodes if any(node.get("CPU") for node in nodes) else None


def _launcher_config() -> dict[str, Any]:
    """What `ray up` leaves on the head."""
    file = Path.home() / "ray_bootstrap_config.yaml"
    return read_yaml(file) if file.exists() else {}


def _kuberay_config() -> dict[str, Any]:
    """The head of an autoscaling RayCluster may read its own definition."""
    try:
        namespace = POD_NAMESPACE.read_text().strip()
        cluster = read_ray_cluster(namespace, os.environ["RAY_CLUSTER_NAME"])
    except OSError as error:  # those of `requests` too
        log.warning(
            f"Cannot read this RayCluster ({error}), so only its present nodes count. "
            "If it can grow, say how far with scaling.capacity."
        )
        return {}
    if not cluster["spec"].get("enableInTreeAutoscaling"):
        return {}
    return autoscaling_config(cluster)


def place(scaling: Scaling, runs: int, spread: int = 1) -> Placement:
    """Place up to `runs` runs on the connected cluster. It returns when the first has room."""
    at_most = nodes_at_most(scaling)
    largest = _largest(scaling, runs, at_most or live_nodes(), spread)
    if at_most:
        return _once_grown(scaling, largest)
    return _once_free(scaling, largest.gpus, runs, spread)


def place_on_this_machine(scaling: Scaling, spread: int, runs: int = 1) -> Placement:
    """Sized as on a cluster of this machine alone. A single worker is this process."""
    import torch

    machine = {"CPU": usable_cpus(), "GPU": torch.cuda.device_count()}
    placement = _largest(scaling, runs, [machine], spread)
    return replace(placement, in_process=placement.workers == 1)


def _largest(scaling: Scaling, runs: int, nodes: Sequence[Node], spread: int) -> Placement:
    gpus = scaling.gpus_per_worker
    if gpus is None:
        gpus = float(any(node.get("GPU") for node in nodes))
    if not (largest := fit(scaling, gpus, runs, nodes, spread)):
        raise InputError(
            f"This cannot fit. {arithmetic(scaling, gpus, nodes)} Lower scaling.workers, "
            "scaling.cpus_per_worker or scaling.gpus_per_worker, or add nodes."
        )
    return largest


def place_again(placement: Placement, scaling: Scaling) -> Placement:
    """Place a run after a loss. If nodes are gone and none come, it makes do with the rest.

    While the nodes could hold it, it waits its turn: a sweep's other trials may be on them.
    """
    grows, wanted, last_fitted = bool(nodes_at_most(scaling)), placement, time.monotonic()
    while True:
        nodes, placement = live_nodes(), wanted
        overdue = time.monotonic() - last_fitted > 60 * scaling.node_wait_minutes
        if wanted.fits(nodes):
            last_fitted = time.monotonic()
        elif (overdue or not grows) and (smaller := shrink(wanted, scaling, nodes)):
            placement = smaller
        elif overdue:
            raise no_nodes(scaling, wanted.gpus, nodes)
        if _room_for(placement, RECOUNT_S):
            return placement


def within_memory(placement: Placement, node: Node) -> Placement:
    """The placement, with no more runs at once than `node` can drive under Ray Train."""
    room = (node.get("memory", 0) - COMMAND_BYTES) // DRIVER_BYTES
    return replace(placement, concurrent=max(1, min(placement.concurrent, int(room))))


def own_resources() -> Node:
    """The resources of this process's node."""
    import ray

    here = ray.get_runtime_context().get_node_id()
    return next(node["Resources"] for node in ray.nodes() if node["NodeID"] == here)


def this_node() -> dict[str, str]:
    """A label selector for the node of this process."""
    import ray

    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}


def _once_free(scaling: Scaling, gpus: float, runs: int, spread: int) -> Placement:
    deadline = time.monotonic() + 60 * scaling.wait_minutes
    waiting = False
    while not (placement := fit(scaling, gpus, runs, free := free_resources(), spread)):
        if time.monotonic() >= deadline:
            raise InputError(
                f"Other jobs hold the cluster. {arithmetic(scaling, gpus, free, 'free')} "
                "Stop them, or wait longer with --set scaling.wait_minutes=60."
            )
        if not waiting:
            log.info("Waiting up to %g min for other jobs' resources", scaling.wait_minutes)
            waiting = True
        time.sleep(1)
    return placement


def _once_grown(scaling: Scaling, placement: Placement) -> Placement:
    if _room_for(placement, PROMPT_S):
        return placement
    log.info(f"Waiting up to {scaling.node_wait_minutes:g} min for nodes that hold {placement}")
    if _room_for(placement, 60 * scaling.node_wait_minutes):
        return placement
    free = free_resources()
    if smaller := fit(scaling, placement.gpus, placement.concurrent, free, placement.workers):
        return smaller
    raise no_nodes(scaling, placement.gpus, free, "free")


def _room_for(placement: Placement, seconds: float) -> bool:
    """It asks as one run would, which is also what makes an autoscaler add nodes."""
    from ray.util.placement_group import placement_group, remove_placement_group

    bundle = {"CPU": placement.cpus, "GPU": placement.gpus}
    group = placement_group([bundle] * placement.workers, placement.strategy)
    deadline = time.monotonic() + seconds
    try:
        while not group.wait(1):  # briefly, so that Ctrl-C is heard
            if time.monotonic() >= deadline:
                return False
        return True
    finally:
        remove_placement_group(group)


def no_nodes(
    scaling: Scaling, gpus: float, nodes: Sequence[Node], state: str = "now"
) -> InputError:
    return InputError(
        f"No node came in {scaling.node_wait_minutes:g} min. "
        f"{arithmetic(scaling, gpus, nodes, state)} See why in `ray status`, or wait longer with "
        "--set scaling.node_wait_minutes=60."
    )
