"""Work on batches of items, in order: in this process, or on a pool of Ray Data actors."""

import logging
import pickle
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from eyescribe.cluster.connect import connect
from eyescribe.cluster.placement import CROWDED_SHARES, DRIVER_CPUS, LOADER_CPUS, place, this_node
from eyescribe.cluster.ray_internals import pausing_callback
from eyescribe.recipes.schema import Scaling
from eyescribe.settings import Settings, tune_process
from eyescribe_data.batches import Item, Result, in_this_process, usable_cpus, with_progress
from eyescribe_data.errors import InputError

FEW_BATCHES = 16
"""These take less time than Ray and its workers need to start."""
MAX_FILE_WORKERS = 16
MAX_MODEL_WORKERS = 64
BLOCK_BYTES = 8 * 2**20
READ_AHEAD_BYTES = 128 * 2**20


@dataclass(frozen=True)
class FileWork:
    """A `Runner` for this machine's files. It connects to Ray only if there is enough to do."""

    settings: Settings
    workers: int | None = None

    def __call__(
        self, work: Callable[[Item], Result], batches: Sequence[Sequence[Item]], task: str
    ) -> Generator[Result, None, None]:
        wanted = self.workers or (1 if len(batches) <= FEW_BATCHES else usable_cpus())
        if wanted == 1 or not batches:
            yield from in_this_process(work, batches, task)
            return
        workers = min(wanted, self.workers or MAX_FILE_WORKERS, len(batches))
        with connect(self.settings):
            # Other nodes may not see the files. This one may be a head that offers no CPUs, or be
            # full of training, so none is asked for.
            yield from on_actors(
                work, batches, task, workers, label_selector=this_node(), num_cpus=0
            )


@dataclass(frozen=True)
class ModelWork:
    """A `Runner` for stored records, on any node. It too needs Ray only for enough work."""

    settings: Settings
    workers: int | None = None
    """By default one for each free GPU, or else CPU."""

    def __call__(
        self, work: Callable[[Item], Result], batches: Sequence[Sequence[Item]], task: str
    ) -> Generator[Result, None, None]:
        if self.workers == 1 or len(batches) <= (1 if self.workers else FEW_BATCHES):
            yield from in_this_process(work, batches, task)
            return
        # A number that was asked for may share CPUs.
        share = CROWDED_SHARES[-1] if self.workers else 1
        scaling = Scaling(cpus_per_worker=share - LOADER_CPUS - DRIVER_CPUS)
        with connect(self.settings):
            from eyescribe.cluster.doctor import require_ready

            try:
                placement = place(scaling, min(self.workers or MAX_MODEL_WORKERS, len(batches)))
            except InputError:
                raise InputError(
                    "The cluster has no free worker. Stop other jobs, or work in this process "
                    "with --workers 1."
                ) from None
            require_ready(self.settings, gpus=placement.gpus > 0, tracking=False)
            resources = {"num_cpus": placement.cpus, "num_gpus": placement.gpus}
            yield from on_actors(work, batches, task, placement.concurrent, **resources)


def on_actors(
    work: Callable[[Item], Result],
    batches: Sequence[Sequence[Item]],
    task: str,
    workers: int,
    **resources: Any,
) -> Generator[Result, None, None]:
    """Run `work` on every item with Ray Data, and yield the results in order.

    `work` is sent once to each actor, and may keep state there.
    """
    import ray.data

    items = [pickle.dumps(batch) for batch in batches]
    # It warns that actors will not be restarted.
    with data_context(), warnings.catch_warnings(action="ignore"):
        done = ray.data.from_items(items, override_num_blocks=len(items)).map_batches(
            _Worker,
            fn_constructor_args=(ray.put(work),),  # a model is too large to go with the plan
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(size=workers, max_tasks_in_flight_per_actor=2),
            max_restarts=0,
            **resources,
        )
    # Closed before Ray shuts down, or Ray Data's thread would start it again and hang.
    with closing(_results(done)) as results:
        total = sum(map(len, batches))
        yield from with_progress(results, f"{task} with {workers} Ray Data worker(s)", total)


def _results(done: Any) -> Generator[Any, None, None]:
    with closing(iter(done.iter_batches(batch_size=None, batch_format="pyarrow"))) as blocks:
        for block in blocks:
            yield from (pickle.loads(row.as_buffer()) for row in block["result"])


class _Worker:
    def __init__(self, work: Any) -> None:
        import ray

        tune_process()
        self.work: Callable[[Any], Any] = ray.get(work)

    def __call__(self, batches: pa.Table) -> pa.Table:
        items = (item for batch in batches["item"].to_pylist() for item in pickle.loads(batch))
        results = [pickle.dumps(self.work(item)) for item in items]
        return pa.table({"result": pa.array(results, pa.large_binary())})


def data_context(block_bytes: int = BLOCK_BYTES) -> AbstractContextManager[Any]:
    """Ray Data's settings for this block: ordered blocks, bounded read-ahead and no chatter."""
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.ERROR)
    context = ray.data.DataContext.get_current().copy()
    context.custom_execution_callback_classes = [pausing_callback()]
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.target_max_block_size = block_bytes
    context.execution_options.preserve_order = True
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
        object_store_memory=READ_AHEAD_BYTES
    )
    return ray.data.DataContext.current(context)
