"""Any work on batches of items, in order, on a pool of Ray Data actors."""

import pickle
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa
import ray.data

from eyescribe.cluster.ray_data import data_context
from eyescribe_data.batches import Item, Result, with_progress


def on_actors(
    work: Callable[[Item], Result],
    batches: Sequence[Sequence[Item]],
    task: str,
    workers: int,
    **resources: Any,
) -> Generator[Result, None, None]:
    """`work` is sent once to each actor, and may keep state there."""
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
        self.work: Callable[[Any], Any] = ray.get(work)

    def __call__(self, batches: pa.Table) -> pa.Table:
        items = (item for batch in batches["item"].to_pylist() for item in pickle.loads(batch))
        results = [pickle.dumps(self.work(item)) for item in items]
        return pa.table({"result": pa.array(results, pa.large_binary())})
