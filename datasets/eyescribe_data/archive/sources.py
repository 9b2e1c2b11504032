"""What a source of DICOM studies offers, and the source that is a folder of files.

A study is one examination, and an instance is one of its files: an image or a report.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol

import pydicom
from pydicom import Dataset
from pydicom.filereader import read_partial
from pydicom.tag import Tag

from eyescribe_data.batches import with_progress
from eyescribe_data.dicom import is_dicom, parse_dicom, reading_dicom
from eyescribe_data.errors import InputError, shortened
from eyescribe_data.images import SUFFIXES
from eyescribe_data.rejects import Reject

MAX_INSTANCE_MIB = 1024
"""A cine loop may be far larger than an image."""
REPORT_MODALITIES = ("SR", "DOC")
_NO_PICTURES = ("PR", "KO", "SEG", "REG", "FID", "RTSTRUCT", "RWV", "OPM", "OPV")
"""A viewer's notes, and the masks, maps and charts that software derives from an examination."""
_DERIVED_KINDS = re.compile(
    r"1\.2\.840\.10008\.5\.1\.4\.1\.1\.(?:30|66(?:\.\d+)?|77\.1\.5\.8|8[12]\.1)"
)
"""The same by SOP class: parametric maps, segmentations, volume analyses and thickness maps."""
_LISTED_TAGS = ["StudyInstanceUID", "SOPInstanceUID", "SOPClassUID", "Modality", "InstanceNumber"]
_LISTED_TAGS += ["SeriesInstanceUID"]
_LISTED_TAGS += ["SeriesNumber", "PatientID", "IssuerOfPatientID", "AccessionNumber", "StudyDate"]
_TAGS: list[int] = [*map(Tag, _LISTED_TAGS)]
_LAST = max(_TAGS)


class DicomStudy(NamedTuple):
    uid: str
    patient: str
    accession: str
    day: str
    """As DICOM writes it, 20261231. Like the two above, it may be empty."""
    time: str = ""
    instance_count: int | None = None
    issuer: str = ""
    """Who gave out the patient's id."""
    person: tuple[str, str] = ("", "")
    """The patient's name and birth date, as a search gives them."""

    @classmethod
    def of(cls, tags: Dataset) -> "DicomStudy":
        named = ("StudyInstanceUID", "PatientID", "AccessionNumber", "StudyDate", "StudyTime")
        uid, patient, accession, day, time = (tag_text(tags, name) for name in named)
        count = tag_text(tags, "NumberOfStudyRelatedInstances")
        rest = time, int(count) if count else None, tag_text(tags, "IssuerOfPatientID")
        person = tag_text(tags, "PatientName"), tag_text(tags, "PatientBirthDate")
        return cls(uid, patient, accession, day.replace(".", ""), *rest, person)


class Instance(NamedTuple):
    order: tuple[int, int]
    """The numbers of its series and of itself."""
    uid: str
    modality: str
    is_report: bool
    address: str
    """Its series in an archive, or its path in a folder."""
    stamp: str = ""
    """A file's size and time. An archive never changes an instance."""

    @classmethod
    def of(cls, tags: Dataset, address: str, stamp: str = "") -> "Instance":
        series, own = (tag_text(tags, name) for name in ("SeriesNumber", "InstanceNumber"))
        order = int(series) if series.isdecimal() else 0, int(own) if own.isdecimal() else 0
        modality = tag_text(tags, "Modality").upper()
        if modality not in _NO_PICTURES and _DERIVED_KINDS.fullmatch(tag_text(tags, "SOPClassUID")):
            modality = "SEG"
        is_pdf = tags.get("SOPClassUID") == pydicom.uid.EncapsulatedPDFStorage
        is_report = is_pdf or modality in REPORT_MODALITIES
        return cls(order, tag_text(tags, "SOPInstanceUID"), modality, is_report, address, stamp)


def tag_text(tags: Dataset, name: str) -> str:
    """Empty if it is missing."""
    value = tags.get(name)
    return "" if value is None else str(value).strip()


def with_tags(file: Dataset, tags: Mapping[str, str]) -> Dataset:
    for name, value in tags.items():
        setattr(file, name, value)
    return file


