"""The search of the retrieval control: each record's most similar training record."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

CANDIDATE_BLOCK = 8192
MOST_EXACT = 4096
"""For more queries than this, comparing every pair would take time that grows with their square."""
PROBES, ROUNDS = 24, 2


def nearest_neighbours(queries: np.ndarray, candidates: Iterable[np.ndarray]) -> list[int]:
    """For each row of (query, channel), the number of the first candidate at the least angle.

    Only a block of the candidates is held at a time. With many queries, a candidate is compared
    only with those that are near its cell, so a few get a nearly nearest one instead.
    """
    nearest, cosines = np.zeros(len(queries), int), np.full(len(queries), -np.inf)
    cells = _Cells(_unit(queries)) if len(queries) > MOST_EXACT else None
    remaining, first = iter(candidates), 0
    while len(block := np.array([*islice(remaining, CANDIDATE_BLOCK)])):
        block, everyone = _unit(block), np.arange(len(queries))
        # The first candidate meets every query, so that none is left without an answer.
        start = [(everyone, np.zeros(1, int))] * (not first)
        for asking, offered in (
            [*start, *cells.pairs(block)] if cells else [(everyone, np.arange(len(block)))]
        ):
            found = queries[asking] @ block[offered].T
            best = found.max(axis=1)
            is_better = best > cosines[asking]
            nearest[asking[is_better]] = first + offered[found.argmax(axis=1)[is_better]]
            cosines[asking[is_better]] = best[is_better]
        first += len(block)
    return nearest.tolist()


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)


class _Cells:
    """Clusters of the queries, by k-means. Each query is listed in several of the nearest."""

    def __init__(self, queries: np.ndarray) -> None:
        count = min(len(queries), math.isqrt(PROBES * len(queries)))
        self.mean = queries.mean(axis=0)
        centred = queries - self.mean
        self.centres = _unit(np.random.default_rng(0).permutation(centred)[:count])
        for _ in range(ROUNDS):
            np.add.at(sums := self.centres.copy(), (centred @ self.centres.T).argmax(1), centred)
            self.centres = _unit(sums)
        near = (-centred @ self.centres.T).argsort(axis=1)[:, :PROBES]
        self.members = [np.flatnonzero((near == cell).any(axis=1)) for cell in range(count)]

    def pairs(self, candidates: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each cell, the numbers of its queries and of the candidates that fall in it."""
        cells = ((candidates - self.mean) @ self.centres.T).argmax(axis=1)
        for cell in np.unique(cells):
            if len(self.members[cell]):
                yield self.members[cell], np.flatnonzero(cells == cell)
