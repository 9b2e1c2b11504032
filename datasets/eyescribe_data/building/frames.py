"""A raw export's files by their names, and each frame screened, then cropped or read.

The globe is dark fluid in brighter tissue. So it is the circle on which brightness most steadily
rises outward. How steeply does not count, since the side walls echo weakly.
"""

import hashlib
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import fft, ndimage
from scipy.spatial import ConvexHull

from eyescribe_data.building import doppler
from eyescribe_data.errors import InputError
from eyescribe_data.fields import PaperName
from eyescribe_data.images import encode, open_image, picture_of
from eyescribe_data.ocr import INSTALL_OCR, SURE, OcrReader, printed_words
from eyescribe_data.record import ARTERIES
from eyescribe_data.text import normalise

Status = Literal["used", "held", "excluded"]

PICTURES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".dcm"}
DOCUMENTS = (".txt", ".pdf")
"""Of several kinds of one report, the first of these is read."""
_REPORT_FOLDERS = {"report", "reports", "报告"}
_DOPPLER_FOLDERS = {"doppler", "cdfi", "血流"}
_SYSTEM_FILES = {"thumbs.db", "desktop.ini"}
_EXAM_NUMBER = "[A-Za-z0-9-]+"

HEIGHT = 120
"""Of the reduced frame, in whose pixels all lengths here are."""
RADII = np.arange(14, 44, 0.75)
MARGIN = 1.07
"""The crop is this much larger than the globe, so that it takes in the wall."""
DEEPEST_WALL = 1.4
"""In radii from the centre: a staphyloma bulges out of the circle, and belongs in the crop."""
COLOUR_DISTANCE = 50

# Each pair is (surely, perhaps). A frame between the two is held for review.
COLOUR_SHARE = (0.001, 0.0001)
OFFSET = (0.6, 0.35)
ROUNDNESS = (0.55, 0.4)
PREVIEW = (320, 320)


class Verdict(NamedTuple):
    status: Status
    reason: str = ""


USED = Verdict("used")


def held(reason: str) -> Verdict:
    """Whether it is left out until a person decides."""
    return Verdict("held", reason)


def excluded(reason: str) -> Verdict:
    return Verdict("excluded", reason)


class Frame(NamedTuple):
    file: str
    """Its path, from the export's folder."""
    name: PaperName
    doppler: bool
    """Its name or folder says so. Colour can say so too."""
    artery: str | None


@dataclass
class RawExport:
    folder: Path
    frames: list[Frame] = field(default_factory=list)
    reports: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The pages of each ultrasound number."""
    unused: dict[str, str] = field(default_factory=dict)
    """Other files, each with the reason."""


def survey(folder: Path, skip: Path) -> RawExport:
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Name the one with the frames and reports.")
    export, skip = RawExport(folder.resolve()), skip.resolve()
    for path in sorted(export.folder.rglob("*")):
        relative = path.relative_to(export.folder)
        hidden = any(part.startswith(".") for part in relative.parts)
        skipped = any(export.folder / parent == skip for parent in relative.parents[:-1])
        if hidden or skipped or path.name.lower() in _SYSTEM_FILES:
            continue
        if path.is_symlink():
            export.unused[relative.as_posix()] = "It is a link. Copy what it points to here."
        elif path.is_file() and re.search("[\ud800-\udfff]", str(relative)):
            export.unused[relative.as_posix()] = "Its path is not UTF-8. Rename it."
        elif path.is_file():
            _sort(export, relative)
    if not export.frames:
        raise InputError(
            f"{folder} has no frames named NUMBER_1.jpg (left eye) or NUMBER_2.jpg (right eye). "
            "Name them by ultrasound number and eye."
        )
    for number, pages in export.reports.items():
        typed = ([page for page in pages if page.lower().endswith(s)] for s in DOCUMENTS)
        if texts := next(filter(None, typed), None):
            export.unused |= {p: f"{texts[0]} is read instead." for p in pages if p not in texts}
            export.reports[number] = texts
    return export


def _sort(export: RawExport, relative: Path) -> None:
    file, stem, suffix = relative.as_posix(), normalise(relative.stem), relative.suffix.lower()
    folders = {part.lower() for part in relative.parent.parts}
    if suffix not in (*PICTURES, *DOCUMENTS):
        export.unused[file] = "It is not a picture, a PDF or a .txt file."
        return
    surely_report = suffix in DOCUMENTS or folders & _REPORT_FOLDERS
    page = r"[_-]?(?:report|报告)_?\d?"
    plain, _, artery = stem.rpartition("_")
    if artery.lower() not in ARTERIES:
        plain, artery = stem, ""
    name = PaperName.of(plain.strip())
    if name and not surely_report:
        doppler = bool(artery or folders & _DOPPLER_FOLDERS)
        export.frames.append(Frame(file, name, doppler, artery.lower() or None))
    elif match := re.fullmatch(f"({_EXAM_NUMBER}?)(?:{page})?", stem.strip(), re.IGNORECASE):
        export.reports[match[1]].append(file)
    else:
        export.unused[file] = "Its name is not that of a frame (NUMBER_1) or a report (NUMBER)."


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
    """Its distance from the scan's axis, in radii."""


class Scan:
    """The sector of echoes, without the text and scales around it."""

    def __init__(self, frame: Image.Image) -> None:
        self.frame = frame
        self.scale = frame.height / HEIGHT
        size = (min(max(round(frame.width / self.scale), 1), 4 * HEIGHT), HEIGHT)
        self.grey = np.asarray(frame.convert("L").resize(size, Image.Resampling.BOX), np.float32)
        self.area = _largest_hull(self.grey > np.percentile(self.grey, 5) + 6)

    def colour_share(self) -> float:
        """The share of the scan that has colour. A tint that all echoes have does not count."""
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
    picture: str = ""
    crop_text: str = ""
    measurement: doppler.Measurement | None = None


def examination_folder(number: str) -> str:
    """The review's folder for all that shows one examination, so that it can be erased."""
    return f"examinations/{hashlib.sha256(number.encode()).hexdigest()[:16]}"


@dataclass(frozen=True)
class Screener:
    export: Path
    review: Path
    reader: OcrReader | None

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
        name = f"{examination_folder(frame.name.number)}/{name}"
        (self.review / name).parent.mkdir(parents=True, exist_ok=True)
        if screened.box and screened.verdict.status != "excluded":
            screened.crop = f"{name}.png"
            self._crop(screened, image, automatic=not task.box)
        if screened.box:
            ImageDraw.Draw(image).rectangle(screened.box, None, "yellow", 1 + image.height // 240)
        screened.preview = f"{name}.jpg"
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
        screened.picture = picture_of(crop)
        (self.review / str(screened.crop)).write_bytes(encode(crop))
        words = printed_words(self.reader.read(crop)) if self.reader else []
        screened.crop_text = " ".join(words)
        if words and automatic:
            reason = "There is text in the crop, which may name the patient."
            screened.verdict = held(f"{screened.verdict.reason} {reason}".strip())


def globe_in(image: Image.Image) -> Rectangle | None:
    """The square round the globe in an ultrasound frame, or None if none is found."""
    globe = Scan(image).globe()
    return globe.square if globe and globe.roundness >= ROUNDNESS[0] else None
