"""From a record's images to the square pixels that an encoder reads.

Only black margins, and what lies outside an ultrasound frame's globe, are ever cut. Nothing is
flipped, which would swap nasal and temporal.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image

BLACK, LIT_SHARE, LIT_PIXELS = 20, 0.01, 256

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels."""
Region = tuple[float, float, float, float]
"""The same as fractions of an image's width and height."""


class Prepared(NamedTuple):
    pixels: np.ndarray
    """uint8 (image, size, size, RGB)."""
    regions: list[Region]
    """The part of each image that they show."""


def prepare(views: Iterable[tuple[Image.Image, Box | None]], size: int, trim: bool) -> Prepared:
    """Crop and resize a record's images.

    Each view is an image with the box to crop it to, if any. `trim` cuts off black margins.
    """
    pixels, regions = [], []
    for whole, box in views:
        image, (x, y) = (whole.crop(box), box[:2]) if box else (whole, (0, 0))
        left, top, right, bottom = lit = _lit_box(image) if trim else (0, 0, *image.size)
        pixels.append(np.asarray(image.resize((size, size), Image.Resampling.BILINEAR, lit)))
        w, h = whole.size
        regions.append(((x + left) / w, (y + top) / h, (x + right) / w, (y + bottom) / h))
    return Prepared(np.stack(pixels), regions)


def _lit_box(image: Image.Image) -> Box:
    """Without the outer rows and columns that are black, but for a little noise."""
    step = math.ceil(max(image.size) / LIT_PIXELS)
    # NumPy is much slower along a last axis of three channels than across their planes.
    lit = np.max([*map(np.asarray, image.reduce(step).split())], axis=0) > BLACK
    columns, rows = (np.flatnonzero(lit.mean(axis=axis) > LIT_SHARE) for axis in (0, 1))
    if len(columns) < lit.shape[1] / 4 or len(rows) < lit.shape[0] / 4:  # it is dark all over
        return 0, 0, *image.size
    right, bottom = np.minimum([(columns[-1] + 1) * step, (rows[-1] + 1) * step], image.size)
    return int(columns[0] * step), int(rows[0] * step), int(right), int(bottom)
