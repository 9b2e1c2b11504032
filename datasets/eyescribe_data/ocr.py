"""Printed text, read by RapidOCR. Its models come with its package, so it needs no network."""

import os
import re
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from eyescribe_data.documents import Document, parse_json
from eyescribe_data.images import pixel_digest
from eyescribe_data.storage import Location

INSTALL_OCR = "Install EyeScribe's `ocr` extra: pip install '.[ocr]' in its checkout."
SURE = 0.9
"""The least confidence at which a line is used without review."""

_threads = threading.local()
"""Each has its own engine, which keeps the size of the picture that it is reading."""


class TextLine(NamedTuple):
    text: str
    width: float
    """To its right end, in characters' heights. Only a full line can have been wrapped."""
    confidence: float = 1.0


class _Reading(Document):
    lines: list[TextLine]


def has_ocr() -> bool:
    return bool(find_spec("rapidocr") and find_spec("onnxruntime"))


@dataclass(frozen=True)
class OcrReader:
    """Reads print in pictures. It keeps what it has read, so that a second build is quick."""

    cache: Path

    def read(self, image: Image.Image) -> list[TextLine]:
        file = Location.of(self.cache / f"{pixel_digest(image).hex()}.json")
        if not file.exists():
            file.write(_Reading(lines=read_lines(image)).model_dump_json().encode())
        return parse_json(_Reading, file.read(), str(file)).lines


def printed_words(lines: Iterable[TextLine]) -> list[str]:
    """Speckle is sometimes read as a character or two, but not with confidence."""
    return [line.text for line in lines if line.confidence > 0.7 and re.search(r"\w\w", line.text)]


def _new_engine() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reports to its maker by default
    from rapidocr import RapidOCR

    return RapidOCR(
        params={
            "Global.log_level": "critical",
            "Global.text_score": 0.0,  # a doubtful line is held for review, not dropped
            "Global.use_cls": False,  # it turns short lines over, and 6 into 9
            "Det.limit_side_len": 320,
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,  # there is a worker a core
        }
    )


def _engine() -> Any:
    if not hasattr(_threads, "engine"):
        _threads.engine = _new_engine()
    return _threads.engine


def read_line(image: Image.Image) -> TextLine:
    """The text of a picture that is one line already. That is far quicker than a search."""
    found = _engine()(image, use_det=False)
    text, confidence = (found.txts[0], found.scores[0]) if found.txts else ("", 0)
    return TextLine(text, image.width / image.height, confidence)


def read_lines(image: Image.Image) -> list[TextLine]:
    if max(image.size) > 30 * min(image.size):  # the engine would shrink it to nothing, and fail
        return []
    found = _engine()(image, use_det=True)
    if not getattr(found, "txts", None):
        return []
    corners = np.asarray(found.boxes)  # (piece, corner, x and y), clockwise from the top left
    along = (corners[:, 1] - corners[:, 0]).sum(axis=0)
    centres = corners.mean(axis=1)
    levels = centres[:, 1] - centres[:, 0] * along[1] / along[0]  # a page is scanned askew
    height = float(np.median(corners[:, 3, 1] - corners[:, 0, 1]))
    rows: list[list[int]] = []
    for piece in np.argsort(levels):
        if not rows or levels[piece] - levels[rows[-1][0]] > height / 2:
            rows.append([])
        rows[-1].append(int(piece))
    return [
        TextLine(
            "  ".join(found.txts[piece] for piece in sorted(row, key=lambda n: centres[n, 0])),
            float(corners[row, :, 0].max()) / height,
            min(float(found.scores[piece]) for piece in row),
        )
        for row in rows
    ]