@dataclass(frozen=True)
class Selection:
    since: date | None = None
    until: date | None = None
    """Both days belong to it."""
    modality: str | None = None

    def __post_init__(self) -> None:
        if self.since and self.until and self.since > self.until:
            raise InputError(f"--since {self.since} is after --until {self.until}. Swap them.")
        if self.modality is not None and not re.fullmatch("[A-Z0-9_]{1,16}", self.modality):
            raise InputError(
                f"{shortened(self.modality)!r} is not a modality. Give one DICOM code, such as US "
                "for ultrasound or OP for fundus photographs."
            )

    def has_day(self, day: str) -> bool:
        after = not self.since or day >= f"{self.since:%Y%m%d}"
        return after and (not self.until or "" < day <= f"{self.until:%Y%m%d}")

    def wants(self, instance: Instance) -> bool:
        if instance.modality in _NO_PICTURES:
            return instance.modality == self.modality
        return instance.is_report or self.modality in (None, instance.modality)


class Source(Protocol):
    rejects: list[Reject]
    """What it found that belongs to no study."""

    def studies(self, selection: Selection) -> list[DicomStudy]: ...

    def instances(self, study: DicomStudy) -> list[Instance]:
        """A study's instances, in their order."""

    def fetch(self, study: DicomStudy, instance: Instance) -> Dataset: ...


def _files_in(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(Path.is_file, paths)
        yield from filter(Path.is_symlink, (Path(parent, name) for name in folders))


def _begins_as_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return is_dicom(file.read(132))


def holds_dicom(folder: Path) -> bool:
    """Whether DICOM files are at least half of its images. A viewer's icons may lie beside them."""
    dicom = others = 0
    for path in _files_in(folder):
        with suppress(OSError):
            if path.is_dir():
                dicom += any(
                    map(_begins_as_dicom, islice(filter(Path.is_file, path.rglob("*")), 9))
                )
            elif _begins_as_dicom(path):
                dicom += 1
            else:
                others += path.suffix.lower() in SUFFIXES
    return dicom >= max(others, 1)


class Folder:
    """A folder of DICOM files, with any names and at any depth. Their tags say what they are."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.rejects: list[Reject] = []
        self._instances: dict[str, list[Instance]] = defaultdict(list)

    def studies(self, selection: Selection) -> list[DicomStudy]:
        studies: dict[str, DicomStudy] = {}
        names = [str(path.relative_to(self.path)) for path in _files_in(self.path)]
        for number, name in enumerate(with_progress(names, f"Sorting {len(names)} files"), 1):
            try:
                if listed := self._listed(name):
                    study, instance = listed
                    self._instances[study.uid].append(instance)
                    if not instance.is_report and selection.wants(instance):
                        studies.setdefault(study.uid, study)
            except InputError as error:
                self.rejects.append(
                    Reject(f"the folder, file {number}", str(error), files=[name], hides_id=True)
                )
        return [study for study in studies.values() if selection.has_day(study.day)]

    def _listed(self, name: str) -> tuple[DicomStudy, Instance] | None:
        path = self.path / name
        if not path.resolve().is_relative_to(self.path):
            raise InputError("It is a link out of the folder. Copy what it points to here.")
        if path.is_dir():  # a link within the folder, whose files are read where they lie
            return None
        with path.open("rb") as file, reading_dicom("It"):
            status, start = os.fstat(file.fileno()), file.read(132)
            if not is_dicom(start):
                if path.suffix.lower() in SUFFIXES:
                    raise InputError("It is not DICOM, so it names no patient, study or eye.")
                return None
            if status.st_size > MAX_INSTANCE_MIB << 20:
                raise InputError(f"It is larger than {MAX_INSTANCE_MIB} MiB. Export fewer frames.")
            file.seek(4 if start.startswith(b"DICM") else 0)
            # It stops before the content, so that damage there is still known to be this study's.
            tags = read_partial(file, lambda tag, *_: tag > _LAST, force=True, specific_tags=_TAGS)
            kind = tags.file_meta.get("MediaStorageSOPClassUID")
            if kind == pydicom.uid.MediaStorageDirectoryStorage:
                return None
            # Where the next tag is missing too, the UID itself may be cut short.
            is_cut = file.tell() >= status.st_size and "SeriesInstanceUID" not in tags
            if is_cut or not (study := DicomStudy.of(tags)).uid:
                raise InputError("It is damaged, or has no Study Instance UID. Export it again.")
            return study, Instance.of(tags, name, f"{status.st_size} {status.st_mtime_ns}")

    def instances(self, study: DicomStudy) -> list[Instance]:
        return sorted(self._instances[study.uid])

    def fetch(self, study: DicomStudy, instance: Instance) -> Dataset:
        content = (self.path / instance.address).read_bytes()
        with reading_dicom("It"):
            return parse_dicom(content)
