"""Phantoms as a scanner and a flatbed would deliver them: full frames, and report pages."""

import io
from collections.abc import Sequence
from functools import cache
from textwrap import wrap
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from eyescribe_data.errors import InputError
from eyescribe_data.fonts import chinese_font
from eyescribe_data.phantoms.cases import Case
from eyescribe_data.phantoms.scans import SIZE, render

FRAME = (640, 480)
PAGE = (1000, 760)
LINE_CHARACTERS = 38


class Shot(NamedTuple):
    image: Image.Image
    globe: tuple[float, ...]
    """Its true left, top, right and bottom."""


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    if not (file := chinese_font()):
        raise InputError("There is no Chinese font. Install one, such as WenQuanYi Micro Hei.")
    return ImageFont.truetype(file, size)


def frame(case: Case, banner: str, rng: np.random.Generator, shift: float = 0) -> Shot:
    """Globes are about 160 to 260 pixels wide, as in paper 2. `banner` names the patient."""
    scan = render(case, rng, shift)
    side = int(rng.integers(300, 431))
    left, top = int(rng.integers(150, 611 - side)), int(rng.integers(40, 476 - side))
    gain = rng.uniform(0.75, 1.25)
    echoes = scan.image.resize((side, side), Image.Resampling.BICUBIC)
    image = Image.new("RGB", FRAME)
    image.paste(echoes.point(lambda level: min(255, round(level * gain))), (left, top))

    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, FRAME[0], 24), fill=(20, 40, 110))
    draw.text((8, 4), banner, fill="white", font=_font(15))
    draw.text((8, 34), "B  10 MHz\nG  62%\nD  40 mm", fill=(230, 200, 60), font=_font(13))
    for step in range(160):
        draw.line((624, 60 + step, 632, 60 + step), fill=(255 - step * 3 // 2,) * 3)
    for y in range(top, top + side, side // 8):
        draw.line((614, y, 618, y), fill="white")
    corner = (left, top, left, top)
    return Shot(image, tuple(o + e * side / SIZE for o, e in zip(corner, scan.globe, strict=True)))


def colour_flow(shot: Shot, rng: np.random.Generator) -> Image.Image:
    """Vessels behind the globe, in a box."""
    left, _, right, bottom = shot.globe
    middle, draw = (left + right) / 2, ImageDraw.Draw(shot.image)
    draw.rectangle((middle - 50, bottom - 20, middle + 50, bottom + 60), outline=(200, 200, 200))
    for colour in [(220, 30, 20), (30, 70, 230)] * int(rng.integers(1, 3)):
        x, y = middle + rng.uniform(-35, 35), bottom + rng.uniform(0, 35)
        draw.ellipse((x, y, x + rng.uniform(6, 12), y + rng.uniform(10, 22)), fill=colour)
    return shot.image


def doppler(shot: Shot, case: Case, artery: str, rng: np.random.Generator) -> Image.Image:
    """With the measurements on its left, and a spectrum below them."""
    image = colour_flow(shot, rng)
    psv, edv, ri = (case.blood_flow[f"{artery}_{index}"] for index in ("psv", "edv", "ri"))
    lines = [artery.upper(), f"{rng.choice(['SVp', 'PSV'])} {psv} cm/s", f"EDV {edv} cm/s"]
    draw, size = ImageDraw.Draw(image), int(rng.integers(11, 16))
    colour = [(255, 255, 255), (120, 230, 120), (230, 200, 60)][rng.integers(3)]
    draw.text((8, 150), "\n".join([*lines, f"RI {ri:.2f}"]), colour, _font(size), spacing=7)
    for x in range(8, 140):
        draw.line((x, 440, x, 428 - 45 * np.exp(-((x % 44) / 12))), fill=(170, 170, 170))
    return image


def page(lines: Sequence[str], rng: np.random.Generator) -> Image.Image:
    """Slightly askew, blurred and grainy."""
    image = Image.new("L", PAGE, 245)
    # Lines of the form, which have gaps between their fields, are not wrapped.
    rows = [
        row for line in lines for row in ([line] if "  " in line else wrap(line, LINE_CHARACTERS))
    ]
    ImageDraw.Draw(image).text((60, 40), "\n".join(rows), 20, _font(22), spacing=14)
    image = image.rotate(rng.uniform(-1, 1), Image.Resampling.BICUBIC, fillcolor=245)
    levels = np.asarray(image.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 0.8))))
    return Image.fromarray((levels + rng.normal(0, 6, levels.shape)).clip(0, 255).astype(np.uint8))


def as_jpeg(image: Image.Image, rng: np.random.Generator) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(rng.integers(70, 93)))
    return file.getvalue()
