"""Finding room for runs on the connected cluster, and waiting for it."""

import logging
import time

from eyescribe.cluster.capacity import Node, live_nodes, nodes_at_most
from eyescribe.cluster.sizing import Placement, arithmetic, fit, shrink
from eyescribe.recipes.schema import Scaling
from eyescribe_data.errors import InputError

PROMPT_S, RECOUNT_S = 3, 15

log = logging.getLogger(__name__)


def place(scaling: Scaling, runs: int, spread: int = 1) -> Placement:
    """For up to `runs` at once. It returns when there is room for the first."""
    at_most = nodes_at_most(scaling)
    nodes = at_most or live_nodes()
    gpus = scaling.gpus_per_worker
    if gpus is None:
        gpus = float(any(node.get("GPU") for node in nodes))
    if not (largest := fit(scaling, gpus, runs, nodes, spread)):
        raise InputError(
            f"This cannot fit. {arithmetic(scaling, gpus, nodes)} Lower scaling.workers, "
            "scaling.cpus_per_worker or scaling.gpus_per_worker, or add nodes."
        )
    if at_most:
        return _once_grown(scaling, largest)
    return _once_free(scaling, gpus, runs, spread)


def place_again(placement: Placement, scaling: Scaling) -> Placement:
    """After a loss. If nodes are gone and none come, the run makes do with those that are left.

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
            raise _no_nodes(scaling, wanted.gpus, nodes)
        if _room_for(placement, RECOUNT_S):
            return placement


def this_node() -> dict[str, str]:
    """A label selector."""
    import ray

    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}


def _once_free(scaling: Scaling, gpus: float, runs: int, spread: int) -> Placement:
    deadline = time.monotonic() + 60 * scaling.wait_minutes
    waiting = False
    while not (placement := fit(scaling, gpus, runs, free := _free(), spread)):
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
    free = _free()
    if smaller := fit(scaling, placement.gpus, placement.concurrent, free, placement.workers):
        return smaller
    raise _no_nodes(scaling, placement.gpus, free, "free")


def _room_for(placement: Placement, seconds: float) -> bool:
    """It asks as one run would, which is also what makes an autoscaler add nodes."""
    from ray.util.placement_group import placement_group, remove_placement_group

    group = placement_group([{"CPU": placement.cpus, "GPU": placement.gpus}] * placement.workers)
    deadline = time.monotonic() + seconds
    try:
        while not group.wait(1):  # briefly, so that Ctrl-C is heard
            if time.monotonic() >= deadline:
                return False
        return True
    finally:
        remove_placement_group(group)


def _free() -> list[Node]:
    from ray._private.state import available_resources_per_node

    return list(available_resources_per_node().values())


def _no_nodes(scaling: Scaling, gpus: float, nodes: list[Node], state: str = "now") -> InputError:
    return InputError(
        f"No node came in {scaling.node_wait_minutes:g} min. "
        f"{arithmetic(scaling, gpus, nodes, state)} See why in `ray status`, or wait longer with "
        "--set scaling.node_wait_minutes=60."
    )
