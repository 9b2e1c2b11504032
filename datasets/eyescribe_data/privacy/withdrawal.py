"""Withdrawn patients: the list that keeps them out, and the traces by which they are erased."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Self

from pydantic import Field

from eyescribe_data.documents import Document
from eyescribe_data.privacy.keys import Key, Keyring
from eyescribe_data.privacy.patients import OWN, Patient, Roster
from eyescribe_data.storage import Location


class Withdrawn(Document):
    """A list of patients and their pictures, as keyed digests that do not reveal them.

    Later imports consult it, since the user's own files may still hold these patients.
    """

    FILE: ClassVar[str] = "withdrawn.json"

    format_version: int = 3
    key: str = ""
    """The fingerprint of the key."""
    patients: frozenset[str] = frozenset()
    """Each stands for a source and a pseudonym, or for a record that had no patient id."""
    digests: frozenset[str] = frozenset()
    """Each stands for a picture, or for an id that was listed as written and with no source."""
    source: str | None = None
    """The source of those ids, once the user has named it. Until then they hold in any."""
    unerased: dict[str, frozenset[int]] = Field(default_factory=dict)
    """By folder of shards: their rows that are still on disk. No reader is given those."""

    def __bool__(self) -> bool:
        return bool(self.patients or self.digests)

    def write(self, home: Location) -> None:
        (home / self.FILE).write(self.model_dump_json().encode())

    def key_among(self, keys: Keyring, dataset: str) -> Key:
        return keys.matching(self.key, dataset) if self.key else keys.first()

    def adding(
        self, patients: Iterable[Patient], pictures: Iterable[str], key: Key, is_sure: bool = True
    ) -> Self:
        """The list with these added. Unless it `is_sure` of their source, an id holds in any."""
        listed, shown = set(), {keyed(hashed(f"picture {one}"), key) for one in pictures}
        for patient in patients:
            if patient.source == OWN and not is_sure:
                shown.add(keyed(hashed(patient.pseudonym(key)), key))
            else:
                name = patient.pseudonym(key) if patient.is_known else patient.id
                listed.add(_mark(key, patient, name))
        changes = {"patients": self.patients | listed, "digests": self.digests | shown}
        return self.model_copy(update=changes | {"key": key.fingerprint})

    def has(self, patient: Patient, key: Key) -> bool:
        """Whether a patient is listed, under any spelling of their id or under its pseudonym."""
        hidden = patient.pseudonyms(key) if patient.is_known else [patient.id]
        if any(_mark(key, patient, one) in self.patients for one in hidden):
            return True
        if patient.is_known and self.source not in (None, patient.source):
            return False
        return any(keyed(hashed(one), key) in self.digests for one in patient.spellings() + hidden)

    def shows(self, pictures: Iterable[str], key: Key) -> bool:
        """Whether one of these pictures is listed, since it may come again under another id."""
        return any(keyed(hashed(f"picture {picture}"), key) in self.digests for picture in pictures)


def hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def keyed(digest: str, key: Key) -> str:
    return key.digest("withdrawn", digest).hex()


def _mark(key: Key, patient: Patient, name: str) -> str:
    return key.digest("withdrawn patient", f"{patient.source}\n{name}").hex()


@dataclass(frozen=True)
class Traces:
    """How withdrawn patients can be recognised in whatever else was stored about them."""

    patients: Roster
    records: dict[str, frozenset[str]]
    """The ids of their records, by version. In another version such an id may be a stranger's."""
    pictures: frozenset[str]
    """Those of their pictures that are no other patient's too."""

    def are_named_in(self, text: str, reference: str) -> bool:
        """Whether a text about that version has one of their ids, or of their records' ids."""
        named = {*self.records.get(reference, ()), *(p.written for p in self.patients)}
        names = "|".join(map(re.escape, named))
        return bool(names and re.search(rf"(?<![^\W_])(?:{names})(?![^\W_])", text))
