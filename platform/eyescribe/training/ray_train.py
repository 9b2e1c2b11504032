"""The training loop on Ray Train's workers, started again after a loss."""

import asyncio
import logging
import os
import socket
import traceback
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from typing import Any

import ray
from ray.exceptions import RayError

from eyescribe.cluster.placement import place_again, this_node
from eyescribe.cluster.ray_internals import found_no_room, lower_helpers, require_owner
from eyescribe.settings import tune_process
from eyescribe.training.plan import Epoch, TrainingPlan
from eyescribe.training.ray_data import read_with_ray_data
from eyescribe_data.errors import InputError
from eyescribe_data.storage import Location

STOP_TIMEOUT_S = 60
PEER_TIMEOUT = timedelta(minutes=30)

HEALTH_CHECK_S = 1

log = logging.getLogger(__name__)


class Lost(Exception):
    """A worker was lost, or its node, or its way to the storage."""


class Unplaced(Lost):
    """The workers found no room in the time that Ray Train gives them."""


class WorkerError(Exception):
    """An error in the code itself, which would only come again."""


def diagnose(error: Exception, rank: int) -> Exception:
    """Says whether a worker's error is worth another start. The result unpickles without torch."""
    from torch.distributed import DistError

    error = getattr(error, "cause", None) or error  # that of a Ray task
    if isinstance(error, InputError):
        return InputError(str(error))
    # On a CPU, torch raises a plain RuntimeError for a peer that is gone.
    if isinstance(error, RayError | OSError | DistError) or "gloo" in str(error).lower():
        return Lost(f"Worker {rank}: {error}")
    return WorkerError(f"Worker {rank} failed.\n{''.join(traceback.format_exception(error))}")


RESTARTS = {Lost: 3, Unplaced: 20}
"""The most in one epoch. Trials that wait for the same room may often take it from each other."""


def train_on_cluster(
    plan: TrainingPlan, folder: Location, finished: int
) -> Generator[Epoch, None, None]:
    """The epochs after the `finished` ones. Workers wait while the caller handles each."""
    losses: Counter[type[Lost]] = Counter()
    while True:
        try:
            with closing(_published(plan, folder)) as published:
                for epoch in published:
                    if epoch.number > finished:
                        finished = epoch.number
                        losses.clear()
                        yield epoch
                        if plan.ends_with(epoch):
                            return
            return
        except Lost as loss:
            losses[kind := type(loss)] += 1
            if losses[kind] > RESTARTS[kind]:
                raise InputError(
                    f"Workers were lost {losses[kind]} times in epoch {finished + 1}. If they "
                    f"ran out of memory, lower scaling.micro_batch. The last time: {loss}"
                ) from None
            plan = replace(plan, placement=place_again(plan.placement, plan.recipe.scaling))
            log.warning(f"Starting epoch {finished + 1} again, on {plan.placement}")


def _published(plan: TrainingPlan, folder: Location) -> Generator[Epoch, None, None]:
    # Not in a thread of this process: Ray Train cannot be interrupted there, and a thread that
    # is inside Ray when Ray shuts down crashes the process.
    relay: Any = ray.remote(Relay).options(num_cpus=0, label_selector=this_node()).remote()
    try:
        outcome, pending = relay.run.remote(fit, plan, folder), relay.take.remote()
        while ray.wait([pending, outcome])[0] == [pending]:
            yield ray.get(pending)
            pending = relay.take.remote()
        if error := ray.get(outcome):
            raise error
    except GeneratorExit:
        relay.close.remote()
        ray.wait([outcome], timeout=STOP_TIMEOUT_S)
        raise
    finally:
        ray.kill(relay)  # Ray Train's actors end with their owner


