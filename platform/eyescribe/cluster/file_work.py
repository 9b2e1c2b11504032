"""Work on this machine's files, spread over its cores by Ray Data."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

import psutil

from eyescribe.cluster.connection import connect
from eyescribe.cluster.placement import this_node
from eyescribe.settings import Settings
from eyescribe_data.batches import Item, Result, in_this_process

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
            from eyescribe.cluster.actor_pool import on_actors

            # Other nodes may not see the files. This one may be a head that offers no CPUs, or be
            # full of training, so none is asked for.
            yield from on_actors(
                work, batches, task, workers, label_selector=this_node(), num_cpus=0
            )
