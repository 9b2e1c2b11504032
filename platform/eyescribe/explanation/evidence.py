"""Where in its images a model found each finding. The gateway reads this without torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from eyescribe_data.preprocessing import Region
from eyescribe_data.statements.meaning import meaning_of

CELLS = 32
"""A side of a map."""
DIGITS = 3
MANY_IMAGES, FAINT, MOST_MAPS = 32, 0.05, 6
"""Of a volume with more slices, only the likeliest findings get maps, and faint slices none."""
UNEXPLAINED = "unexplained region"
"""In place of a finding: where an image is unlike any healthy one."""


@dataclass(frozen=True)
class Peak:
    image: int
    """From 0."""
    x: float
    """The centre of the strongest patch, as a fraction of the original image's width."""
    y: float


@dataclass(frozen=True)
class Evidence:
    finding: str
    probability: float
    peak: Peak
    map: list[list[list[float]]]
    """(image, row, column), over each original image: the odds there, as a share of the peak's."""
    topic: str | None = None
    """If set, `finding` is the text of a statement of this topic."""
    is_normal: bool = False
    """It says that all is well, so its peak marks no lesion."""


def evidence_of(
    findings: Sequence[str],
    probabilities: np.ndarray,
    scores: np.ndarray,
    regions: Sequence[Region],
    topics: Sequence[str] = (),
) -> list[Evidence]:
    """The likeliest first. `scores` is (finding, image, row, column), over each image's region."""
    side, every = scores.shape[-1], []
    least = (
        np.sort(probabilities)[-MOST_MAPS:].min(initial=0.5) if len(regions) > MANY_IMAGES else 0
    )
    for finding, probability, own, topic in zip_longest(findings, probabilities, scores, topics):
        if probability < least:
            continue
        image, row, column = map(int, np.unravel_index(own.argmax(), own.shape))
        left, top, right, bottom = regions[image]
        x = left + (right - left) * (column + 0.5) / side
        y = top + (bottom - top) * (row + 0.5) / side
        odds = np.exp(own.astype(float) - own.max()).round(DIGITS)
        maps = [
            [[0.0]]
            if len(own) > MANY_IMAGES and grid.max() < FAINT
            else _over_image(grid, region).tolist()
            for grid, region in zip(odds, regions, strict=True)
        ]
        peak = Peak(image, round(x, 4), round(y, 4))
        every.append(
            Evidence(
                finding,
                round(float(probability), 4),
                peak,
                maps,
                topic,
                meaning_of(finding).is_normal,
            )
        )
    return sorted(every, key=lambda evidence: -evidence.probability)


def _over_image(grid: np.ndarray, region: Region) -> np.ndarray:
    """Each cell gets the patch under its centre, and 0 in a margin that was trimmed."""
    centres, side = (np.arange(CELLS) + 0.5) / CELLS, len(grid)
    left, top, right, bottom = region
    rows, columns = (
        np.floor((centres - start) / (end - start) * side).astype(int).clip(-1, side)
        for start, end in ((top, bottom), (left, right))
    )
    return np.pad(grid, 1)[np.ix_(rows + 1, columns + 1)]
