"""A worker's shard of the data, as one Ray Data stream over all epochs.

A loader on the worker's node reads the scheduled rows a little ahead of training. Memory is
therefore the same for any size of dataset, and Ray Data starts once, not once an epoch.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import ray.data

from eyescribe.cluster.placement import this_node
from eyescribe.cluster.ray_data import data_context
from eyescribe.training.job import CachedFeatures, Job, Pixels
from eyescribe.training.schedule import Schedule
from eyescribe_data.batches import batched

READ_ROWS = 64


class Loader:
    def __init__(self, inputs: CachedFeatures | Pixels, schedule: Schedule, threads: int) -> None:
        self.inputs, self.schedule, self.threads = inputs, schedule, threads

    def __call__(self, epochs: dict[str, Any]) -> Iterator[pa.Table]:
        for epoch in epochs["item"]:
            for part in batched(self.schedule.rows(int(epoch)), READ_ROWS):
                yield pa.table(
                    {"row": part, "content": _pack(self.inputs.read(part, self.threads))}
                )


def _pack(arrays: Sequence[np.ndarray]) -> pa.Array:
    """Their bytes, in one copy. On a CPU, each further copy takes time from training."""
    offsets = np.cumsum([0, *(array.nbytes for array in arrays)])
    buffers = None, pa.py_buffer(offsets), pa.py_buffer(np.concatenate(arrays, axis=None))
    return pa.Array.from_buffers(pa.large_binary(), len(arrays), buffers)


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
