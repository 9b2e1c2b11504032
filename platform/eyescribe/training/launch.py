"""Runs a job on Ray Train and yields its epochs."""

import os
import pickle
import threading
from collections.abc import Generator
from concurrent.futures import Future, wait
from contextlib import closing
from typing import Any

import ray
from ray.train.v2.api.config import CheckpointConfig, FailureConfig, RunConfig, ScalingConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from eyescribe.training.job import Epoch, Job
from eyescribe.training.relay import Relay
from eyescribe.training.workspace import Workspace
from eyescribe_data.errors import InputError
from eyescribe_data.storage import Location

POLL_S = 0.2
STOP_TIMEOUT_S = 60
# Ray Train retries a worker group that cannot be placed each minute, by default for ever.
PLACEMENT_RETRIES = 60
WORKER_RESTARTS = 2


def launch(job: Job, workspace: Workspace) -> Generator[Epoch, None, None]:
    """Every epoch once and in order, beginning with those that the workspace has already.

    Training waits while the caller handles an epoch, and ends there if the generator is closed.
    """
    epochs = workspace.epochs()
    yield from epochs
    if epochs and epochs[-1].last:
        return
    with closing(_published(job, workspace.folder)) as published:
        for epoch in published:
            if epoch.number > len(epochs):
                epochs.append(epoch)
                workspace.write_epochs(epochs)
                yield epoch


def _published(job: Job, folder: Location) -> Generator[Epoch, None, None]:
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", str(POLL_S))
    os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")  # it is a process a trial
    relay: Any = ray.remote(Relay).options(num_cpus=0).remote()
    trainer = _trainer(job, folder, relay)
    outcome: Future[Any] = Future()

    def fit() -> None:
        try:
            outcome.set_result(trainer.fit())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=fit, daemon=True).start()  # a daemon, so that Ctrl-C need not wait
    try:
        pending = relay.take.remote()
        while not outcome.done():
            if ray.wait([pending], timeout=POLL_S)[0]:
                yield pickle.loads(ray.get(pending))
                pending = relay.take.remote()
    except GeneratorExit:
        relay.close.remote()
        wait([outcome], STOP_TIMEOUT_S)
        raise
    finally:
        ray.kill(relay)
    if isinstance(refusal := outcome.result().return_value, InputError):
        raise refusal


def _trainer(job: Job, folder: Location, relay: Any) -> DataParallelTrainer:
    shipped = ray.put(job)

    def on_each_worker() -> InputError | None:
        from eyescribe.training.loop import train

        try:  # epochs go as bytes, which spares the relay their imports
            train(ray.get(shipped), folder, lambda e: ray.get(relay.give.remote(pickle.dumps(e))))
        except InputError as error:  # raised, it would restart the workers to no purpose
            return error
        return None

    # One worker needs no process group, and then its controller need not import torch.
    workers, placement = job.recipe.scaling.workers, job.placement
    kind: Any = DataParallelTrainer
    if workers > 1:
        from ray.train.torch import TorchTrainer

        kind = TorchTrainer
    parent, _, name = folder.path.rpartition("/")
    return kind(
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
            checkpoint_config=CheckpointConfig(num_to_keep=1),
            failure_config=FailureConfig(
                max_failures=WORKER_RESTARTS, controller_failure_limit=PLACEMENT_RETRIES
            ),
        ),
    )
