"""What a dataset's imports have read of each study, so that none is fetched or checked twice.

datasets/<name>/fetched/<study>/study.json      each instance's eye, pictures and report, or reason
datasets/<name>/fetched/<study>/<picture>.png   its frames, checked for print

All of it is de-identified already. A study is written whole, so an import can stop anywhere.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from zlib import crc32

from pydantic import Field
from pydicom import Dataset

from eyescribe_data import migrations
from eyescribe_data.archive.dicomweb import ArchiveError
from eyescribe_data.archive.frames import eye_of, frames_of, kind_of
from eyescribe_data.archive.reports import DicomReport, report_in
from eyescribe_data.archive.sources import DicomStudy, Instance, Source, tag_text
from eyescribe_data.archive.table import ReportTable
from eyescribe_data.dicom import has_pixels, reading_dicom
from eyescribe_data.documents import Document, Section, parse_json
from eyescribe_data.errors import InputError
from eyescribe_data.images import encode, picture_of
from eyescribe_data.importers.rows import Row
from eyescribe_data.ocr import INSTALL_OCR
from eyescribe_data.privacy.deidentify import Identity
from eyescribe_data.privacy.keys import Key
from eyescribe_data.privacy.patients import OWN, Patient, is_placeholder
from eyescribe_data.privacy.withdrawal import Traces
from eyescribe_data.record import Eye
from eyescribe_data.storage import Location
from eyescribe_data.store import FETCHED

_STUDY = "study.json"


class Reading(Section):
    """What was read from one instance, or from one row of a table."""

    patient: str = ""
    """The pseudonym of the id in its tags."""
    person: tuple[str, str] = ("", "")
    """Those of the name and the birth date, by which two people with one id are told apart."""
    eye: Eye | None = None
    kind: str = ""
    pictures: dict[str, int] = Field(default_factory=dict)
    """The size of each one's file."""
    checksum: int = 0
    """Of those files."""
    report: DicomReport | None = None
    held: str | None = None
    """Why it is rejected."""
    is_final: bool = True
    """Otherwise the next import tries it again."""


class FetchedStudy(Document):
    format_version: int = 3
    source: str = OWN
    readings: dict[str, Reading] = Field(default_factory=dict)
    """By `instance_key` or `row_key`."""
    checksum: int = 0
    """Of the readings."""

    @property
    def patients(self) -> set[Patient]:
        return {Patient.of(r.patient, self.source) for r in self.readings.values() if r.patient}

    def sealed(self) -> "FetchedStudy":
        content = self.model_dump_json(include={"readings"}).encode()
        return self.model_copy(update={"checksum": crc32(content)})


def study_id(key: Key, study_uid: str) -> str:
    return key.pseudonym("study", study_uid)


def patient_of(key: Key, number: str, study_uid: str, source: str) -> Patient:
    """A study's patient. A study without a patient id counts as a patient of its own."""
    return Patient.of(study_id(key, study_uid) if is_placeholder(number) else number, source)


class Fetched:
    def __init__(self, home: Location) -> None:
        self._folder = home / FETCHED

    def study(self, name: str) -> FetchedStudy:
        file = self._folder / name / _STUDY
        with suppress(FileNotFoundError, InputError):  # a damaged one is fetched again
            return parse_json(FetchedStudy, file.read(), str(file))
        return FetchedStudy()

    def write(self, name: str, study: FetchedStudy) -> None:
        (self._folder / name / _STUDY).write(study.sealed().model_dump_json().encode())

    def usable(self, name: str) -> dict[str, Reading]:
        """A study's stored readings that are intact and final, and so need not be made again."""
        study = self.study(name)
        if not (migrations.is_read_as_today(study.format_version) and study == study.sealed()):
            return {}
        return {k: r for k, r in study.readings.items() if r.is_final and self._is_whole(name, r)}

    def _is_whole(self, name: str, reading: Reading) -> bool:
        with suppress(FileNotFoundError):
            contents = (self.picture(name, picture).read() for picture in reading.pictures)
            return crc32(b"".join(contents)) == reading.checksum
        return False

    def picture(self, name: str, picture: str) -> Location:
        return self._folder / name / f"{picture}.png"

    def patients(self) -> set[Patient]:
        return {patient for _, study in self._every() for patient in study.patients}

    def forget(self, name: str) -> None:
        (self._folder / name).delete_folder()

    def of(self, traces: Traces) -> tuple[list[str], list[str]]:
        """These patients' studies by name, and those that killed imports left with no owner."""
        theirs, unknown = [], []
        for name, study in self._every():
            pictures = {p for reading in study.readings.values() for p in reading.pictures}
            if any(map(traces.patients.__contains__, study.patients)) or pictures & traces.pictures:
                theirs.append(name)
            elif not study.patients:
                unknown.append(name)
        return theirs, unknown

    def _every(self) -> Iterator[tuple[str, FetchedStudy]]:
        return ((name, self.study(name)) for name in self._folder.names())


