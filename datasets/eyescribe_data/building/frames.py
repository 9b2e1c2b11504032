"""Screening one frame, and cropping it or reading its Doppler values."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw

from eyescribe_data.building import doppler
from eyescribe_data.building.globe import Rectangle, Scan
from eyescribe_data.building.ocr import INSTALL_OCR, SURE, Reader
from eyescribe_data.building.raw_export import Frame
from eyescribe_data.building.verdict import USED, Verdict, excluded, held
from eyescribe_data.errors import InputError
from eyescribe_data.images import encode, open_image, pixel_digest

# Each pair is (surely, perhaps). A frame between the two is held for review.
COLOUR_SHARE = (0.001, 0.0001)
OFFSET = (0.6, 0.35)
ROUNDNESS = (0.55, 0.4)
PREVIEW = (320, 320)


class Task(NamedTuple):
    frame: Frame
    box: Rectangle | None
    """A person's, which settles every doubt about the frame."""
    excluded: str | None
    """Why it is not needed, if that is known already."""


@dataclass
class Screened:
    frame: Frame
    verdict: Verdict
    preview: str | None = None
    crop: str | None = None
    """Both are files in the review folder."""
    box: Rectangle | None = None
    crop_digest: bytes = b""
    crop_text: str = ""
    measurement: doppler.Measurement | None = None


@dataclass(frozen=True)
class Screener:
    export: Path
    review: Path
    reader: Reader | None

    def __call__(self, task: Task) -> Screened:
        frame = task.frame
        try:
            image = open_image(self.export / frame.file)[1]
        except InputError as error:
            return Screened(frame, excluded(str(error)))
        screened = Screened(frame, excluded(task.excluded) if task.excluded else USED)
        if task.box and not task.excluded:
            screened.box = task.box
            if task.box.right > image.width or task.box.bottom > image.height:
                screened.box = None
                screened.verdict = held(f"Its box leaves the {image.width}×{image.height} frame.")
        elif not task.excluded:
            self._screen(screened, image)

        name = hashlib.sha256(frame.file.encode()).hexdigest()[:16]
        if screened.box and screened.verdict.status != "excluded":
            screened.crop = f"pictures/{name}.png"
            self._crop(screened, image, automatic=not task.box)
        if screened.box:
            ImageDraw.Draw(image).rectangle(screened.box, None, "yellow", 1 + image.height // 240)
        screened.preview = f"pictures/{name}.jpg"
        if not screened.measurement:  # its numbers must stay legible
            image.thumbnail(PREVIEW)
        (self.review / screened.preview).write_bytes(encode(image, "JPEG"))
        return screened

    def _screen(self, screened: Screened, image: Image.Image) -> None:
        scan = Scan(image)
        colour = scan.colour_share()
        if screened.frame.doppler or colour > COLOUR_SHARE[0]:
            kind = "a colour overlay" if colour > COLOUR_SHARE[0] else "a Doppler frame's name"
            screened.verdict = excluded(f"It has {kind}.")
            screened.measurement = self._measure(screened.frame, image)
            return
        globe = scan.globe()
        screened.box = globe.square if globe else None
        if colour > COLOUR_SHARE[1]:
            screened.verdict = held("It has a trace of colour.")
        elif globe and globe.offset > OFFSET[0] and globe.roundness > ROUNDNESS[1]:
            screened.verdict = excluded("The globe is off-centre.")
        elif not globe or globe.roundness < ROUNDNESS[0]:
            screened.verdict = held("No whole globe was found.")
        elif globe.offset > OFFSET[1]:
            screened.verdict = held("The globe may be too far off-centre.")
        if screened.verdict != USED and self.reader:  # a Doppler frame may have little colour
            screened.measurement = self._measure(screened.frame, image)
            if screened.measurement and screened.measurement.values:
                screened.verdict, screened.box = excluded("It is a Doppler frame."), None

    def _measure(self, frame: Frame, image: Image.Image) -> doppler.Measurement | None:
        if not self.reader:
            return doppler.Measurement(frame.artery, doubt=f"It was not read. {INSTALL_OCR}")
        lines = self.reader.read(image)
        measurement = doppler.on_frame("\n".join(line.text for line in lines), frame.artery)
        if measurement and any(n.confidence < SURE and doppler.has_values(n.text) for n in lines):
            measurement.doubt = measurement.doubt or "Its print is unclear."
        return measurement

    def _crop(self, screened: Screened, image: Image.Image, automatic: bool) -> None:
        crop = image.crop(screened.box)
        screened.crop_digest = pixel_digest(crop)
        (self.review / str(screened.crop)).write_bytes(encode(crop))
        lines = self.reader.read(crop) if self.reader else []
        # Speckle is sometimes read as a character or two, but not with confidence.
        words = [n.text for n in lines if n.confidence > 0.7 and re.search(r"\w\w", n.text)]
        screened.crop_text = " ".join(words)
        if words and automatic:
            reason = "There is text in the crop, which may name the patient."
            screened.verdict = held(f"{screened.verdict.reason} {reason}".strip())
