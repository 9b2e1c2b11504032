"""Spoiled copies of images, from which a model learns what an ungradable one looks like."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from eyescribe_data.images import decode, encode

FAULTS = ("dark", "blurred", "covered", "overexposed")
SIDE = 512
"""Larger images are reduced first, as no encoder here sees more."""


def spoiled(content: bytes, fault: str, rng: np.random.Generator) -> bytes:
    """The image with one of `FAULTS`, so badly that nobody could rule a disease out."""
    image = decode(content).convert("RGB")
    image.thumbnail((SIDE, SIDE))
    pixels, side = np.asarray(image, float), min(image.size)
    if fault == "dark":
        pixels = pixels * rng.uniform(0.05, 0.3)
    elif fault == "overexposed":
        pixels = pixels * rng.uniform(3.5, 6)
    elif fault == "blurred":
        pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(side * rng.uniform(0.012, 0.04))))
    else:
        shade = _cover(image.size, rng)[..., None]
        pixels = pixels * (1 - shade) + shade * rng.choice([0, 0, 0, 25, 128, 255])
    return encode(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), "PNG")


def _cover(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """(row, column): 1 on about half of the image, from any side, with a hard or a soft edge."""
    angle = rng.integers(4) * np.pi / 2 if rng.random() < 0.6 else rng.uniform(0, 2 * np.pi)
    across = np.array([np.cos(angle), np.sin(angle)]) * size
    along, edge = across[::-1] * (1, -1), np.array(size) / 2 + across * rng.uniform(-0.1, 0.1)
    corners = [edge + 2 * (along * s + across * t) for s, t in ((1, 0), (-1, 0), (-1, 1), (1, 1))]
    mask = Image.new("L", size)
    ImageDraw.Draw(mask).polygon([tuple(corner) for corner in corners], fill=255)
    return (
        np.asarray(mask.filter(ImageFilter.GaussianBlur(min(size) * float(rng.choice([0, 0.03])))))
        / 255
    )
