"""A worker's shard of the data, as one Ray Data stream over all epochs.

A loader on the worker's node reads the scheduled rows a little ahead of training. Memory is
therefore the same for any size of dataset, and Ray Data starts once, not once an epoch.
"""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pyarrow as pa
import ray.data
from ray.data._internal.execution.execution_callback import ExecutionCallback

from eyescribe.cluster.placement import this_node
from eyescribe.training.job import CachedFeatures, Job, Pixels
from eyescribe.training.schedule import Schedule

PAUSE_S = 0.05
READ_ROWS = 64
BLOCK_BYTES = 8 * 2**20
READ_AHEAD_BYTES = 128 * 2**20


class Pause(ExecutionCallback):
    """When it is ahead of its reader, Ray Data's scheduling thread spins without sleeping.

    That takes a core and the interpreter lock from training, which then runs 3 times slower.
    """

    def on_execution_step(self, executor: Any) -> None:
        time.sleep(PAUSE_S)


def data_context() -> AbstractContextManager[Any]:
    """For the datasets made inside it: blocks in order, bounded read-ahead and no chatter."""
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    context = ray.data.DataContext.get_current().copy()
    context.custom_execution_callback_classes = [Pause]
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.target_max_block_size = BLOCK_BYTES
    context.execution_options.preserve_order = True
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
        object_store_memory=READ_AHEAD_BYTES
    )
    return ray.data.DataContext.current(context)


class Loader:
    def __init__(self, inputs: CachedFeatures | Pixels, schedule: Schedule, threads: int) -> None:
        self.inputs, self.schedule, self.threads = inputs, schedule, threads

    def __call__(self, epochs: dict[str, Any]) -> Iterator[pa.Table]:
        for epoch in epochs["item"]:
            rows = self.schedule.rows(int(epoch))
            for start in range(0, len(rows), READ_ROWS):
                part = rows[start : start + READ_ROWS]
                contents = [array.tobytes() for array in self.inputs.read(part, self.threads)]
                yield pa.table({"row": part, "content": pa.array(contents, pa.large_binary())})


class Feed:
    def __init__(self, job: Job, schedule: Schedule, epochs: range) -> None:
        self.inputs = job.inputs
        with data_context():
            shard = ray.data.from_items(list(epochs), override_num_blocks=len(epochs)).map_batches(
                Loader,
                fn_constructor_args=(job.inputs, schedule, job.placement.threads),
                batch_size=None,
                compute=ray.data.ActorPoolStrategy(size=1, max_tasks_in_flight_per_actor=1),
                num_cpus=0,  # it runs inside this worker's reservation
                label_selector=this_node(),
            )
        blocks: Iterable[pa.Table] = shard.iter_batches(batch_size=None, batch_format="pyarrow")
        self.stream = (
            record
            for block in blocks
            for record in zip(block["row"].to_pylist(), block["content"], strict=True)
        )

    def take(self, rows: Sequence[int]) -> list[np.ndarray]:
        """The next records, which must be `rows`: a slip would pair images with wrong reports."""
        records = [next(self.stream) for _ in rows]
        if [row for row, _ in records] != list(rows):
            raise RuntimeError("Ray Data delivered records out of order.")
        return [self.inputs.restore(memoryview(content.as_buffer())) for _, content in records]
