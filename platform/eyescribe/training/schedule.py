"""Which records each worker handles at each step.

Ray Data's own splitter promises no order and drops leftover rows. So every worker derives the
same global batches from the seed, the epoch and the records, and takes its part of each.
"""

from dataclasses import dataclass

import numpy as np

from eyescribe.training.job import Job
from eyescribe_data.batches import batched


@dataclass(frozen=True)
class Step:
    records: list[int]
    """This worker's, as indices into the job's training examples."""
    idle: bool
    """The batch has too few records to go round. This worker repeats one, at no weight."""
    global_terms: int
    """Of the loss in the whole batch, over all workers."""


class Schedule:
    def __init__(self, job: Job, rank: int, workers: int) -> None:
        self.rank, self.workers = rank, workers
        self.train = job.recipe.train
        self.training_rows = [example.row for example in job.training]
        self.terms = np.array([example.terms for example in job.training])
        # Whole batches are dealt out, so that even rounding is the same for any worker count.
        rows, size = [entry.row for entry in job.validation], job.recipe.decoding.batch_size
        self.validation = batched(rows, size)[rank::workers]

    def steps(self, epoch: int) -> list[Step]:
        # Not grouped by length: reports of one length tend to be of one diagnosis, and a model
        # fed such batches learns to ignore its images.
        order = np.random.default_rng([self.train.seed, epoch]).permutation(len(self.terms))
        batches = np.split(order, range(self.train.batch_size, len(order), self.train.batch_size))
        return [
            Step(
                records=batch[self.rank :: self.workers].tolist() or batch[:1].tolist(),
                idle=self.rank >= len(batch),
                global_terms=int(self.terms[batch].sum()),
            )
            for batch in batches
        ]

    def rows(self, epoch: int) -> list[int]:
        """The dataset rows that this worker needs, in order: training, then validation."""
        training = [self.training_rows[n] for step in self.steps(epoch) for n in step.records]
        return training + [row for batch in self.validation for row in batch]