class Relay:
    """An actor that runs a blocking function and hands on what it publishes, in lockstep."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[Any] = asyncio.Queue()
        self._holding = False
        self._open = True

    async def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The function's first argument is `give`, in a form that any process can call."""
        relay = ray.get_runtime_context().current_actor
        return await asyncio.to_thread(
            function, lambda value: ray.get(relay.give.remote(value)), *arguments
        )

    async def give(self, value: Any) -> bool:
        """Hand a value over, and wait for the taker. Returns whether it wants more."""
        if self._open:
            await self._queue.put(value)
            await self._queue.join()
        return self._open

    async def take(self) -> Any:
        if self._holding:
            self._queue.task_done()
        self._holding = True
        return await self._queue.get()

    async def close(self) -> None:
        """Call instead of taking the next value."""
        self._open = False
        for _ in range(1 + self._queue.qsize()):  # a restarted giver may have added one
            self._queue.task_done()


def fit(publish: Callable[[Epoch], bool], plan: TrainingPlan, folder: Location) -> Exception | None:
    """Blocks until training ends, and returns the error that ended it.

    Ray Train restarts nothing here. It would repeat any error, and wait for nodes that are gone.
    """
    tune_process()
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", str(HEALTH_CHECK_S))
    os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")  # it is a process a trial
    from ray.train.backend import Backend, BackendConfig
    from ray.train.v2.api.config import FailureConfig, RunConfig, ScalingConfig
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
    from ray.train.v2.api.exceptions import ControllerError, WorkerGroupError

    class SeeingEachOther(Backend):
        share_cuda_visible_devices = True  # NCCL passes gradients between a node's GPUs directly

    class SharedGpus(BackendConfig):
        backend_cls = SeeingEachOther

    shipped = ray.put(plan)

    def on_each_worker() -> None:
        tune_process()
        _work(ray.get(shipped), folder, publish)

    workers, placement = plan.placement.workers, plan.placement
    trainer = DataParallelTrainer(
        on_each_worker,
        backend_config=SharedGpus(),
        scaling_config=ScalingConfig(
            num_workers=workers,
            use_gpu=placement.gpus > 0,
            resources_per_worker={"CPU": placement.cpus, "GPU": placement.gpus},
            placement_strategy=placement.strategy,
        ),
        run_config=RunConfig(  # type: ignore[arg-type]
            name="ray-train",  # its own notes; the loop stores the checkpoints
            storage_path=folder.path,
            storage_filesystem=folder.filesystem,
            callbacks=[require_owner()],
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
        timed_out = found_no_room(error.controller_failure)
        return (Unplaced if timed_out else Lost)(str(error.controller_failure))
    return None


def _work(plan: TrainingPlan, folder: Location, publish: Callable[[Epoch], bool]) -> None:
    """What each worker runs. Rank 0 publishes each epoch, and all stop if the answer is False."""
    import ray.train
    import torch

    from eyescribe.training.loop import Context, train

    device = torch.device("cpu")
    if plan.placement.gpus:
        from ray.train.torch import get_device

        device = get_device()
    rank = ray.train.get_context().get_world_rank()
    context = Context(folder, device, rank, plan.placement.workers, read_with_ray_data)
    try:
        if context.workers > 1:
            _join_peers(rank, context.workers, device.type == "cuda")
        for count, epoch in enumerate(train(plan, context)):
            if count < 2:  # after a restart, the first epoch is recited before Ray Data starts
                lower_helpers(Relay.__name__)
            if not context.gather(rank == 0 and publish(epoch))[0]:
                break
    except Exception as error:
        raise diagnose(error, rank) from None


def _join_peers(rank: int, workers: int, on_gpu: bool) -> None:
    """Ray's TorchTrainer would open this rendezvous on every interface of the machine."""
    import torch.distributed as dist
    from ray.train.collective import broadcast_from_rank_zero

    address, descriptor = None, None
    if rank == 0:
        host = ray.util.get_node_ip_address()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, 0), family=family)
        address, descriptor = listener.getsockname()[:2], listener.detach()
    host, port = broadcast_from_rank_zero(address)
    store = dist.TCPStore(host, port, workers, rank == 0, PEER_TIMEOUT, master_listen_fd=descriptor)
    os.environ.setdefault("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1")  # a lost peer is an error
    backend = "nccl" if on_gpu else "gloo"
    dist.init_process_group(backend, None, PEER_TIMEOUT, workers, rank, store)
