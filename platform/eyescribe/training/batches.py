"""Which records each worker handles at each step, and how they reach it.

Every worker derives the same global batches from the seed, the epoch and the records, and takes
its part of each.
"""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import numpy as np

from eyescribe.data.features import CachedFeatures, Pixels
from eyescribe.training.plan import TrainingPlan
from eyescribe_data.batches import batched

READ_ROWS = 192
"""Eight rounds of requests to an S3 store. Each read ends by waiting for its slowest request."""

Records = Iterator[tuple[int, np.ndarray]]
"""Dataset rows, each with its features or pixels, in the order of a schedule."""


@dataclass(frozen=True)
class Step:
    records: list[int]
    """This worker's records, as indices into the plan's training examples."""
    idle: bool
    """The batch has too few records to go round. This worker repeats one, at no weight."""
    global_terms: int
    """The number of terms in the whole batch's loss, over all workers."""


class Schedule:
    def __init__(self, plan: TrainingPlan, rank: int, workers: int) -> None:
        self.rank, self.workers = rank, workers
        self.seed, self.batch_size = plan.recipe.train.seed, plan.batch_size
        self.passes = plan.passes
        self.training_rows = np.array([example.row for example in plan.training])
        self.terms = np.array([example.terms for example in plan.training])
        # Whole batches are dealt out, so that even rounding is the same for any worker count.
        rows, size = (
            [entry.row for entry in plan.validation],
            plan.at_once(plan.recipe.decoding.batch_size),
        )
        self._validation = batched(rows, size)
        self.validation = self._validation[rank::workers]

    def _batches(self, epoch: int) -> list[np.ndarray]:
        # Not grouped by length: reports of one length tend to be of one diagnosis, and a model
        # fed such batches learns to ignore its images.
        rng, count = np.random.default_rng([self.seed, epoch]), len(self.terms)
        cuts = range(self.batch_size, count, self.batch_size)
        return [b for _ in range(self.passes) for b in np.split(rng.permutation(count), cuts)]

    def steps(self, epoch: int) -> list[Step]:
        return [
            Step(
                records=batch[self.rank :: self.workers].tolist() or batch[:1].tolist(),
                idle=self.rank >= len(batch),
                global_terms=int(self.terms[batch].sum()),
            )
            for batch in self._batches(epoch)
        ]

    def dealt(self, epoch: int) -> dict[str, np.ndarray]:
        """Each `row` of an epoch with its `worker`, in order: training, then validation."""
        rows, workers = [], []
        for batch in self._batches(epoch):
            for_idle = batch[:1].repeat(max(0, self.workers - len(batch)))
            rows.append(self.training_rows[np.concatenate([batch, for_idle])])
            workers.append(np.arange(len(rows[-1])) % self.workers)
        for number, validated in enumerate(self._validation):
            rows.append(np.array(validated))
            workers.append(np.full(len(validated), number % self.workers))
        return {
            "row": np.concatenate(rows, dtype=np.int32),
            "worker": np.concatenate(workers, dtype=np.int16),
        }

    def rows(self, epoch: int) -> list[int]:
        """The rows that this worker reads in an epoch."""
        dealt = self.dealt(epoch)
        return dealt["row"][dealt["worker"] == self.rank].tolist()


def read_ahead(plan: TrainingPlan, schedule: Schedule, epochs: range) -> Records:
    """A worker's records, read in its own process."""
    parts = (
        part for epoch in epochs for part in batched(schedule.rows(epoch), plan.at_once(READ_ROWS))
    )
    for rows, arrays in one_ahead(plan.inputs, parts, plan.placement.threads):
        yield from zip(rows, arrays, strict=True)


def one_ahead(
    inputs: CachedFeatures | Pixels, parts: Iterable[list[int]], threads: int
) -> Iterator[tuple[list[int], list[np.ndarray]]]:
    """Each part's rows with their arrays. A thread reads the next part while this one is used."""
    with ThreadPoolExecutor(1) as reader:
        reads = ((rows, reader.submit(inputs.read, rows, threads)) for rows in parts)
        current = next(reads, None)
        while current:
            (rows, arrays), current = current, next(reads, None)
            yield rows, arrays.result()


def take(records: Records, rows: Sequence[int]) -> list[np.ndarray]:
    """The next records, which must be `rows`: a slip would pair images with wrong reports."""
    taken = list(islice(records, len(rows)))
    if [row for row, _ in taken] != list(rows):
        raise RuntimeError("Records were delivered out of order.")
    return [array for _, array in taken]
