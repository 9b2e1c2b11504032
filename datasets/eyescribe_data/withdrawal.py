"""Taking patients out of a dataset, and keeping them out."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from eyescribe_data.documents import Document, parse_json
from eyescribe_data.errors import InputError
from eyescribe_data.record import Record
from eyescribe_data.storage import Location
from eyescribe_data.store import Dataset, DatasetStore, Entry

FILE = "withdrawn.json"


class Withdrawn(Document):
    """Later imports consult it: the user's own files may still hold these patients."""

    digests: frozenset[str] = frozenset()

    @classmethod
    def read(cls, home: Location) -> "Withdrawn":
        file = home / FILE
        return parse_json(cls, file.read(), str(file)) if file.exists() else cls()

    def covers(self, record: Record | Entry) -> bool:
        return self.has(_patient(record))

    def has(self, patient: str) -> bool:
        return _digest(patient) in self.digests


@dataclass(frozen=True)
class Withdrawal:
    dataset: Dataset
    removed: int
    """The number of records that were taken out."""
    still_in: list[str]
    """The older versions that hold these patients."""


def withdraw(store: DatasetStore, name: str, patients: Sequence[str]) -> Withdrawal:
    """A new version without `patients`. Every other record keeps its split."""
    if "@" in name:
        raise InputError("Patients are withdrawn from the latest version. Leave out the @.")
    latest = store.open(name)
    held = {v.manifest.reference: set(map(_patient, v.entries)) for v in store.every_version(name)}
    for patient in patients:
        if not any(patient in ids for ids in held.values()):
            raise InputError(f"No version of {name} has a patient {patient}. Check the id.")
    removed = sum(_patient(entry) in patients for entry in latest.entries)
    if removed == latest.manifest.records:
        raise InputError(f"That would leave {name} empty. Use `eyescribe dataset delete`.")

    with latest.home.lock():
        digests = Withdrawn.read(latest.home).digests | set(map(_digest, patients))
        (latest.home / FILE).write(Withdrawn(digests=digests).model_dump_json().encode())
    withdrawn = Withdrawn(digests=digests)
    dataset = store.add(
        name,
        (record for record in latest.records() if not withdrawn.covers(record)),
        **latest.manifest.model_dump(include={"language", "dictionary", "synthetic", "shard_rows"}),
    )
    still_in = [version for version, ids in held.items() if not ids.isdisjoint(patients)]
    return Withdrawal(dataset, removed, still_in)


def _patient(record: Record | Entry) -> str:
    return record.patient_id or record.id


def _digest(patient: str) -> str:
    return hashlib.sha256(patient.encode()).hexdigest()
