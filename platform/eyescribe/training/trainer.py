"""A job in Ray Train's terms."""

import os
from collections.abc import Callable
from typing import Any

import ray

from eyescribe.garbage import collect_less
from eyescribe.training.failures import Lost, Unplaced, WorkerError, diagnose
from eyescribe.training.job import Epoch, Job
from eyescribe_data.errors import InputError
from eyescribe_data.storage import Location

HEALTH_CHECK_S = 0.2


def fit(publish: Callable[[Epoch], bool], job: Job, folder: Location) -> Exception | None:
    """Blocks until training ends, and returns the error that ended it.

    Ray Train restarts nothing here. It would repeat any error, and wait for nodes that are gone.
    """
    collect_less()
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", str(HEALTH_CHECK_S))
    os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")  # it is a process a trial
    from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError
    from ray.train.v2.api.config import CheckpointConfig, FailureConfig, RunConfig, ScalingConfig
    from ray.train.v2.api.exceptions import ControllerError, WorkerGroupError

    from eyescribe.training.owner import RequireOwner

    shipped = ray.put(job)

    def on_each_worker() -> None:
        collect_less()
        from eyescribe.training.loop import train

        try:
            train(ray.get(shipped), folder, publish)
        except Exception as error:
            raise diagnose(error, ray.train.get_context().get_world_rank()) from None

    workers, placement = job.placement.workers, job.placement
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
            failure_config=FailureConfig(max_failures=0, controller_failure_limit=0),
        ),
    )
    try:
        trainer.fit()
    except WorkerGroupError as error:
        # When one rank fails, the others may fail for want of it.
        failures = list(error.worker_failures.values())
        own = [failure for failure in failures if isinstance(failure, InputError | WorkerError)]
        return own[0] if own else Lost(str(failures[0] if failures else error))
    except ControllerError as error:
        timed_out = isinstance(error.controller_failure, WorkerGroupStartupTimeoutError)
        return (Unplaced if timed_out else Lost)(str(error.controller_failure))
    return None


def _trainer_class(workers: int) -> Any:
    """One worker needs no process group, and then its controller need not import torch."""
    if workers == 1:
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

        return DataParallelTrainer
    from ray.train.torch import TorchTrainer

    return TorchTrainer
