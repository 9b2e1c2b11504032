"""How many runs fit on some nodes at once, and what each worker gets.

A worker's reservation covers its Ray Data loader, which itself asks Ray for nothing. So once a
worker is placed it can always be fed, however full the cluster is.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from eyescribe.cluster.capacity import Node
from eyescribe.recipes.schema import Scaling

LOADER_CPUS = 0.1
DRIVER_CPUS = 0.05
"""Left free beside each worker, for the processes that drive its run."""
WHOLE_SHARES = range(8, 0, -1)
CROWDED_SHARES = (0.5, 0.25)
"""For one run with more workers than the cluster has CPUs."""


@dataclass(frozen=True)
class Placement:
    concurrent: int
    cpus: float
    """Reserved by each worker, for itself and its loader."""
    gpus: float
    workers: int = 1

    @property
    def threads(self) -> int:
        return max(1, math.floor(self.cpus + DRIVER_CPUS + 1e-6))

    def __str__(self) -> str:
        device = f"{self.gpus:g} GPU" if self.gpus else "no GPU"
        return f"{self.workers} worker(s) with {device} and {self.threads} thread(s) each"

    def fits(self, nodes: Sequence[Node]) -> bool:
        """One run of it."""
        return slots(nodes, self.cpus, self.gpus) >= self.workers


def fit(
    scaling: Scaling, gpus: float, runs: int, nodes: Sequence[Node], spread: int = 1
) -> Placement | None:
    """The most runs at once, then the most workers, then the most CPUs for each.

    If `scaling` names no number of workers, a run gets up to `spread` whole GPUs.
    """
    counts = [scaling.workers] if scaling.workers else range(spread if gpus == 1 else 1, 0, -1)
    for concurrent in range(runs, 0, -1):
        for workers in counts:
            for share in _shares(scaling, crowded=concurrent == 1 and workers == counts[-1]):
                if slots(nodes, share, gpus) >= concurrent * workers:
                    return Placement(concurrent, round(share - DRIVER_CPUS, 3), gpus, workers)
    return None


def shrink(placement: Placement, scaling: Scaling, nodes: Sequence[Node]) -> Placement | None:
    """As much of one run as these nodes hold. It never gives up its kind of device."""
    for workers in range(placement.workers, 0, -1):
        if found := fit(scaling.model_copy(update={"workers": workers}), placement.gpus, 1, nodes):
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
    """For workers of this size."""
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
