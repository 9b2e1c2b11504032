"""A DICOM image's eye, its kind, its frames, and the check that none of them shows printed text."""

import re
from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

import numpy as np
from PIL import Image
from pydicom import Dataset

from eyescribe_data.archive.sources import tag_text
from eyescribe_data.building.frames import Rectangle, globe_in
from eyescribe_data.dicom import frame_count, frame_levels
from eyescribe_data.errors import InputError
from eyescribe_data.findings.sides import REMOVABLE_SIDE, sides_of
from eyescribe_data.images import MAX_IMAGES, MAX_PIXELS, too_many_frames
from eyescribe_data.privacy.burned_in import check_picture
from eyescribe_data.privacy.deidentify import Identity
from eyescribe_data.record import ULTRASOUND, Eye

THUMBNAIL = (32, 32)
FAINT = 0.25
"""With less than this share of a loop's best contrast, the probe was not on the eye."""

_EYES: dict[str, Eye] = {"L": "left", "R": "right"}
_SIDE_WORD = re.compile(r"\b(?:[RL][ET]|(?i:right|left))\b(?!-)")
_PRINTED_KINDS = re.compile("Ultrasound|Secondary Capture")
COLOUR, OCT = "colour photograph", "OCT"
_PHOTOGRAPHS = {
    "angiography": re.compile(r"\b(?:F?FA|ICGA?)\b|ANGIO|FLUORESCEIN|造影"),
    "autofluorescence": re.compile(r"\b(?:[FB]?AF)\b|AUTOFLUO|自发荧光"),
    "infrared": re.compile(r"\b(?:N?IR|SLO)\b|INFRA ?RED|红外"),
    "red-free photograph": re.compile(r"RED.?FREE|无赤光"),
}
"""The signs of each in a photograph's Image Type or Series Description."""


class Frame(NamedTuple):
    whole: Image.Image
    box: Rectangle | None
    """The part of an ultrasound frame that a model reads."""
    may_have_print: bool

    @property
    def crop(self) -> Image.Image:
        return (self.whole.crop(self.box) if self.box else self.whole).convert("RGB")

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


def kind_of(file: Dataset) -> str:
    """What a model must have learned to read it. All kinds of photograph share the modality OP."""
    modality, sop = tag_text(file, "Modality").upper(), getattr(file.get("SOPClassUID"), "name", "")
    if modality in ("US", "OPUS") or "Ultrasound" in sop:
        return ULTRASOUND
    if modality == "OPT" or "Ophthalmic Tomography" in sop:
        return OCT
    if file.get("ContrastBolusAgentSequence"):
        return "angiography"
    words = f"{tag_text(file, 'ImageType')} {tag_text(file, 'SeriesDescription')}"
    named = (
        kind
        for kind, signs in _PHOTOGRAPHS.items()
        if signs.search(words.upper().replace("_", " "))
    )
    is_grey = tag_text(file, "PhotometricInterpretation").startswith("MONO")
    return next(named, "grey image" if is_grey else COLOUR)


def in_order(kinds: Iterable[str]) -> list[str]:
    """The main kinds first, and those that only accompany them after."""
    return sorted(kinds, key=lambda kind: (kind not in (COLOUR, OCT, ULTRASOUND), kind))


def frames_of(file: Dataset) -> list[Frame]:
    """Every slice of a volume, and every frame of a loop in which the probe is on the eye."""
    if file.Rows * file.Columns > MAX_PIXELS:
        raise InputError(f"It has more than {MAX_PIXELS:,} pixels. Reduce it.")
    if (count := frame_count(file)) > MAX_IMAGES:
        raise too_many_frames("It")
    is_ultrasound = kind_of(file) == ULTRASOUND
    # Scanners that print the name on every frame often declare that they do not.
    printed = is_ultrasound or bool(
        _PRINTED_KINDS.search(getattr(file.get("SOPClassUID"), "name", ""))
    )
    printed |= tag_text(file, "BurnedInAnnotation").upper() == "YES"
    # Grey frames stay grey until they are read, which takes a quarter of the memory.
    images = [Image.fromarray(frame_levels(file, index, "It")) for index in range(count)]
    if is_ultrasound:
        contrast = [np.std(np.asarray(image.convert("L").resize(THUMBNAIL))) for image in images]
        images = [*compress(images, np.array(contrast) >= FAINT * max(contrast))]
    # A header stands on every frame, so three get the slow search, and the rest the quick one.
    suspect = {0, len(images) // 2, len(images) - 1} if printed else ()
    return [
        Frame(image, _box(file, image.convert("RGB")) if is_ultrasound else None, n in suspect)
        for n, image in enumerate(images)
    ]


def _box(file: Dataset, image: Image.Image) -> Rectangle | None:
    """The globe, as `dataset build` crops it, or else the scan that the scanner declares."""
    if globe := globe_in(image):
        return Rectangle(*globe)
    for region in file.get("SequenceOfUltrasoundRegions") or ():
        corners = ("MinX0", "MinY0", "MaxX1", "MaxY1")
        left, top, right, bottom = (int(region.get(f"RegionLocation{c}") or 0) for c in corners)
        right, bottom = min(right + 1, image.width), min(bottom + 1, image.height)
        if region.get("RegionSpatialFormat") == 1 and left + 1 < right and top + 1 < bottom:
            return Rectangle(left, top, right, bottom)
    return None
