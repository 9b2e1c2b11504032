"""Keeps Ray Train from reserving resources for a run that has ended."""

from typing import Any

import ray
from ray.train.v2._internal.execution.callback import WorkerGroupCallback


class RequireOwner(WorkerGroupCallback):
    """Make it inside the actor that calls `fit`. Workers then start only while that actor lives.

    A controller can outlive its owner by seconds, see its workers fail and reserve for new ones.
    Ray has cleaned up after it by then, so that reservation would last as long as the cluster.
    """

    def __init__(self) -> None:
        self.owner = ray.get_runtime_context().current_actor

    def before_worker_group_start(self, worker_group_context: Any) -> None:
        ray.get(self.owner.__ray_ready__.remote())
