"""A model's work on stored records, spread over the cluster by Ray Data."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

from eyescribe.cluster.connection import connect
from eyescribe.cluster.placement import place
from eyescribe.cluster.sizing import CROWDED_SHARES, DRIVER_CPUS, LOADER_CPUS
from eyescribe.evaluation.reading import Reader
from eyescribe.predictor import Model
from eyescribe.recipes.schema import Scaling
from eyescribe.settings import Settings
from eyescribe_data.batches import Item, Result, in_this_process
from eyescribe_data.errors import InputError
from eyescribe_data.store import Dataset

FEW_BATCHES = 16
"""These take less time than Ray's workers need to start and load torch."""
MAX_WORKERS = 64


@dataclass(frozen=True)
class ModelWork:
    """A `Runner`. It connects to Ray only once there is enough to do."""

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
            from eyescribe.cluster.actor_pool import on_actors
            from eyescribe.cluster.readiness import require_ready

            try:
                placement = place(scaling, min(self.workers or MAX_WORKERS, len(batches)))
            except InputError:
                raise InputError(
                    "The cluster has no free worker. Stop other jobs, or work in this process "
                    "with --workers 1."
                ) from None
            require_ready(self.settings, gpus=placement.gpus > 0, tracking=False)
            resources = {"num_cpus": placement.cpus, "num_gpus": placement.gpus}
            yield from on_actors(work, batches, task, placement.concurrent, **resources)


def spread_reader(
    model: Model, dataset: Dataset, settings: Settings, workers: int | None
) -> Reader:
    return Reader(model, dataset, settings.storage, ModelWork(settings, workers))
