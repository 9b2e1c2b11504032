"""Which labels are most likely wrong, and which unlabelled images are most worth labelling."""

import math
from typing import NamedTuple

import numpy as np

from eyescribe.evaluation.batch import Reading
from eyescribe.evaluation.outcomes import Outcome

LEAST = 1e-4


class Doubt(NamedTuple):
    """How strongly a model that never saw a record disagrees with its labels."""

    surprise: float
    """In nats, of its least likely label and of the likeliest one that it lacks together."""
    reason: str

    @classmethod
    def of(cls, outcome: Outcome) -> "Doubt":
        known = outcome.labels["model"].probabilities or {}
        chances = {name: p for name, p in known.items() if name not in outcome.unknown}
        given = {name: p for name, p in chances.items() if name in (outcome.true or ())}
        lacking = {name: p for name, p in chances.items() if name not in given}
        surprise, reasons = 0.0, []
        if given:
            name = min(given, key=given.__getitem__)
            surprise -= math.log(max(given[name], LEAST))
            reasons += [f"has {name}, at a probability of {given[name]:.0%}"] * (given[name] < 0.5)
        if lacking:
            name = max(lacking, key=lacking.__getitem__)
            surprise -= math.log(max(1 - lacking[name], LEAST))
            reasons += [f"lacks {name}, at {lacking[name]:.0%}"] * (lacking[name] > 0.2)
        return cls(surprise, "; ".join(reasons))


def worth_labelling(reading: Reading, most: int) -> list[int]:
    """The numbers of the records that the model is least sure of, and that differ from each other.

    Uncertainty alone would choose one puzzling kind of image over and over.
    """
    chances = reading.probabilities.clip(LEAST, 1 - LEAST)
    entropy = -(chances * np.log(chances) + (1 - chances) * np.log(1 - chances)).sum(axis=1)
    centred = reading.means - reading.means.mean(axis=0)
    units = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-9)
    chosen: list[int] = []
    nearest = np.ones(len(units))
    for _ in range(min(most, len(units))):
        worth = entropy * nearest
        worth[chosen] = -1
        chosen.append(int(worth.argmax()))
        nearest = np.minimum(nearest, (1 - units @ units[chosen[-1]]).clip(0))
    return chosen
