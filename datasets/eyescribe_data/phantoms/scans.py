"""A synthetic case as an axial B-scan.

The anatomy is a map of echo strength, which is then multiplied by speckle, blurred as a beam
would blur it, and cut to a sector. Lengths are fractions of the image's side.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from eyescribe_data.phantoms.cases import Finding, Phantom
from eyescribe_data.record import Box

SIZE = 224
_Y, _X = np.mgrid[:SIZE, :SIZE].astype(np.float32) / SIZE
_FREQUENCIES = np.fft.fftfreq(SIZE)[:, None], np.fft.rfftfreq(SIZE)


class Rendered(NamedTuple):
    image: Image.Image
    boxes: list[Box]
    globe: tuple[int, int, int, int]
    """Left, top, right and bottom."""


def render(case: Phantom, rng: np.random.Generator, shift: float = 0) -> Rendered:
    """Draw a phantom's B-scan. `shift` moves the globe to the right of the sector's axis."""
    globe = _Globe(case, rng, shift)
    echo = globe.anatomy()
    boxes = []
    for finding in case.findings:
        if finding is Finding.STAPHYLOMA:  # a shape of the wall, not an echo of its own
            boxes.append(_box(finding, globe.inside & (globe.bulge > 0.02) & (globe.round > 1)))
        elif finding is not Finding.LOW_FLOW:
            lesion = globe.lesion(finding) * globe.inside
            echo = np.maximum(echo, lesion)
            boxes.append(_box(finding, lesion > 0.3 * lesion.max()))

    speckle = np.hypot(_noise(rng, 0.55, 1.3), _noise(rng, 0.55, 1.3)) / 1.25
    signal = _blur(echo, 0.5, 1.1).clip(0) * (0.3 + 0.7 * speckle) * rng.uniform(0.85, 1.1)
    fan = np.abs(np.arctan2(_X - 0.5, _Y + 0.42))
    reach = np.hypot(_X - 0.5, _Y + 0.42)
    sector = (fan < 0.5) & (reach > 0.47) & (reach < 1.4)
    image = Image.fromarray((255 * (signal * sector).clip(0, 1) ** 0.8).astype(np.uint8))

    # The side is marked as scanners mark it, by a label and the probe's marker.
    right = case.eye == "right"
    draw = ImageDraw.Draw(image)
    draw.text((4 if right else SIZE - 28, 3), "OD" if right else "OS", fill=255, font_size=16)
    draw.circle((14 if right else SIZE - 14, 31), 5, fill=255)
    draw.text((3, SIZE - 12), "SYNTHETIC", fill=255, font_size=9)
    return Rendered(image, boxes, _bounds(globe.inside))


class _Globe:
    def __init__(self, case: Phantom, rng: np.random.Generator, shift: float) -> None:
        self.rng = rng
        radius = rng.uniform(0.265, 0.295)
        # (x, y) in globe radii from its centre; y grows away from the probe.
        self.x = (_X - (rng.uniform(0.47, 0.53) + shift)) / radius
        self.y = (_Y - 0.11 - radius) / radius
        self.nasal = 1 if case.eye == "right" else -1
        self.round = np.hypot(self.x, self.y)
        self.angle = np.arctan2(self.x, self.y)  # 0 at the posterior pole
        depth = rng.uniform(0.24, 0.34) * (Finding.STAPHYLOMA in case.findings)
        off_axis = np.abs(self.angle + 0.12 * self.nasal) / rng.uniform(0.5, 0.6)
        self.bulge = depth * _bell(off_axis**1.6, 1)
        self.r = self.round / (1 + self.bulge)  # 1 on the wall
        self.inside = self.r < 1
        self.disc_x = self.nasal * rng.uniform(0.18, 0.3)
        self.vitreous = self.inside & (self.y > -0.45)

    def anatomy(self) -> np.ndarray:
        x, y = self.x, self.y
        # Behind the fluid the fat is bright, and it narrows toward the orbit's apex.
        fat = 0.62 * _bell(x, 1.05) * _bell(y - 1.05, 0.75) * (1 + 0.25 * _noise(self.rng, 3, 5))
        lids = 0.4 * _bell(y + 1.15, 0.25) * (1 + 0.3 * _noise(self.rng, 1, 9))
        nerve = _bell(x - self.disc_x * y, 0.1 + 0.05 * y.clip(0)) * (y > 0)
        tissue = (0.09 + fat + lids) * (1 - 0.92 * nerve)
        # A surface echoes most where it faces the beam.
        wall = _bell(self.r - 1.04, 0.05) * (0.25 + 0.8 * np.cos(self.angle / 2) ** 4)
        lens = 0.55 * _bell(np.hypot(x, y + 1.05) - 0.48, 0.022) * _bell(x, 0.2) * (y > -1)
        iris = 0.45 * _bell(y + 0.8, 0.03) * (np.abs(x) > 0.17)
        return np.where(self.inside, 0.008 + lens + iris, np.maximum(tissue, wall))

    def lesion(self, finding: Finding) -> np.ndarray:
        rng, x, y = self.rng, self.x, self.y
        match finding:
            case Finding.MILD_OPACITY:
                return 0.45 * self._dots(int(rng.integers(6, 11)), 0.028)
            case Finding.OPACITY:
                return 0.6 * self._dots(int(rng.integers(35, 55)), 0.042)
            case Finding.HAEMORRHAGE:
                spread = np.hypot(x - rng.uniform(-0.2, 0.2), y - rng.uniform(0.15, 0.4))
                cloud = _bell(spread, rng.uniform(0.6, 0.8)) * (1 + 0.3 * _noise(rng, 4, 5))
                return 0.3 * cloud.clip(0) * ((y + 0.55) * 4).clip(0, 1)
            case Finding.PVD:
                wave = 0.055 * np.sin(x * rng.uniform(6, 9) + rng.uniform(0, 6))
                line = rng.uniform(0.4, 0.62) - 0.45 * x**2 + wave
                return 0.62 * _bell(y - line, 0.022) * self.vitreous
            case Finding.DETACHMENT:
                away = np.abs(x - self.disc_x)
                disc_y = y[self.inside & (away < 0.03)].max()
                line = disc_y - rng.uniform(1.0, 1.3) * away**0.6 + 0.02 * np.sin(9 * x)
                steepness = np.hypot(1, np.gradient(line, axis=1) / (x[0, 1] - x[0, 0]))
                return _bell((y - line) / steepness, 0.04)
            case Finding.MASS:
                at = -self.nasal * rng.uniform(0.5, 0.9)
                distance = np.hypot(x - np.sin(at), y - np.cos(at)) / rng.uniform(0.42, 0.55)
                return 0.42 * (distance < 1) + 0.35 * _bell(distance - 1, 0.06)
        raise ValueError(f"{finding} has no echo")

    def _dots(self, count: int, size: float) -> np.ndarray:
        dots = np.zeros_like(self.x)
        places = np.flatnonzero(self.vitreous & (self.r < 0.82))
        for place in self.rng.choice(places, count):
            width = size * self.rng.uniform(0.6, 1.2)
            down = _bell(self.y[:, :1] - self.y.flat[place], width)
            across = _bell(self.x[:1] - self.x.flat[place], 1.5 * width)
            dots = np.maximum(dots, down * across)
        return dots


def _bell(distance: np.ndarray, width: float | np.ndarray) -> np.ndarray:
    return np.exp(-np.square(distance / width).clip(max=30))  # clipped: denormals are slow


def _blur(field: np.ndarray, axial: float, lateral: float) -> np.ndarray:
    """Gaussian, with standard deviations in pixels."""
    down, across = _FREQUENCIES
    response = np.exp(-2 * np.pi**2 * ((down * axial) ** 2 + (across * lateral) ** 2))
    return np.fft.irfft2(np.fft.rfft2(field) * response)


def _noise(rng: np.random.Generator, axial: float, lateral: float) -> np.ndarray:
    field = _blur(rng.standard_normal((SIZE, SIZE)), axial, lateral)
    return field / field.std()


def _bounds(mask: np.ndarray) -> tuple[int, int, int, int]:
    rows, columns = np.nonzero(mask)
    return int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1


def _box(finding: Finding, mask: np.ndarray) -> Box:
    left, top, right, bottom = _bounds(mask)
    return Box(image=0, finding=finding.value, left=left, top=top, right=right, bottom=bottom)
