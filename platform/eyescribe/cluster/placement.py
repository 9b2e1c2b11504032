"""How many runs fit in a cluster at once, and what each worker gets.

A worker's reservation covers its Ray Data loader, which itself asks Ray for nothing. So once a
worker is placed it can always be fed, however full the cluster is.
"""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from eyescribe.recipes.schema import Scaling
from eyescribe_data.errors import InputError

LOADER_CPUS = 0.1
DRIVER_CPUS = 0.05
"""Left free beside each worker, since Ray may put a trial's driver on any node."""
WHOLE_SHARES = range(8, 0, -1)
CROWDED_SHARES = (0.5, 0.25)
"""For one run with more workers than the cluster has CPUs."""

Node = Mapping[str, float]
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Placement:
    concurrent: int
    cpus: float
    """Reserved by each worker, for itself and its loader."""
    gpus: float

    @property
    def threads(self) -> int:
        return max(1, math.floor(self.cpus + DRIVER_CPUS + 1e-6))


def place(scaling: Scaling, runs: int) -> Placement:
    """For up to `runs` at once, in what is free on the connected cluster."""
    import ray
    from ray._private.state import available_resources_per_node

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpus = scaling.gpus_per_worker
    if gpus is None:
        gpus = float(any(node.get("GPU") for node in nodes))
    if not fit(scaling, gpus, runs, nodes):
        raise InputError(
            f"This cannot fit. {arithmetic(scaling, gpus, nodes)} Lower scaling.workers, "
            "scaling.cpus_per_worker or scaling.gpus_per_worker, or add nodes."
        )

    deadline = time.monotonic() + 60 * scaling.wait_minutes
    waiting = False
    while True:
        free = list(available_resources_per_node().values())
        if placement := fit(scaling, gpus, runs, free):
            return placement
        if time.monotonic() >= deadline:
            raise InputError(
                f"Other jobs hold the cluster. {arithmetic(scaling, gpus, free, 'free')} "
                "Stop them, or wait longer with --set scaling.wait_minutes=60."
            )
        if not waiting:
            log.info("Waiting up to %g min for other jobs' resources", scaling.wait_minutes)
            waiting = True
        time.sleep(1)


def this_node() -> dict[str, str]:
    """A label selector."""
    import ray

    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}


def fit(scaling: Scaling, gpus: float, runs: int, nodes: Sequence[Node]) -> Placement | None:
    """The most runs at once, and then the most CPUs for each."""
    for concurrent in range(runs, 0, -1):
        for share in _shares(scaling, crowded=concurrent == 1):
            if sum(_slots(node, share, gpus) for node in nodes) >= concurrent * scaling.workers:
                return Placement(concurrent, round(share - DRIVER_CPUS, 3), gpus)
    return None


def arithmetic(scaling: Scaling, gpus: float, nodes: Sequence[Node], state: str = "in all") -> str:
    share, workers = _shares(scaling, crowded=True)[-1], scaling.workers
    cpus = [node.get("CPU", 0) for node in nodes]
    return (
        f"One run needs {workers} worker(s) × ({share - LOADER_CPUS - DRIVER_CPUS:g} CPU to train "
        f"+ {LOADER_CPUS:g} to load data + {DRIVER_CPUS:g} for its driver) = "
        f"{workers * share:g} CPUs, and {workers * gpus:g} GPUs. The cluster has {sum(cpus):g} "
        f"CPUs and {sum(node.get('GPU', 0) for node in nodes):g} GPUs {state}, with at most "
        f"{max(cpus, default=0):g} CPUs on one node."
    )


def _shares(scaling: Scaling, crowded: bool) -> list[float]:
    """CPUs for a worker with its loader and driver, from most to least."""
    if scaling.cpus_per_worker is not None:
        return [scaling.cpus_per_worker + LOADER_CPUS + DRIVER_CPUS]
    return [*WHOLE_SHARES, *(CROWDED_SHARES if crowded else ())]


def _slots(node: Node, cpus: float, gpus: float) -> int:
    by_cpu = math.floor(node.get("CPU", 0) / cpus + 1e-9)
    if not gpus:
        return by_cpu
    # A worker's fraction cannot straddle two GPUs.
    return min(by_cpu, math.floor(node.get("GPU", 0)) * math.floor(1 / gpus + 1e-9))
