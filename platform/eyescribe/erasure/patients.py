"""Whom a withdrawal is about: the ids that a user gives, found among all that a dataset has."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from eyescribe_data import DatasetStore, InputError
from eyescribe_data.dataset import Dataset
from eyescribe_data.fields import parse_id
from eyescribe_data.privacy.patients import OWN, OWN_NAME, Patient, Roster
from eyescribe_data.privacy.withdrawal import Traces, Withdrawn
from eyescribe_data.rejects import rejected_patients


@dataclass
class DatasetPatients:
    store: DatasetStore
    name: str
    beside: Collection[Patient]
    """Those of its copies of studies, reviews and reader studies, which outlast versions."""

    @cached_property
    def versions(self) -> list[Dataset]:
        """The dataset's versions, with the rows that are hidden and not yet erased."""
        return [replace(v, withdrawn=frozenset()) for v in self.store.every_version(self.name)]

    @cached_property
    def _held(self) -> Roster:
        stored = [entry.patient for version in self.versions for entry in version.entries]
        rejected = (patient for version in self.versions for patient in rejected_patients(version))
        # What lies beside may name no source, and then has that of the records with its id.
        by_id = {patient.written: patient for patient in stored}
        beside = (by_id.get(p.written, p) if p.source == OWN else p for p in self.beside)
        return self.roster([*stored, *rejected, *beside])

    def roster(self, patients: Collection[Patient]) -> Roster:
        return Roster(patients, self.store.keys.present())

    @property
    def is_stated(self) -> bool:
        """Whether it says whose ids it has."""
        return all(version.manifest.source is not None for version in self.versions)

    def named(self, given: str, source: str | None, elsewhere: Roster) -> list[Patient]:
        """The patient with this id, as given and as stored. `elsewhere` has the hospital's own."""
        asked = Patient.of(parse_id(given))
        found = [p for p in self._held.in_any_source(asked) if source in (None, p.source)]
        if asked.is_pseudonym:  # its ending tells two sources apart
            found = [patient for patient in found if patient.written == asked.written] or found
        if len(sources := {patient.source for patient in found}) > 1:
            listed = " and ".join(sorted(one or OWN_NAME for one in sources))
            raise InputError(
                f"In {self.name}, patients of {listed} have the id {given}. Choose with --source."
            )
        if found:
            return [replace(asked, source=found[0].source), *found]
        if record := self._held.find(Patient.of_record(asked.written)):
            return record
        sources = {patient.source for patient in self._held if patient.is_known} or {OWN}
        asked = replace(asked, source=min(sources) if source is None else source)
        listed_before = any(map(self._is_listed, (asked, Patient.of_record(asked.written))))
        if asked in elsewhere or listed_before or self.store.deleted(self.name):
            return [asked]
        raise InputError(f"No version of {self.name} has a patient {given}. Check the id.")

    def has(self, patient: Patient) -> bool:
        return patient in self._held or self._is_listed(patient)

    def _is_listed(self, patient: Patient) -> bool:
        listed = self._listed
        return bool(listed) and listed.has(patient, listed.key_among(self.store.keys, self.name))

    @cached_property
    def _listed(self) -> Withdrawn:
        return self.store.withdrawn(self.name)

    def traces(self, named: Sequence[Patient]) -> tuple[Traces, dict[str, frozenset[int]]]:
        """The traces of these patients and of any listed before, and their rows by folder."""
        listed, key = (
            self._listed,
            self._listed and self._listed.key_among(self.store.keys, self.name),
        )
        earlier = [p for p in self._held if key and listed.has(p, key)]
        gone = self.roster([*named, *earlier])
        theirs = {patient for patient in self._held if patient in gone}
        rows, records, pictures = {}, {}, {True: set[str](), False: set[str]()}
        for version in self.versions:
            hidden = listed.unerased.get(version.manifest.folder, ())
            own = {e.row: e for e in version.entries if e.patient in theirs or e.row in hidden}
            for entry in version.entries:
                pictures[entry.row in own].update(version.pictures[entry.row])
            if own:
                rows[version.manifest.folder] = frozenset(own)
                records[version.manifest.reference] = frozenset(e.id for e in own.values())
        if self.versions and len(rows.get(self.versions[-1].manifest.folder, ())) == len(
            self.versions[-1].entries
        ):
            raise InputError(f"That would leave {self.name} empty. Use `eyescribe dataset delete`.")
        return Traces(gone, records, frozenset(pictures[True] - pictures[False])), rows
