"""Text that is burned into a picture: a cheap search of every image, and OCR of what it finds."""

import math
import re
from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from rapidfuzz import fuzz, process

from eyescribe_data.errors import InputError
from eyescribe_data.ocr import INSTALL_OCR, has_ocr, printed_words, read_line, read_lines
from eyescribe_data.privacy import words
from eyescribe_data.privacy.deidentify import Identity
from eyescribe_data.text import HAN

SEARCH_PIXELS = 1400
"""A larger image is reduced to about this for the search."""
CONTRASTS = (50, 110)
"""The step in brightness at a letter's edge. Only the second stands out from speckle."""
LOWEST, STROKES = 7, 8
"""A line of text is this many pixels high, and a row through it crosses this many edges."""
MOST_LINES = 24
Box = tuple[int, int, int, int]

SKIP = "Crop printed names away. If you have looked at each image, pass --skip-name-check."
PRINTED = "There is text in the picture, which may name the patient."
_EYE_MARK = re.compile("O[DS]")
_PERSONAL = re.compile(
    r"(?i:\b(?:name|patient|dob|born|mrn|pid|id)\b *[:#]|姓名|患者)|[男女] ?\d|\d ?岁"
    r"|[A-Za-z]\^[A-Za-z]"
    r"|(?<![\d.])\d{6,}(?![\d.:])|\b19\d\d[-/.年]\d\d?|\d\d?[-/.]19\d\d\b"
)
_LONG_NAMES = tuple(name for name in words.COMMON_NAMES if len(name) > 3)
_TWO_WORDS = re.compile(r"(?=\b([A-Z][A-Za-z]{2,}),? ([A-Z][A-Za-z]{2,})\b)")


def check_picture(image: Image.Image, identity: Identity, is_suspect: bool = False) -> None:
    """Refuses a picture that may name someone. A suspect one is read whole, and may have no text.

    It is suspect if it declares burned-in text, or is of a kind that often has a patient's header.
    """
    if not is_suspect:
        check_text(text_in(image), identity)
    elif not has_ocr():
        raise _unchecked()
    elif not all(map(_EYE_MARK.fullmatch, printed_words(read_lines(image)))):
        raise InputError(PRINTED, "printed")


def text_in(image: Image.Image) -> list[str]:
    """The lines that are printed in it."""
    if (boxes := lines_in(image)) and not has_ocr():
        raise _unchecked()
    return printed_words(read_line(image.crop(box)) for box in boxes)


def check_text(lines: Sequence[str], identity: Identity) -> None:
    """Refuses printed lines that may name someone. Sides, scales and settings may stay."""
    for line in lines:
        named = identity.shows_in(line.title()) or bool(_PERSONAL.search(line))
        named |= any(all(map(_is_unknown, pair)) for pair in _TWO_WORDS.findall(line))
        if named or any(map(_may_be_a_name, re.findall(rf"[A-Za-z]+|{HAN.pattern}+", line))):
            raise InputError(PRINTED, "printed")


def _may_be_a_name(word: str) -> bool:
    if HAN.match(word):
        return words.is_chinese_name(word.rstrip("男女"))
    if words.is_common_name(word):
        return len(word) > 3
    if word.lower().startswith(_LONG_NAMES) or word.lower().endswith(_LONG_NAMES):
        return _is_unknown(word)  # OCR reads the ^ between a DICOM name's parts as a letter
    # A short label that OCR has garbled is unknown too, and labels are in capitals.
    return len(word) > (8 if word.isupper() else 6) and _is_unknown(word)


def _is_unknown(word: str) -> bool:
    """Whether it is unlike any ordinary word, even one that OCR has garbled or run together."""
    word = word.lower()
    if words.is_never_a_name(word) or any(known in word for known in words.ON_SCREEN):
        return False
    return not process.extractOne(word, words.ON_SCREEN, scorer=fuzz.ratio, score_cutoff=75)


def _unchecked() -> InputError:
    return InputError(f"It may show a name, and could not be checked. {INSTALL_OCR}", "printed")


def lines_in(image: Image.Image) -> list[Box]:
    """The boxes that look like lines of text: low, wide bands of sharp upright edges."""
    step = math.ceil(max(image.size) / SEARCH_PIXELS)
    pixels = np.asarray(image.reduce(step), np.int16)
    # Each step spans two pixels, as a letter's edge is soft.
    steps = reduce(np.maximum, np.moveaxis(np.abs(pixels[:, 2:] - pixels[:, :-2]), -1, 0))
    lines: list[Box] = []
    bands = (box for contrast in CONTRASTS for box in _bands(steps > contrast))
    for left, top, right, bottom in sorted(bands, key=lambda box: (box[0] - box[2], box)):
        x, y = (left + right) / 2, (top + bottom) / 2
        if not any(x0 < x < x1 and y0 < y < y1 for x0, y0, x1, y1 in lines):
            # The search may have found only a part of the line.
            reach, margin = 8 * (bottom - top), (bottom - top) // 4 + 1
            right = min(right + reach, pixels.shape[1])
            lines.append((max(left - reach, 0), max(top - margin, 0), right, bottom + margin))
    return [(x0 * step, y0 * step, x1 * step, y1 * step) for x0, y0, x1, y1 in lines[:MOST_LINES]]


def _bands(edges: np.ndarray) -> list[Box]:
    from scipy import ndimage  # slow to import, and `--help` does not need it

    starts = edges[:, 1:] & ~edges[:, :-1]
    if (starts.sum(axis=1) >= STROKES).sum() < LOWEST / 2:
        return []
    gap = min(max(9, edges.shape[1] // 40), 21)  # between two letters
    upright = edges[2:] & edges[1:-1] & edges[:-2]
    joined, _ = ndimage.label(ndimage.maximum_filter(upright, size=(3, gap)))
    boxes = []
    for rows, columns in ndimage.find_objects(joined):
        height, width = rows.stop - rows.start, columns.stop - columns.start - gap
        if LOWEST <= height <= width / 1.7:
            crossed = starts[rows.start + 1 : rows.stop + 1, columns].sum(axis=1)
            is_dense = np.median(crossed) >= max(STROKES, width / height)
            if is_dense and _has_stems(edges[rows.start : rows.stop + 2, columns]):
                boxes.append((columns.start, rows.start, columns.stop, rows.stop + 2))
    return boxes


def _has_stems(band: np.ndarray) -> bool:
    """Whether edges run down much of a band, as those of letters do and those of speckle do not."""
    height, width = band.shape
    runs = sliding_window_view(band, max(4, int(0.4 * height)), axis=0)
    tall = np.asarray(runs.all(axis=-1).any(axis=0))  # by column
    return bool((tall[1:] & ~tall[:-1]).sum() >= max(4, 1.2 * width / height))
