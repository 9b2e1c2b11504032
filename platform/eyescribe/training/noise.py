"""A predictor's kinds of mistake, made on purpose, so that a generator learns to doubt keywords."""

from collections.abc import Sequence

import numpy as np

from eyescribe.bundle import KnownKeywords
from eyescribe.recipes.schema import Keywords


def corrupt(
    phrases: Sequence[str], settings: Keywords, known: KnownKeywords, rng: np.random.Generator
) -> list[str]:
    """Each phrase is dropped, swapped for one drawn by frequency, or kept."""
    kept = set()
    for phrase, draw in zip(phrases, rng.random(len(phrases)), strict=True):
        if draw < settings.swap:
            counts = np.array(known.counts)
            kept.add(known.phrases[rng.choice(len(counts), p=counts / counts.sum())])
        elif draw >= settings.swap + settings.drop:
            kept.add(phrase)
    return sorted(kept)
