"""The pointing game: does attention peak inside the lesion?"""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from eyescribe.scoring.overlap import Tokenize
from eyescribe_data.record import Box


class Target(NamedTuple):
    """One finding of one record. Each array is (image, row, column)."""

    finding: str
    inside: np.ndarray
    """The patches whose centre is in one of its boxes."""
    peak: tuple[int, ...]
    named: bool
    """If the report does not name it, the peak is that of all words together."""

    def holds(self, peak: tuple[int, ...]) -> bool:
        return peak[0] < len(self.inside) and bool(self.inside[peak])


def target_of(
    boxes: Sequence[Box], sizes: Sequence[tuple[int, int]], maps: np.ndarray, words: Sequence[int]
) -> Target:
    """`sizes` are the images' widths and heights, and `maps` is (word, image, row, column)."""
    mean = (maps[list(words)] if words else maps).mean(axis=0)
    centres = (np.arange(mean.shape[-1]) + 0.5) / mean.shape[-1]
    inside = np.zeros(mean.shape, bool)
    for box in boxes:
        across, down = (centres * length for length in sizes[box["image"]])
        rows = (box["top"] <= down) & (down < box["bottom"])
        inside[box["image"]] |= np.outer(rows, (box["left"] <= across) & (across < box["right"]))
    peak = tuple(map(int, np.unravel_index(mean.argmax(), mean.shape)))
    return Target(boxes[0]["finding"], inside, peak, bool(words))


def naming(tokens: Sequence[str], wordings: Iterable[str], split: Tokenize) -> list[int]:
    """The places of the tokens that spell a wording, however a segmenter has cut it."""
    text, starts = "".join(tokens), [0, *accumulate(map(len, tokens))][:-1]
    spellings = {"".join(split(wording)) for wording in wordings}
    spans = [(s, s + len(word)) for s in starts for word in spellings if text.startswith(word, s)]
    return [n for n, start in enumerate(starts) if any(a <= start < b for a, b in spans)]


def outcomes(targets: Sequence[Target]) -> np.ndarray:
    """(target, 3): a hit, its chance for a random patch, and for another record's peak.

    Lesions favour some places, so a fixed gaze can beat the first chance, but not the second.
    """
    rows = []
    for target in targets:
        others = [t.peak for t in targets if t is not target and t.finding == target.finding]
        borrowed = np.mean([target.holds(peak) for peak in others]) if others else np.nan
        rows.append([target.holds(target.peak), target.inside.mean(), borrowed])
    return np.array(rows, float)
