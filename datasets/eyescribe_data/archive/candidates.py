"""One study's images and report, sorted into a record for each eye or held with a reason."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from eyescribe_data.archive.fetched import Fetcher, Reading, study_id
from eyescribe_data.archive.reports import divided, texts_by_eye
from eyescribe_data.archive.sources import DicomStudy, Folder, Held, Instance
from eyescribe_data.archive.table import number_key
from eyescribe_data.errors import InputError
from eyescribe_data.fields import parse_eye, parse_split, usable_flow
from eyescribe_data.images import MAX_IMAGES
from eyescribe_data.importers.records import Row
from eyescribe_data.privacy.keys import Key
from eyescribe_data.record import FLOW_FIELDS, Eye, Record, Split

WITHDRAWN = "Its patient was withdrawn."


class Placed(NamedTuple):
    """One eye of one study. Its images are read only when it is stored."""

    record: Record
    pictures: dict[str, int]
    """The size of each one's file."""
    read: Callable[[str], bytes]
    stated_split: Split | None = None


def new_record(key: Key, study_uid: str, patient: str, eye: Eye, report: str | None) -> Record:
    """Its images and its split come when it is stored."""
    record_id = f"{study_id(key, study_uid)}-{eye}"
    return Record(
        id=record_id, patient_id=patient, eye=eye, images=[], report=report, split="train"
    )


class Placing:
    """One study's readings, sorted into its eyes."""

    def __init__(self, fetcher: Fetcher, study: DicomStudy, instances: Sequence[Instance]) -> None:
        self.fetcher, self.study, self.name = fetcher, study, study_id(fetcher.key, study.uid)
        self.known = fetcher.fetched.study(self.name).readings
        gone = Reading(held=WITHDRAWN)
        self.readings = {i: self.known.get(fetcher.instance_key(study, i), gone) for i in instances}
        self.patients = sorted({reading.patient for reading in self.readings.values()} - {""})
        self.rows = fetcher.table.rows_of(study.accession) if fetcher.table else []

    def _held(self, part: str, reason: str, instance: Instance | None = None) -> Held:
        file = instance.address if instance and isinstance(self.fetcher.source, Folder) else ""
        return Held(f"study {self.study.uid}, {part}", reason, " ".join(self.patients), file)

    def each(self) -> Iterator[Placed | Held]:
        if self.patients[1:]:
            yield self._held("all of it", "Its files name different patients. Correct their tags.")
            return
        pictures: dict[Eye, dict[str, int]] = defaultdict(dict)
        for instance, reading in self.readings.items():
            reason = None if instance.is_report else reading.held
            if reading.eye and len(pictures[reading.eye] | reading.pictures) > MAX_IMAGES:
                reason = f"Its eye has {MAX_IMAGES} images already, which is the limit."
            elif reading.eye:
                pictures[reading.eye] |= reading.pictures
            if reason:
                yield self._held(f"instance {instance.uid}", reason, instance)
        for eye in sorted(pictures):
            try:
                yield self._placed(eye, pictures)
            except InputError as error:
                yield self._held(f"{eye} eye", str(error))

    def _placed(self, eye: Eye, pictures: dict[Eye, dict[str, int]]) -> Placed:
        row = self._row(eye)
        text = self._table_text(row, eye, pictures) if row else None
        record = new_record(
            self.fetcher.key,
            self.study.uid,
            self.patients[0],
            eye,
            text or self._own_text(eye, pictures),
        )
        split = None
        if row and (table := self.fetcher.table):
            annotation = table.annotate(row.fields)._replace(report=record.report)
            flow, faults = usable_flow({f: v for f in FLOW_FIELDS if (v := row.fields.get(f))})
            if faults:
                raise InputError(f"{row.place}: {faults[0]}")
            record = replace(record, blood_flow=flow, **annotation._asdict())
            split = parse_split(stated) if (stated := row.fields.get("split")) else None

        def read(picture: str) -> bytes:
            return self.fetcher.fetched.picture(self.name, picture).read()

        return Placed(record, pictures[eye], read, split)

    def _row(self, eye: Eye) -> Row | None:
        rows = [row for row in self.rows if parse_eye(row.fields.get("eye", "")) in (eye, None)]
        if any(row.fields != rows[0].fields for row in rows):
            raise InputError(f"{rows[0].place} and {rows[-1].place} are both about it. Keep one.")
        return rows[0] if rows else None

    def _table_text(self, row: Row, eye: Eye, eyes: Iterable[Eye]) -> str | None:
        patient = row.fields.get("patient_id", "")
        # A row for each eye, in a table without patients, has its accession number as its patient.
        if number_key(patient) not in map(
            number_key, ("", self.study.patient, self.study.accession)
        ):
            raise InputError(f"{row.place} names another patient than the study. Correct either.")
        reading = self.known[self.fetcher.row_key(row)]
        if not reading.report:
            raise InputError(f"{row.place}: {reading.held}")
        [(_, text)] = reading.report.passages
        return divided([(parse_eye(row.fields.get("eye", "")), text)], [*eyes]).get(eye)

    def _own_text(self, eye: Eye, eyes: Iterable[Eye]) -> str | None:
        own = {i: r for i, r in self.readings.items() if i.is_report or r.report}
        reports = [reading.report for reading in own.values() if reading.report]
        has_structured = any(report.is_structured for report in reports)
        for instance, reading in own.items():
            # It may be the one that counts, unless it is a PDF beside a structured report.
            if reading.held and (instance.modality == "SR" or not has_structured):
                raise InputError(reading.held)
        return texts_by_eye(reports, [*eyes]).get(eye)
