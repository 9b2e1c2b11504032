"""How well predicted grades agree with the true ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from eyescribe.scoring.bootstrap import Bootstrap, Interval, Tally, binomial_interval, ratio

Levels = tuple[int, int] | None
"""A record's true and predicted level, if it has both."""


@dataclass(frozen=True)
class GradeScores:
    bands: list[str]
    records: int
    kappa: float | None
    """Cohen's, with quadratic weights. None if all grades are one and the same."""
    kappa_interval: Interval | None
    accuracy: float | None
    accuracy_interval: Interval | None
    confusion: list[list[int]]
    """A row for each true band, and a column for each predicted one."""

    @classmethod
    def of(
        cls, bands: Sequence[str], levels: Sequence[Levels], bootstrap: Bootstrap
    ) -> "GradeScores":
        tally = grade_tally(len(bands), levels)
        confusion = tally.counts.sum(axis=0).reshape(len(bands), -1)
        kappa, accuracy = bootstrap.estimate(tally).values()
        return cls(
            bands=list(bands),
            records=int(confusion.sum()),
            kappa=kappa.value,
            kappa_interval=kappa.interval,
            accuracy=accuracy.value,
            accuracy_interval=accuracy.interval,
            confusion=confusion.tolist(),
        )


def grade_tally(bands: int, levels: Sequence[Levels], prefix: str = "") -> Tally:
    """A grade's tally, whose counts are the cells of the confusion matrix."""
    counts = np.zeros((len(levels), bands, bands), int)
    for confusion, pair in zip(counts, levels, strict=True):
        if pair:
            confusion[pair] = 1

    def exact(sums: np.ndarray) -> dict[str, Interval | None]:
        return {f"{prefix}accuracy": binomial_interval(sums[:: bands + 1].sum(), sums.sum())}

    return Tally(counts.reshape(len(levels), -1), partial(_agreement, bands, prefix), exact)


def _agreement(bands: int, prefix: str, sums: np.ndarray) -> dict[str, np.ndarray]:
    confusion, records = sums.reshape(bands, bands, -1), sums.sum(axis=0)
    distances = np.subtract.outer(range(bands), range(bands)) ** 2
    observed = np.einsum("tp,tpr->r", distances, confusion) * records
    by_chance = np.einsum("tp,tr,pr->r", distances, confusion.sum(axis=1), confusion.sum(axis=0))
    return {
        f"{prefix}kappa": 1 - ratio(observed, by_chance),
        f"{prefix}accuracy": ratio(confusion.trace(), records),
    }
