"""One study's images and report, as a candidate for each eye and kind of image."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from eyescribe_data.archive.fetched import Fetched, Fetcher, Reading, study_id
from eyescribe_data.archive.frames import in_order
from eyescribe_data.archive.reports import divided, texts_by_eye
from eyescribe_data.archive.sources import DicomStudy, Folder, Instance
from eyescribe_data.errors import InputError
from eyescribe_data.fields import parse_eye, parse_split, usable_flow
from eyescribe_data.images import MAX_IMAGES
from eyescribe_data.importers.rows import Row
from eyescribe_data.imports import Candidate, Images
from eyescribe_data.privacy.keys import Key
from eyescribe_data.privacy.patients import Patient, normal_id
from eyescribe_data.record import FLOW_FIELDS, KIND_COLUMN, Cell, Eye, Record
from eyescribe_data.rejects import WITHDRAWN, Reject


def new_record(
    key: Key, study_uid: str, patient: Patient, eye: Eye, report: str | None, kind: str
) -> Record:
    """The record of one eye of a study. Its images and its split come when it is stored."""
    return Record(
        id=f"{study_id(key, study_uid)}-{eye}",
        patient_id=patient.written,
        source=patient.source or None,
        eye=eye,
        images=[],
        report=report,
        split="train",
        columns=[Cell(name=KIND_COLUMN, number=None, text=kind)] if kind else [],
    )


def _load(fetched: Fetched, study: str, pictures: list[str]) -> Images:
    return Images([fetched.picture(study, picture).read() for picture in pictures], pictures)


class StudyEyes:
    """One study's readings, sorted into its eyes."""

    def __init__(
        self, fetcher: Fetcher, study: DicomStudy, instances: Sequence[Instance], patient: Patient
    ) -> None:
        self.fetcher, self.study, self.patient = fetcher, study, patient
        self.name = study_id(fetcher.key, study.uid)
        self.known = fetcher.fetched.study(self.name).readings
        gone = Reading(held=WITHDRAWN)
        self.readings = {i: self.known.get(fetcher.instance_key(study, i), gone) for i in instances}
        self.rows = fetcher.table.rows_of(study.accession) if fetcher.table else []

    @property
    def people(self) -> set[tuple[str, str]]:
        """The names and birth dates in its files, as pseudonyms."""
        return {reading.person for reading in self.readings.values() if all(reading.person)}

    def _rejected(self, part: str, reason: str, instance: Instance | None = None) -> Reject:
        files = [instance.address] if instance and isinstance(self.fetcher.source, Folder) else []
        place = f"study {self.study.uid}, {part}"
        return Reject(place, reason, self.patient, files=files, hides_id=True)

    def each(self) -> Iterator[Candidate | Reject]:
        if len({reading.patient for reading in self.readings.values()} - {""}) > 1:
            yield self._rejected("all of it", "Its files name different patients. Correct them.")
            return
        pictures: dict[Eye, dict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
        for instance, reading in self.readings.items():
            reason = None if instance.is_report else reading.held
            if reading.eye:
                own = pictures[reading.eye][reading.kind]
                if len(own) + len(reading.pictures) > MAX_IMAGES:
                    reason = f"Its eye has {MAX_IMAGES} images already, which is the limit."
                else:
                    own |= reading.pictures
            if reason:
                yield self._rejected(f"instance {instance.uid}", reason, instance)
        for eye in sorted(pictures):
            try:
                for number, kind in enumerate(in_order(pictures[eye])):
                    one = self._candidate(eye, [*pictures], kind, pictures[eye][kind])
                    name = one.record.id + f"-{kind.replace(' ', '-')}" * bool(number)
                    yield replace(one, record=replace(one.record, id=name))
            except InputError as error:
                yield self._rejected(f"{eye} eye", str(error))

    def _candidate(
        self, eye: Eye, eyes: Sequence[Eye], kind: str, pictures: Mapping[str, int]
    ) -> Candidate:
        row, split, faults = self._row(eye), None, list[str]()
        text = (row and self._table_text(row, eye, eyes)) or self._own_text(eye, eyes)
        record = new_record(self.fetcher.key, self.study.uid, self.patient, eye, text, kind)
        if row and (table := self.fetcher.table):
            annotation = table.annotate(row.fields)._replace(report=record.report)
            flow, faults = usable_flow({f: v for f in FLOW_FIELDS if (v := row.fields.get(f))})
            own = [cell for cell in annotation.columns if cell["name"] != KIND_COLUMN]
            annotation = annotation._replace(columns=[*own, *record.columns])
            record = replace(record, blood_flow=flow, **annotation._asdict())
            split = parse_split(stated) if (stated := row.fields.get("split")) else None
        return Candidate(
            f"study {self.study.uid}, {eye} eye",
            record,
            partial(_load, self.fetcher.fetched, self.name, [*pictures]),
            [*pictures.values()],
            stated_split=split,
            dropped=faults,
            hides_id=True,
        )

    def _row(self, eye: Eye) -> Row | None:
        rows = [row for row in self.rows if parse_eye(row.fields.get("eye", "")) in (eye, None)]
        if any(row.fields != rows[0].fields for row in rows):
            raise InputError(f"{rows[0].place} and {rows[-1].place} are both about it. Keep one.")
        return rows[0] if rows else None

    def _table_text(self, row: Row, eye: Eye, eyes: Iterable[Eye]) -> str | None:
        patient = row.fields.get("patient_id", "")
        # A row for each eye, in a table without patients, has its accession number as its patient.
        if normal_id(patient) not in map(normal_id, ("", self.study.patient, self.study.accession)):
            raise InputError(f"{row.place} names another patient than the study. Correct either.")
        reading = self.known.get(self.fetcher.row_key(row), Reading(held="no file could be read."))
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
