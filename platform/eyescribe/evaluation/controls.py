"""Reports that need no generator. A model is worth only what it scores above them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from eyescribe.scoring.overlap import Tokenize
from eyescribe_data.store import Dataset

ORDERS = range(1, 5)
QUERY_BLOCK = 512


def best_constant(dataset: Dataset, split: Tokenize) -> str:
    training, validation = ([e.report for e in dataset.reported(s)] for s in ("train", "val"))
    return constant_report(training, validation, split)


def constant_report(training: Sequence[str], validation: Sequence[str], split: Tokenize) -> str:
    """The training report with the best corpus BLEU-4 when given for every validation record."""
    # Clipped matches add up over references, so one count of them serves every candidate.
    references = [split(report) for report in validation]
    holders = Counter(gram for tokens in references for n in ORDERS for gram in _grams(tokens, n))
    mean_length = sum(map(len, references)) / len(references)

    def log_bleu4(report: str) -> float:
        tokens = split(report)
        log_precisions = [
            math.log(sum(holders[gram] for gram in _grams(tokens, n)) + 1e-15)
            - math.log(len(references) * max(len(tokens) - n + 1, 0) + 1e-9)
            for n in ORDERS
        ]
        return sum(log_precisions) / 4 + min(0, 1 - mean_length / max(len(tokens), 1))

    return max(sorted(set(training)), key=log_bleu4)


def _grams(tokens: list[str], n: int) -> Iterator[tuple[tuple[str, ...], int]]:
    """Each n-gram with the number of its occurrence, so that a second use needs a second match."""
    counts = Counter(zip(*(tokens[start:] for start in range(n)), strict=False))
    return ((gram, use) for gram, count in counts.items() for use in range(count))


def nearest_neighbours(queries: np.ndarray, candidates: np.ndarray) -> list[int]:
    """For each row of (query, channel), the row of (candidate, channel) at the least angle."""
    unit = candidates / np.linalg.norm(candidates, axis=1, keepdims=True).clip(min=1e-12)
    blocks = (queries[n : n + QUERY_BLOCK] for n in range(0, len(queries), QUERY_BLOCK))
    return [int(best) for block in blocks for best in (block @ unit.T).argmax(axis=1)]


def derangement(count: int) -> list[int]:
    """A fixed shuffle that leaves nothing in its place, if there are two or more."""
    order = np.random.default_rng(0).permutation(count)
    return np.roll(order, 1)[order.argsort()].tolist()
