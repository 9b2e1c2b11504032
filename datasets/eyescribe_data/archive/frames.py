"""A DICOM image's eye, its frames, and the check that none of them shows printed text."""

import re
from typing import NamedTuple

import numpy as np
from PIL import Image
from pydicom import Dataset

from eyescribe_data.archive.sources import tag_text
from eyescribe_data.building.frames import ROUNDNESS, Rectangle, Scan
from eyescribe_data.dicom import frame_count, frame_levels
from eyescribe_data.errors import InputError
from eyescribe_data.findings.sides import REMOVABLE_SIDE, sides_of
from eyescribe_data.images import MAX_PIXELS
from eyescribe_data.privacy.burned_in import check_picture
from eyescribe_data.privacy.deidentify import Identity
from eyescribe_data.record import Eye

KEPT_FRAMES, SAMPLED_FRAMES = 3, 24
THUMBNAIL = (32, 32)
FAINT = 0.25
"""With less than this share of a loop's best contrast, the probe was not on the eye."""

_EYES: dict[str, Eye] = {"L": "left", "R": "right"}
_SIDE_WORD = re.compile(r"\b(?:[RL][ET]|(?i:right|left))\b(?!-)")
_PRINTED_KINDS = re.compile("Ultrasound|Secondary Capture")


class Frame(NamedTuple):
    whole: Image.Image
    box: Rectangle | None
    """The part of an ultrasound frame that a model reads."""
    may_have_print: bool

    @property
    def crop(self) -> Image.Image:
        return self.whole.crop(self.box) if self.box else self.whole

    def checked(self, identity: Identity) -> Image.Image:
        """The crop, if it is safe to keep in a dataset."""
        check_picture(self.crop, identity, self.may_have_print)
        return self.crop


def eye_of(file: Dataset) -> Eye:
    """Ultrasound scanners seldom fill in a laterality, but their operators label the series."""
    groups = file.get("SharedFunctionalGroupsSequence") or ()
    anatomy = [item for group in groups for item in group.get("FrameAnatomySequence") or ()]
    letters = {tag_text(file, "ImageLaterality"), tag_text(file, "Laterality")}
    letters |= {tag_text(item, "FrameLaterality") for item in anatomy}
    letters = {letter.upper() for letter in letters} - {"", "U"}
    label = tag_text(file, "SeriesDescription").replace("_", " ")
    labelled = {eye for side in REMOVABLE_SIDE.finditer(label) for eye in sides_of(side)}
    labelled |= {_EYES[word[0].upper()] for word in _SIDE_WORD.findall(label)}
    eyes = {_EYES.get(letter) for letter in letters} | (labelled if len(labelled) == 1 else set())
    if len(eyes) > 1 or None in eyes:
        raise InputError("Its tags name both eyes. Correct them in the archive.")
    if not (eye := next(iter(eyes), None)):
        raise InputError(
            "No tag says which eye it shows. Set Image Laterality, or put OD or OS in the Series "
            "Description."
        )
    return eye


def frames_of(file: Dataset) -> list[Frame]:
    if file.Rows * file.Columns > MAX_PIXELS:
        raise InputError(f"It has more than {MAX_PIXELS:,} pixels. Reduce it.")
    kind = getattr(file.get("SOPClassUID"), "name", "")
    is_ultrasound = tag_text(file, "Modality") in ("US", "OPUS") or "Ultrasound" in kind
    # Scanners that print the name on every frame often declare that they do not.
    printed = is_ultrasound or bool(_PRINTED_KINDS.search(kind))
    printed |= tag_text(file, "BurnedInAnnotation").upper() == "YES"
    images = (_frame(file, index) for index in _representative(file))
    return [Frame(i, _box(file, i) if is_ultrasound else None, printed) for i in images]


def _frame(file: Dataset, index: int) -> Image.Image:
    return Image.fromarray(frame_levels(file, index, "It")).convert("RGB")


def _representative(file: Dataset) -> list[int]:
    """From each third of a loop, the frame that is most like the others in it."""
    if (count := frame_count(file)) == 1:
        return [0]
    sampled = np.unique(np.linspace(0, count - 1, SAMPLED_FRAMES).round().astype(int))
    small = [_frame(file, int(index)).convert("L").resize(THUMBNAIL) for index in sampled]
    levels = np.array(small, np.float32).reshape(len(sampled), -1)  # (frame, pixel)
    contrast = levels.std(axis=1)
    usable = np.flatnonzero(contrast >= FAINT * contrast.max())
    chosen = []
    for part in np.array_split(usable, min(KEPT_FRAMES, len(usable))):
        distances = abs(levels[part] - np.median(levels[part], axis=0)).sum(axis=1)
        chosen.append(int(sampled[part[distances.argmin()]]))
    return chosen


def _box(file: Dataset, image: Image.Image) -> Rectangle | None:
    """The globe, as `dataset build` crops it, or else the scan that the scanner declares."""
    globe = Scan(image).globe()
    if globe and globe.roundness >= ROUNDNESS[0]:
        return globe.square
    for region in file.get("SequenceOfUltrasoundRegions") or ():
        corners = ("MinX0", "MinY0", "MaxX1", "MaxY1")
        left, top, right, bottom = (int(region.get(f"RegionLocation{c}") or 0) for c in corners)
        right, bottom = min(right + 1, image.width), min(bottom + 1, image.height)
        if region.get("RegionSpatialFormat") == 1 and left + 1 < right and top + 1 < bottom:
            return Rectangle(left, top, right, bottom)
    return None
