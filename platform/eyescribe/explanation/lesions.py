"""The pointing game: whether the peak of a map is on the lesion, by a box or a mask."""

import glob
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from eyescribe_data.errors import InputError
from eyescribe_data.images import read_image
from eyescribe_data.preprocessing import Region
from eyescribe_data.record import Box

LESION_SHARE = 0.02
"""A patch is on a lesion if a mask covers this much of it. Many lesions are a few pixels wide."""
RECORD = "{id}"

Masks = Mapping[str, str]
"""For each finding, a pattern of its mask files' names."""


class Target(NamedTuple):
    """One finding of one record."""

    finding: str
    inside: np.ndarray
    """(image, row, column): the patches that are on the lesion."""
    peak: tuple[int, ...]
    named: bool = True
    """Of word attention: if the report does not name it, the peak is that of all words."""

    @classmethod
    def of(
        cls, finding: str, inside: np.ndarray, scores: np.ndarray, named: bool = True
    ) -> "Target":
        peak = tuple(map(int, np.unravel_index(scores.argmax(), scores.shape)))
        return cls(finding, inside, peak, named)

    def holds(self, peak: tuple[int, ...]) -> bool:
        return peak[0] < len(self.inside) and bool(self.inside[peak])


def in_boxes(
    boxes: Sequence[Box], sizes: Sequence[tuple[int, int]], regions: Sequence[Region], side: int
) -> np.ndarray:
    """The patches whose centre is in a box. `sizes` are the images' widths and heights."""
    centres, inside = (np.arange(side) + 0.5) / side, np.zeros((len(sizes), side, side), bool)
    for box in boxes:
        (width, height), (left, top, right, bottom) = sizes[box["image"]], regions[box["image"]]
        across = (left + centres * (right - left)) * width
        down = (top + centres * (bottom - top)) * height
        rows = (box["top"] <= down) & (down < box["bottom"])
        inside[box["image"]] |= np.outer(rows, (box["left"] <= across) & (across < box["right"]))
    return inside


def parse_masks(assignments: Sequence[str]) -> dict[str, str]:
    masks = {}
    for assignment in assignments:
        finding, _, pattern = assignment.partition("=")
        if not finding or RECORD not in pattern:
            raise InputError(
                f"--mask needs FINDING=FILES, as in --mask 'drusen=masks/{RECORD}.png'."
            )
        masks[finding.strip().lower()] = str(Path(pattern).absolute())
    return masks


def mask_files(pattern: str, record_id: str) -> list[Path]:
    """An id that is an image's file name stands for that name without its folder and suffix."""
    names = dict.fromkeys([record_id, Path(record_id).stem])
    patterns = (pattern.replace(RECORD, glob.escape(name)) for name in names)
    return sorted({Path(file) for each in patterns for file in glob.glob(each)})  # noqa: PTH207


def in_masks(masks: Sequence[bytes], regions: Sequence[Region], side: int) -> np.ndarray:
    """The patches of a record's first image that its masks together cover enough of."""
    first, *others = (Image.open(io.BytesIO(mask)).convert("RGB") for mask in masks)
    pictures = [first, *(mask.resize(first.size, Image.Resampling.NEAREST) for mask in others)]
    lesion = np.any([np.asarray(picture).any(axis=2) for picture in pictures], axis=0)
    left, top, right, bottom = regions[0]
    box = left * first.width, top * first.height, right * first.width, bottom * first.height
    shares = Image.fromarray(lesion.astype(np.float32)).resize(
        (side, side), Image.Resampling.BOX, box
    )
    inside = np.zeros((len(regions), side, side), bool)
    inside[0] = np.asarray(shares) >= LESION_SHARE
    return inside


def read_masks(masks: Masks, record_id: str) -> dict[str, list[bytes]]:
    """A record's lesion masks, by finding."""
    files = {finding: mask_files(pattern, record_id) for finding, pattern in masks.items()}
    return {finding: [*map(read_image, own)] for finding, own in files.items() if own}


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
