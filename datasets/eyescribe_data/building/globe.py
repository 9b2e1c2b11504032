"""Finding the scan in a scanner's frame, and the globe in the scan.

The globe is dark fluid in brighter tissue. So it is the circle on which brightness most steadily
rises outward. How steeply does not count, since the side walls echo weakly.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import fft, ndimage
from scipy.spatial import ConvexHull

HEIGHT = 120
"""Of the reduced frame, in whose pixels all lengths here are."""
RADII = np.arange(14, 44, 0.75)
MARGIN = 1.07
"""Takes in the wall."""
DEEPEST_WALL = 1.4
"""In radii from the centre: a staphyloma bulges out of the circle, and belongs in the crop."""
COLOUR_DISTANCE = 50


class Rectangle(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int


class Globe(NamedTuple):
    square: Rectangle
    """In the frame's own pixels."""
    roundness: float
    """1 where brightness rises outward all round the circle, and about 0 in mere texture."""
    offset: float
    """From the scan's axis, in radii."""


class Scan:
    """The sector of echoes, without the text and scales around it."""

    def __init__(self, frame: Image.Image) -> None:
        self.frame = frame
        self.scale = frame.height / HEIGHT
        size = (min(max(round(frame.width / self.scale), 1), 4 * HEIGHT), HEIGHT)
        self.grey = np.asarray(frame.convert("L").resize(size, Image.Resampling.BOX), np.float32)
        self.area = _largest_hull(self.grey > np.percentile(self.grey, 5) + 6)

    def colour_share(self) -> float:
        """Of the scan. A tint, which some scanners give all echoes alike, does not count."""
        size = (4 * self.area.shape[1], 4 * HEIGHT)
        inside = np.asarray(Image.fromarray(self.area).resize(size))
        pixels = np.asarray(self.frame.resize(size).convert("YCbCr"), np.float32)[inside]
        if not len(pixels):
            return 0.0
        level, chroma = pixels[:, 0], pixels[:, 1:] - 128
        lit = level > 20
        tint = np.median(chroma[lit] / level[lit, None], axis=0) if lit.any() else np.zeros(2)
        # A tint grows with brightness, and may fade again toward white.
        strength = ((chroma @ tint) / (tint @ tint + 1e-9)).clip(0, level)
        distance = np.linalg.norm(chroma - strength[:, None] * tint, axis=1)
        return float(np.mean(distance > COLOUR_DISTANCE))

    def globe(self) -> Globe | None:
        if not self.area.any():
            return None
        # Opening erases thin echoes. A detached retina would otherwise pass for the wall.
        thick = ndimage.grey_opening(self.grey * self.area, size=4)
        smooth = ndimage.gaussian_filter(np.sqrt(thick), 1.2)
        down, across = np.gradient(smooth)
        direction = (across + 1j * down) / (np.hypot(across, down) + 0.15)
        direction *= ndimage.binary_erosion(self.area, iterations=2)  # the scan's edge is no wall
        height, width = smooth.shape
        rings = _rings(height, width)
        votes = fft.ifft2(fft.fft2(direction, rings.shape[1:]) * rings).real[:, :height, :width]
        size, y, x = (int(n) for n in np.unravel_index(votes.argmax(), votes.shape))
        radius = float(RADII[size])

        columns = np.flatnonzero(self.area.any(axis=0))
        offset = abs(x - (columns[0] + columns[-1]) / 2) / radius
        depth = max(radius, self._wall_depth(x, y, radius))
        half = ((radius + depth) / 2 + (MARGIN - 1) * radius) * self.scale
        centre = (x + 0.5) * self.scale, (y + 0.5 + (depth - radius) / 2) * self.scale
        side = min(round(2 * half), *self.frame.size)
        left, top = (
            min(max(round(middle - side / 2), 0), limit - side)
            for middle, limit in zip(centre, self.frame.size, strict=True)
        )
        return Globe(Rectangle(left, top, left + side, top + side), float(votes.max()), offset)

    def _wall_depth(self, x: int, y: int, radius: float) -> float:
        """How far below the centre the vitreous ends."""
        depths = np.arange(0.9 * radius, DEEPEST_WALL * radius, 0.5)
        across = np.linspace(-0.3, 0.3, 9) * radius
        rows = y + np.sqrt(depths[:, None] ** 2 - across**2)
        places = [rows, np.broadcast_to(x + across, rows.shape)]
        profile = np.median(ndimage.map_coordinates(self.grey, places, order=1), axis=1)
        dark = np.flatnonzero(profile[: profile.argmax()] < profile.max() / 2)
        return float(depths[dark[-1]]) if len(dark) else radius


def _largest_hull(lit: np.ndarray) -> np.ndarray:
    patches, count = ndimage.label(ndimage.binary_opening(lit, np.ones((4, 4))))  # drops text
    canvas = Image.new("1", lit.shape[::-1])
    if count:
        points = np.argwhere(patches == np.bincount(patches[patches > 0]).argmax())[:, ::-1]
        corners = points[ConvexHull(points).vertices]
        ImageDraw.Draw(canvas).polygon(corners.ravel().tolist(), fill=1)
    return np.array(canvas)


@lru_cache(maxsize=2)
def _rings(height: int, width: int) -> np.ndarray:
    """(radius, row, column): the spectra with which to correlate for outward directions."""
    y, x = (fft.fftfreq(n, 1 / n) for n in (fft.next_fast_len(n + 48) for n in (height, width)))
    place = x + 1j * y[:, None]
    distance = np.abs(place)
    rings = np.exp(-np.square(distance - RADII[:, None, None]))
    rings /= rings.sum(axis=(1, 2), keepdims=True)
    return fft.fft2(rings * place / distance.clip(1)).conj().astype(np.complex64)
