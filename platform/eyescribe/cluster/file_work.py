"""Work on this machine's files, spread over its cores by Ray Data."""

import pickle
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import psutil
import pyarrow as pa

from eyescribe.cluster.connection import connect
from eyescribe.cluster.placement import this_node
from eyescribe.settings import Settings
from eyescribe_data.batches import Item, Result, in_this_process
from eyescribe_data.progress import with_progress

FEW_BATCHES = 16
"""These are not worth the quarter of a minute that Ray takes to start."""
MAX_WORKERS = 16


@dataclass(frozen=True)
class FileWork:
    """A `Runner`. It connects to Ray only once there is enough to do."""

    settings: Settings
    workers: int | None = None

    def __call__(
        self, work: Callable[[Item], Result], batches: Sequence[Sequence[Item]], task: str
    ) -> Generator[Result, None, None]:
        wanted = self.workers or (1 if len(batches) <= FEW_BATCHES else psutil.cpu_count() or 1)
        if wanted == 1 or not batches:
            yield from in_this_process(work, batches, task)
            return
        workers = min(wanted, self.workers or MAX_WORKERS, len(batches))
        with connect(self.settings):
            import ray.data

            from eyescribe.cluster.ray_data import data_context

            items = [pickle.dumps(batch) for batch in batches]
            # It warns that actors will not be restarted.
            with data_context(), warnings.catch_warnings(action="ignore"):
                done = ray.data.from_items(items, override_num_blocks=len(items)).map_batches(
                    _Worker,
                    fn_constructor_args=(work,),
                    batch_size=None,
                    batch_format="pyarrow",
                    compute=ray.data.ActorPoolStrategy(
                        size=workers, max_tasks_in_flight_per_actor=2
                    ),
                    # Other nodes may not see the files. This one may be a head that offers no
                    # CPUs, or be full of training, so none is asked for.
                    label_selector=this_node(),
                    num_cpus=0,
                    max_restarts=0,
                )
            # Closed before Ray shuts down, or Ray Data's thread would start it again and hang.
            with closing(_results(done)) as results:
                total = sum(map(len, batches))
                yield from with_progress(results, f"{task} with {workers} Ray Data workers", total)


def _results(done: Any) -> Generator[Any, None, None]:
    with closing(iter(done.iter_batches(batch_size=None, batch_format="pyarrow"))) as blocks:
        for block in blocks:
            yield from (pickle.loads(row.as_buffer()) for row in block["result"])


class _Worker:
    def __init__(self, work: Callable[[Any], Any]) -> None:
        self.work = work

    def __call__(self, batches: pa.Table) -> pa.Table:
        items = (item for batch in batches["item"].to_pylist() for item in pickle.loads(batch))
        results = [pickle.dumps(self.work(item)) for item in items]
        return pa.table({"result": pa.array(results, pa.large_binary())})
