"""What a dataset's imports have read of each study, so that none is fetched or checked twice.

datasets/<name>/fetched/<study>/study.json      each instance's eye, pictures and report, or reason
datasets/<name>/fetched/<study>/<picture>.png   its frames, checked for print

All of it is de-identified already. A study is written whole, so an import can stop anywhere.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pydantic import Field
from pydicom import Dataset

from eyescribe_data.archive.dicomweb import ArchiveError
from eyescribe_data.archive.frames import eye_of, frames_of
from eyescribe_data.archive.reports import DicomReport, People, report_in
from eyescribe_data.archive.sources import DicomStudy, Instance, Source, tag_text
from eyescribe_data.archive.table import ReportTable
from eyescribe_data.dicom import has_pixels, reading_dicom
from eyescribe_data.documents import Document, Section, parse_json
from eyescribe_data.errors import InputError
from eyescribe_data.images import encode, picture_of
from eyescribe_data.importers.records import Row
from eyescribe_data.ocr import INSTALL_OCR
from eyescribe_data.privacy.keys import Key
from eyescribe_data.record import Eye
from eyescribe_data.storage import Location
from eyescribe_data.store import FETCHED
from eyescribe_data.text import normalise
from eyescribe_data.withdrawal import Traces

_STUDY = "study.json"


class Reading(Section):
    """Of one instance, or of one row of a table."""

    patient: str = ""
    eye: Eye | None = None
    pictures: dict[str, int] = Field(default_factory=dict)
    """The size of each one's file."""
    report: DicomReport | None = None
    held: str | None = None
    is_final: bool = True
    """Otherwise the next import tries it again."""


class FetchedStudy(Document):
    readings: dict[str, Reading] = Field(default_factory=dict)
    """By `instance_key` or `row_key`."""

    @property
    def patients(self) -> set[str]:
        return {reading.patient for reading in self.readings.values()} - {""}


def study_id(key: Key, study_uid: str) -> str:
    return key.pseudonym("study", study_uid)


def patient_id(key: Key, number: str, study_uid: str) -> str:
    """As `dataset build` makes it. A study without a number counts as a patient of its own."""
    number = normalise(number).strip()
    return key.pseudonym("patient", number) if number else study_id(key, study_uid)


class Fetched:
    def __init__(self, home: Location) -> None:
        self._folder = home / FETCHED

    def study(self, name: str) -> FetchedStudy:
        file = self._folder / name / _STUDY
        with suppress(FileNotFoundError, InputError):  # a damaged one is fetched again
            return parse_json(FetchedStudy, file.read(), str(file))
        return FetchedStudy()

    def write(self, name: str, study: FetchedStudy) -> None:
        (self._folder / name / _STUDY).write(study.model_dump_json(exclude_defaults=True).encode())

    def picture(self, name: str, picture: str) -> Location:
        return self._folder / name / f"{picture}.png"

    def patients(self) -> set[str]:
        return {patient for _, study in self._every() for patient in study.patients}

    def forget(self, name: str) -> None:
        (self._folder / name).delete_folder()

    def erase(self, traces: Traces) -> bool:
        """Also what a killed import left of a study, since nothing says whose that is."""
        found = False
        for name, study in self._every():
            pictures = {p for reading in study.readings.values() for p in reading.pictures}
            is_theirs = bool(study.patients & traces.patients or pictures & traces.pictures)
            if is_theirs or not study.patients:
                self.forget(name)
            found |= is_theirs
        return found

    def _every(self) -> Iterator[tuple[str, FetchedStudy]]:
        return ((name, self.study(name)) for name in self._folder.names())


class Fetcher:
    def __init__(
        self, source: Source, fetched: Fetched, key: Key, table: ReportTable | None
    ) -> None:
        self.source, self.fetched, self.key, self.table = source, fetched, key, table

    def instance_key(self, study: DicomStudy, instance: Instance) -> str:
        """An archive may move a study to another patient, and it is then read again."""
        named = study.patient, instance.uid, instance.address, instance.stamp
        return self.key.pseudonym("instance", json.dumps(named))

    def row_key(self, row: Row) -> str:
        return self.key.pseudonym("row", json.dumps(row.fields, sort_keys=True))

    def update(self, study: DicomStudy, instances: Sequence[Instance]) -> int:
        """Reads what is new of a study, and returns how many instances it fetched."""
        name, count, people = study_id(self.key, study.uid), 0, None
        known = {k: r for k, r in self.fetched.study(name).readings.items() if r.is_final}
        new: dict[str, Reading] = {}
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
                    people = people or (People.of(file) if rows else None)
                new[key] = known.get(key) or self._read(name, study, file)
            except ArchiveError:
                raise
            except InputError as error:
                new[key] = known.get(key) or Reading(held=str(error), is_final=False)
        if people:
            new |= {self.row_key(row): self._read_row(row, people) for row in rows}
        if new:
            self.fetched.write(name, FetchedStudy(readings=known | new))
        return count

    def _read(self, name: str, study: DicomStudy, file: Dataset) -> Reading:
        patient = ""
        try:
            with reading_dicom("It"):
                patient = patient_id(self.key, tag_text(file, "PatientID"), study.uid)
                if not has_pixels(file):
                    if "Image" in getattr(file.get("SOPClassUID"), "name", ""):
                        raise InputError("Its picture is missing. Export it again.")
                    return Reading(patient=patient, report=report_in(file))
                eye, images = eye_of(file), [frame.checked() for frame in frames_of(file)]
        except InputError as error:
            return Reading(patient=patient, held=str(error), is_final=INSTALL_OCR not in str(error))
        contents = {picture_of(image): encode(image) for image in images}
        for picture, content in contents.items():
            self.fetched.picture(name, picture).write(content)
        return Reading(patient=patient, eye=eye, pictures={p: len(c) for p, c in contents.items()})

    def _read_row(self, row: Row, people: People) -> Reading:
        assert self.table
        try:
            if row.fault:
                raise InputError(row.fault)
            report, keywords, _, columns = self.table.annotate(row.fields)
            if people.show_in("\n".join([*keywords, *(cell["text"] or "" for cell in columns)])):
                raise InputError("a column names the patient. Leave that out with --ignore.")
            text = people.removed_from(report or "")
        except InputError as error:
            # A row's fault may quote a cell, and may depend on the spec.
            reason = "it names the patient." if people.show_in(str(error)) else str(error)
            return Reading(held=reason, is_final=False)
        return Reading(report=DicomReport(uid="", passages=[(None, text)], is_structured=True))
