"""Everything that EyeScribe takes from Ray's private API, with a test of each assumption.

Each function imports what it needs, since Ray Data, Train and Serve take seconds to load.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

PAUSE_S, MOST_PAUSES = 0.05, 20
DATA_THREADS = ("StreamingExecutor", "iter_threaded", "Prefetcher")
DATA_THREADS_WAIT_S = 5
HELPERS = (
    "TrainController",
    "PlacementGroupCleaner",
    "SynchronizationActor",
    "DatasetManager",
    "_AutoscalingCoordinatorActor",
    "_StatsActor",
    "ActorLocationTracker",
)
"""The actors that Ray Train and Ray Data start for their own bookkeeping."""
HELPER_NICENESS = 15
LAST_HEAD_FILE = "ray/ray_current_cluster"
"""Under the temporary folder, Ray notes here the last head that started."""


@contextmanager
def on_loopback() -> Iterator[None]:
    """Ray reads the variable for this on import, and a user's notebook may have imported it."""
    from ray._private import ray_constants

    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


def free_resources() -> list[dict[str, float]]:
    """Each node's free resources. Ray's public function gives only their sum."""
    from ray._private.state import available_resources_per_node

    return list(available_resources_per_node().values())


def read_ray_cluster(namespace: str, name: str) -> dict[str, Any]:
    """A KubeRay cluster's definition, with the credentials of the pod that asks."""
    from ray.autoscaler._private.kuberay.node_provider import KubernetesHttpApiClient

    return KubernetesHttpApiClient(namespace).get(f"rayclusters/{name}")


def autoscaling_config(ray_cluster: dict[str, Any]) -> dict[str, Any]:
    """The kinds and numbers of nodes that Ray's autoscaler derives from that definition."""
    from ray.autoscaler._private.kuberay import autoscaling_config

    return autoscaling_config._derive_autoscaling_config_from_ray_cr(ray_cluster)


@cache
def pausing_callback() -> type:
    """A callback that makes Ray Data's scheduling thread pause.

    When it is ahead of its reader, Ray Data's scheduling thread spins without sleeping.

    That takes a core and the interpreter lock from training, which then runs 3 times slower. So
    it pauses at each step, and for longer while the reader has blocks waiting.
    """
    from ray.data._internal.execution.execution_callback import ExecutionCallback

    class Pause(ExecutionCallback):
        def on_execution_step(self, executor: Any) -> None:
            waiting = executor._output_node[1].output_queue
            for _ in range(MOST_PAUSES):
                time.sleep(PAUSE_S)
                if waiting.num_blocks < 2 or executor._shutdown:
                    break

    return Pause


def lower_helpers(*own: str) -> None:
    """Lets this worker go before the `HELPERS` and our `own` on its node, which run in its pauses.

    Each wakes a hundred times a second. Whenever one displaces a thread of torch, the other
    threads wait for it, so that together they would cost an epoch a sixth of its time.
    """
    import psutil

    titles = tuple(f"ray::{name}" for name in (*HELPERS, *own))
    for sibling in psutil.Process(os.getppid()).children():
        with suppress(psutil.Error):
            if "".join(sibling.cmdline()[:1]).startswith(titles):
                sibling.nice(HELPER_NICENESS)


def await_data_threads() -> None:
    """Ray Data only signals them to stop. A call to Ray after its shutdown ends the process."""
    deadline = time.monotonic() + DATA_THREADS_WAIT_S
    for thread in threading.enumerate():
        if thread.name.startswith(DATA_THREADS):
            thread.join(max(0, deadline - time.monotonic()))


def require_owner() -> Any:
    """A Ray Train callback that lets workers start only while the calling actor lives.

    A controller can outlive its owner by seconds, see its workers fail and reserve for new ones.
    Ray has cleaned up after it by then, so that reservation would last as long as the cluster.
    """
    import ray
    from ray.train.v2._internal.execution.callback import WorkerGroupCallback

    class RequireOwner(WorkerGroupCallback):
        def __init__(self) -> None:
            self.owner = ray.get_runtime_context().current_actor

        def before_worker_group_start(self, worker_group_context: Any) -> None:
            ray.get(self.owner.__ray_ready__.remote())

    return RequireOwner()


def found_no_room(controller_failure: Exception) -> bool:
    """Whether Ray Train gave up because its workers were not placed in time."""
    from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError

    return isinstance(controller_failure, WorkerGroupStartupTimeoutError)


def serve_address() -> tuple[str | None, int, str | None] | None:
    """The host and port on which Ray Serve listens, and its certificate, if it is running."""
    from ray.serve.context import _get_global_client

    client = _get_global_client(raise_if_no_controller_running=False)
    http = client.http_config if client else None
    return (http.host, http.port, http.ssl_certfile) if http else None
