"""What an import leaves out, and the list of it that is stored beside a version."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath
from typing import NamedTuple

from eyescribe_data.dataset import Dataset
from eyescribe_data.documents import to_csv, unguarded
from eyescribe_data.privacy.deidentify import Identity
from eyescribe_data.privacy.patients import Patient
from eyescribe_data.privacy.withdrawal import Traces
from eyescribe_data.storage import Location

WITHDRAWN = "Its patient was withdrawn."
_HEADER = ("place", "reason", "patient_id", "source", "file")


class Reject(NamedTuple):
    place: str
    reason: str
    patient: Patient | None = None
    identity: Identity = Identity()
    files: Sequence[str] = ()
    """The names of its files, which may hold the patient's."""
    hides_id: bool = False
    """Its patient id is stored only as a pseudonym."""

    def __str__(self) -> str:
        is_unnamed = self.hides_id and self.files  # a DICOM file's place is a UID
        return f"{self.files[0] if is_unnamed else self.place}: {self.reason}"

    def without_names(self) -> "Reject":
        named = [name for name in self.files if self.identity.is_named_in(name)]
        quoted = [*named, *(PureWindowsPath(name).stem for name in named), *self.identity.patient]
        pattern = "|".join(map(re.escape, sorted(quoted, key=len, reverse=True))) or "(?!)"
        place, reason = (
            re.sub(rf"(?i)(?<![a-z])(?:{pattern})(?![a-z])", "…", text) for text in self[:2]
        )
        return Reject(place, reason, self.patient)


def write_rejects(file: Location, rejects: Iterable[Reject]) -> None:
    def row(reject: Reject) -> list[str]:
        patient = [reject.patient.written, reject.patient.source] if reject.patient else ["", ""]
        return [reject.place, reject.reason, *patient, "; ".join(reject.files)]

    file.write(to_csv(_HEADER, map(row, rejects)))


def _rows(dataset: Dataset) -> list[dict[str, str]]:
    if not (file := dataset.rejects_file).exists():
        return []
    rows = csv.DictReader(io.StringIO(file.read().decode("utf-8-sig")), restval="")
    return [{key: unguarded(cell) for key, cell in row.items()} for row in rows]


def _patients(row: dict[str, str], dataset: Dataset) -> list[Patient]:
    source, written = row.get("source") or dataset.manifest.source or "", row.get("patient_id")
    return [Patient.of(written, source)] if written else []


def rejected_patients(dataset: Dataset) -> list[Patient]:
    return [patient for row in _rows(dataset) for patient in _patients(row, dataset)]


def erase_rejects(dataset: Dataset, traces: Traces) -> None:
    """Erases these patients' rows from a version's rejects, and any that quote their ids."""

    def is_theirs(row: dict[str, str]) -> bool:
        if patients := _patients(row, dataset):
            return patients[0] in traces.patients
        return traces.are_named_in(row["reason"], dataset.manifest.reference)

    rows = _rows(dataset)
    if (kept := [row for row in rows if not is_theirs(row)]) != rows:
        dataset.rejects_file.write(to_csv([*rows[0]], ([*row.values()] for row in kept)))