@dataclass(frozen=True)
class Fetcher:
    source: Source
    fetched: Fetched
    key: Key
    table: ReportTable | None
    searched: bool = True
    """Each picture is searched for a printed name."""

    def instance_key(self, study: DicomStudy, instance: Instance) -> str:
        """An archive may move a study to another patient, and it is then read again."""
        named = study.patient, instance.uid, instance.address, instance.stamp, self.searched
        return self.key.pseudonym("instance", json.dumps(named))

    def row_key(self, row: Row) -> str:
        return self.key.pseudonym("row", json.dumps(row.fields, sort_keys=True))

    def update(self, study: DicomStudy, instances: Sequence[Instance], source: str) -> int:
        """Reads what is new of a study, and returns how many instances it fetched."""
        name, count, people = study_id(self.key, study.uid), 0, None
        known, new = self.fetched.usable(name), dict[str, Reading]()
        rows = self.table.rows_of(study.accession) if self.table else []
        rows = [row for row in rows if self.row_key(row) not in known]
        for instance in instances:
            key = self.instance_key(study, instance)
            # A search may garble a Chinese name, so a new row needs a whole file's tags.
            if key in known and (people or not rows):
                continue
            count += 1
            try:
                file = self.source.fetch(study, instance)
                with reading_dicom("It"):
                    people = people or (Identity.in_tags(file) if rows else None)
                new[key] = known.get(key) or self._read(name, study, file)
            except ArchiveError:
                raise
            except InputError as error:
                new[key] = known.get(key) or Reading(held=str(error), is_final=False)
        if people:
            new |= {self.row_key(row): self._read_row(row, people) for row in rows}
        if new or self.fetched.study(name).source != source:
            self.fetched.write(name, FetchedStudy(source=source, readings=known | new))
        return count

    def _read(self, name: str, study: DicomStudy, file: Dataset) -> Reading:
        whose = Reading()
        try:
            with reading_dicom("It"):
                whose = self._whose(study, file)
                if not has_pixels(file):
                    if "Image" in getattr(file.get("SOPClassUID"), "name", ""):
                        raise InputError("It is damaged: its picture is missing. Export it again.")
                    return whose.model_copy(update={"report": report_in(file)})
                eye, kind, people = eye_of(file), kind_of(file), Identity.in_tags(file)
                images = (f.checked(people) if self.searched else f.crop for f in frames_of(file))
                contents = {picture_of(image): encode(image) for image in images}
        except InputError as error:
            is_final = INSTALL_OCR not in str(error)
            return whose.model_copy(update={"held": str(error), "is_final": is_final})
        for picture, content in contents.items():
            self.fetched.picture(name, picture).write(content)
        sizes = {picture: len(content) for picture, content in contents.items()}
        checksum = crc32(b"".join(contents.values()))
        return whose.model_copy(
            update={"eye": eye, "kind": kind, "pictures": sizes, "checksum": checksum}
        )

    def _whose(self, study: DicomStudy, file: Dataset) -> Reading:
        patient = patient_of(self.key, tag_text(file, "PatientID"), study.uid, OWN)
        words = re.findall(r"\w+", tag_text(file, "PatientName").casefold())
        name, born = " ".join(sorted(words)), tag_text(file, "PatientBirthDate")
        name, born = (text and self.key.pseudonym("person", text) for text in (name, born))
        return Reading(patient=patient.pseudonym(self.key), person=(name, born))

    def _read_row(self, row: Row, people: Identity) -> Reading:
        assert self.table
        people |= row.identity
        try:
            if row.fault:
                raise InputError(row.fault)
            report, keywords, _, columns = self.table.annotate(row.fields)
            if people.shows_in("\n".join([*keywords, *(cell["text"] or "" for cell in columns)])):
                raise InputError("a column names the patient. Leave that out with --ignore.")
            text = people.cleaned(report or "").strip()
        except InputError as error:
            # A row's fault may quote a cell, and may depend on the spec.
            reason = "it names the patient." if people.shows_in(str(error)) else str(error)
            return Reading(held=reason, is_final=False)
        return Reading(report=DicomReport(uid="", passages=[(None, text)], is_structured=True))
