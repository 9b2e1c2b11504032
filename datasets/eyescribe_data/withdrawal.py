"""Taking patients out of every version of a dataset, and keeping them out.

They are listed first, which hides them at once. Erasing comes second, and can be repeated.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

from eyescribe_data.errors import InputError
from eyescribe_data.privacy.withdrawn import as_patient, plain_digest
from eyescribe_data.record import Entry
from eyescribe_data.store import Dataset, DatasetStore


@dataclass(frozen=True)
class Traces:
    """How withdrawn patients can be recognised in whatever else was stored about them."""

    patients: frozenset[str]
    records: frozenset[str]
    """The ids of their records."""
    pictures: frozenset[str]
    """Those of their pictures that are no other patient's too."""

    def are_named_in(self, text: str) -> bool:
        names = "|".join(map(re.escape, self.patients | self.records))
        return bool(names and re.search(rf"(?<![^\W_])(?:{names})(?![^\W_])", text))


def patient_of(entry: Entry) -> str:
    return entry.patient_id or entry.id


def list_as_withdrawn(
    store: DatasetStore, name: str, patients: Collection[str], known_elsewhere: Collection[str] = ()
) -> Traces:
    """Returns the traces of all who are listed but not yet erased, from earlier commands too."""
    home, patients = store.home(name), set(patients)
    with home.lock(".withdrawal.lock"):
        listed = store.withdrawn(name)
        versions = [Dataset(home, version.manifest) for version in store.every_version(name)]
        held = {patient_of(entry) for version in versions for entry in version.entries}
        for patient in patients - held - set(known_elsewhere):
            if not (listed.digests and listed.has(patient, listed.key_among(store.keys, name))):
                raise InputError(f"No version of {name} has a patient {patient}. Check the id.")
        key = listed.key_among(store.keys, name)
        gone = patients | {patient for patient in held if listed.has(patient, key)}
        if all(patient_of(entry) in gone for entry in versions[-1].entries):
            raise InputError(f"That would leave {name} empty. Use `eyescribe dataset delete`.")

        unerased, records = {}, set()
        pictures: dict[bool, set[str]] = {True: set(), False: set()}
        for version in versions:
            for entry in version.entries:
                pictures[patient_of(entry) in gone].update(version.pictures[entry.row])
            if theirs := [entry for entry in version.entries if patient_of(entry) in gone]:
                unerased[version.manifest.folder] = frozenset(entry.row for entry in theirs)
                records |= {entry.id for entry in theirs}
        own = pictures[True] - pictures[False]
        listed = listed.adding(map(plain_digest, [*gone, *map(as_patient, own)]), key)
        listed.model_copy(update={"unerased": unerased}).write(home)
    return Traces(frozenset(gone), frozenset(records), frozenset(own))


def erase(store: DatasetStore, name: str, traces: Traces) -> None:
    """From the shards and the lists of rejects. Each version keeps its number and its splits."""
    for version in store.every_version(name):
        if (file := version.rejects_file).exists():
            header, *lines = file.read().decode().splitlines(keepends=True)
            kept = (line for line in lines if not traces.are_named_in(line.partition('",')[2]))
            file.write("".join([header, *kept]).encode())
        if version.withdrawn:
            store.erase(version)
    home = store.home(name)
    with home.lock(".withdrawal.lock"):
        listed, folders = store.withdrawn(name), home.names()
        left = {folder: rows for folder, rows in listed.unerased.items() if folder in folders}
        listed.model_copy(update={"unerased": left}).write(home)
