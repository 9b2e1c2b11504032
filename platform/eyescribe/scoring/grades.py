"""How well predicted grades agree with the true ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class GradeScores:
    bands: list[str]
    records: int
    kappa: float | None
    """Cohen's, with quadratic weights. None if all grades are one and the same."""
    accuracy: float
    confusion: list[list[int]]
    """A row for each true band, and a column for each predicted one."""

    @classmethod
    def of(cls, bands: Sequence[str], pairs: Sequence[tuple[int, int]]) -> "GradeScores":
        """From each record's true and predicted level."""
        confusion = np.zeros((len(bands), len(bands)), int)
        np.add.at(confusion, tuple(np.array(pairs).T), 1)
        distances = np.subtract.outer(range(len(bands)), range(len(bands))) ** 2
        by_chance = np.outer(confusion.sum(axis=1), confusion.sum(axis=0)) / len(pairs)
        expected = (distances * by_chance).sum()
        kappa = float(1 - (distances * confusion).sum() / expected) if expected else None
        accuracy = float(confusion.trace() / len(pairs))
        return cls(list(bands), len(pairs), kappa, accuracy, confusion.tolist())
