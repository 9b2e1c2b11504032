"""Runs a job on Ray Train and yields its epochs."""

import os
import pickle
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

import ray
import ray.train
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from eyescribe.training.job import Epoch, Job
from eyescribe.training.relay import Relay
from eyescribe_data.errors import InputError
from eyescribe_data.storage import Location

POLL_S = 0.2
# Ray Train retries a worker group that cannot be placed each minute, by default for ever.
PLACEMENT_RETRIES = 60


def launch(job: Job, folder: Location) -> Iterator[Epoch]:
    """Training waits while the caller handles an epoch, so a stopped trial does no more work."""
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", str(POLL_S))
    os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")  # it is a process a trial
    relay: Any = ray.remote(Relay).options(num_cpus=0).remote()
    trainer = _trainer(job, folder, relay)
    outcome: Future[object] = Future()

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
    finally:
        ray.kill(relay)
    try:
        outcome.result()
    except ray.train.WorkerGroupError as error:
        for failure in error.worker_failures.values():
            if isinstance(failure, InputError):
                raise failure from None
        raise


def _trainer(job: Job, folder: Location, relay: Any) -> DataParallelTrainer:
    shipped = ray.put(job)

    def on_each_worker() -> None:
        from eyescribe.training.loop import train

        # As bytes, which spares the relay the imports that an epoch needs.
        train(ray.get(shipped), folder, lambda e: ray.get(relay.give.remote(pickle.dumps(e))))

    # One worker needs no process group, and then its controller need not import torch.
    workers, placement = job.recipe.scaling.workers, job.placement
    kind = DataParallelTrainer
    if workers > 1:
        from ray.train.torch import TorchTrainer

        kind = TorchTrainer
    parent, _, name = folder.path.rpartition("/")
    return kind(
        on_each_worker,
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers,
            use_gpu=placement.gpus > 0,
            resources_per_worker={"CPU": placement.cpus, "GPU": placement.gpus},
        ),
        run_config=ray.train.RunConfig(
            name=name,
            storage_path=parent,
            storage_filesystem=folder.filesystem,
            # Two, so that the last one published is there even while a better one is written.
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=2),
            failure_config=ray.train.FailureConfig(controller_failure_limit=PLACEMENT_RETRIES),
        ),
    )
