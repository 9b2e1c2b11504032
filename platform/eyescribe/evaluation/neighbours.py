"""The search of the retrieval control: each record's most similar training record."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

CANDIDATE_BLOCK, CELLS_BLOCK = 8192, 32768
"""The candidates held at once. With cells, each block costs a copy of every cell's queries."""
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
    remaining, first, everyone = iter(candidates), 0, np.arange(len(queries))
    size = CELLS_BLOCK if cells else CANDIDATE_BLOCK
    row: np.dtype = np.dtype((queries.dtype, queries.shape[1:]))
    while len(block := np.fromiter(islice(remaining, size), row)):
        block /= _lengths(block)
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
    return rows / _lengths(rows)


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("rc,rc->r", rows, rows))[:, None].clip(min=1e-12)


class _Cells:
    """Clusters of the queries, by k-means. Each query is listed in several of the nearest."""

    def __init__(self, queries: np.ndarray) -> None:
        count = min(len(queries), math.isqrt(PROBES * len(queries)))
        self.mean = queries.mean(axis=0)
        centred = queries - self.mean
        self.centres = _unit(np.random.default_rng(0).permutation(centred)[:count])
        for _ in range(ROUNDS):
            own = (centred @ self.centres.T).argmax(axis=1)
            sums = [centred[own == cell].sum(axis=0) for cell in range(count)]
            self.centres = _unit(self.centres + sums)
        closeness = centred @ self.centres.T
        near = closeness >= np.sort(closeness, axis=1)[:, -min(PROBES, count), None]
        self.members = [*map(np.flatnonzero, near.T)]

    def pairs(self, candidates: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each cell, the numbers of its queries and of the candidates that fall in it."""
        cells = (candidates @ self.centres.T - self.centres @ self.mean).argmax(axis=1)
        for cell in np.unique(cells):
            if len(self.members[cell]):
                yield self.members[cell], np.flatnonzero(cells == cell)
