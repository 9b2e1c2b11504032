"""The feed under Ray Train: Ray Data shards the records, reads them and decodes them.

Its items are the records in the order of the schedule, each with the worker that it is for. A
worker's shard is a filter on that column, because Ray Data's own splitter promises no order and
drops leftover rows. A loader on the worker's node then fills the records in, a little ahead of
training. Memory is therefore the same for any size of dataset, and Ray Data starts once, not once
an epoch.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from eyescribe.cluster.placement import this_node
from eyescribe.cluster.pool import data_context
from eyescribe.data.features import CachedFeatures, Pixels
from eyescribe.settings import keep_pages, tune_process
from eyescribe.training.batches import READ_ROWS, Records, Schedule, one_ahead
from eyescribe.training.plan import TrainingPlan
from eyescribe_data.batches import batched

FEED_BLOCK_BYTES = 32 * 2**20
"""Ray Data hands on about twenty blocks a second, so smaller ones would slow the reading."""


def read_with_ray_data(plan: TrainingPlan, schedule: Schedule, epochs: range) -> Records:
    """A worker's shard of the records, as one stream over all epochs."""
    blocks: Iterable[pa.Table] = shard(plan, schedule, epochs).iter_batches(
        batch_size=None, batch_format="pyarrow"
    )
    for block in blocks:
        for row, content in zip(block["row"].to_pylist(), block["content"], strict=True):
            yield row, plan.inputs.restore(memoryview(content.as_buffer()))


def shard(plan: TrainingPlan, schedule: Schedule, epochs: range) -> Any:
    import ray.data
    from ray.data.expressions import col

    here = {"num_cpus": 0, "label_selector": this_node()}  # inside this worker's reservation
    with data_context(FEED_BLOCK_BYTES):
        records = ray.data.from_blocks([pa.table(schedule.dealt(epoch)) for epoch in epochs])
        return records.filter(expr=col("worker") == schedule.rank, **here).map_batches(
            Loader,
            fn_constructor_args=(
                ray.put(plan.inputs),
                plan.placement.threads,
                plan.at_once(READ_ROWS),
            ),
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(size=1, max_tasks_in_flight_per_actor=1),
            **here,
        )


class Loader:
    """An actor, so that it keeps its files open. It reads and decodes on several threads."""

    def __init__(self, inputs: Any, threads: int, rows_at_once: int) -> None:
        import ray

        tune_process()
        keep_pages()
        self.inputs: CachedFeatures | Pixels = ray.get(inputs)
        self.threads, self.rows_at_once = threads, rows_at_once

    def __call__(self, records: pa.Table) -> Iterator[pa.Table]:
        parts = batched(records["row"].to_pylist(), self.rows_at_once)
        for rows, arrays in one_ahead(self.inputs, parts, self.threads):
            yield pa.table({"row": rows, "content": _pack(arrays)})


def _pack(arrays: Sequence[np.ndarray]) -> pa.Array:
    """The arrays' bytes, in one copy. On a CPU, each further copy takes time from training."""
    offsets = np.cumsum([0, *(array.nbytes for array in arrays)])
    buffers = None, pa.py_buffer(offsets), pa.py_buffer(np.concatenate(arrays, axis=None))
    return pa.Array.from_buffers(pa.large_binary(), len(arrays), buffers)
