"""A job in Ray Train's terms."""

import os
from collections.abc import Callable
from typing import Any

import ray

from eyescribe.garbage import collect_less
from eyescribe.training.job import Epoch, Job
from eyescribe_data.errors import InputError
from eyescribe_data.storage import Location

HEALTH_CHECK_S = 0.2
# Ray Train retries a worker group that cannot be placed each minute, by default for ever.
PLACEMENT_RETRIES = 60
WORKER_RESTARTS = 2


def fit(publish: Callable[[Epoch], bool], job: Job, folder: Location) -> InputError | None:
    """Blocks until training ends. Returns the user's mistake, if that is what ended it."""
    collect_less()
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", str(HEALTH_CHECK_S))
    os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")  # it is a process a trial
    from ray.train.v2.api.config import CheckpointConfig, FailureConfig, RunConfig, ScalingConfig

    from eyescribe.training.owner import RequireOwner

    shipped = ray.put(job)

    def on_each_worker() -> InputError | None:
        collect_less()
        from eyescribe.training.loop import train

        try:
            train(ray.get(shipped), folder, publish)
        except InputError as error:  # raised, it would restart the workers to no purpose
            return error
        return None

    workers, placement = job.recipe.scaling.workers, job.placement
    parent, _, name = folder.path.rpartition("/")
    trainer = _trainer_class(workers)(
        on_each_worker,
        scaling_config=ScalingConfig(
            num_workers=workers,
            use_gpu=placement.gpus > 0,
            resources_per_worker={"CPU": placement.cpus, "GPU": placement.gpus},
        ),
        run_config=RunConfig(
            name=name,
            storage_path=parent,
            storage_filesystem=folder.filesystem,
            callbacks=[RequireOwner()],  # type: ignore[list-item]
            checkpoint_config=CheckpointConfig(num_to_keep=1),
            failure_config=FailureConfig(
                max_failures=WORKER_RESTARTS, controller_failure_limit=PLACEMENT_RETRIES
            ),
        ),
    )
    return trainer.fit().return_value


def _trainer_class(workers: int) -> Any:
    """One worker needs no process group, and then its controller need not import torch."""
    if workers == 1:
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

        return DataParallelTrainer
    from ray.train.torch import TorchTrainer

    return TorchTrainer
