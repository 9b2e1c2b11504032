"""A dataset's list of withdrawn patients, which holds their ids only as keyed digests."""

import hashlib
from collections.abc import Iterable
from typing import ClassVar, Self

from pydantic import Field

from eyescribe_data.documents import Document, parse_json
from eyescribe_data.privacy.keys import Key, Keyring
from eyescribe_data.storage import Location


class Withdrawn(Document):
    """Later imports consult it: the user's own files may still hold these patients."""

    FILE: ClassVar[str] = "withdrawn.json"

    format_version: int = 2
    """In format 1, the digests were those of `plain_digest`, which counting can reverse."""
    key: str = ""
    """The fingerprint of the key."""
    digests: frozenset[str] = frozenset()
    unerased: dict[str, frozenset[int]] = Field(default_factory=dict)
    """By folder of shards: their rows that are still on disk. No reader is given those."""

    @classmethod
    def read(cls, home: Location) -> Self:
        file = home / cls.FILE
        return parse_json(cls, file.read(), str(file)) if file.exists() else cls()

    def write(self, home: Location) -> None:
        (home / self.FILE).write(self.model_dump_json().encode())

    def key_among(self, keys: Keyring, dataset: str) -> Key:
        return keys.matching(self.key, dataset) if self.key else keys.first()

    def adding(self, plain_digests: Iterable[str], key: Key) -> Self:
        digests = self.digests | {_keyed(digest, key) for digest in plain_digests}
        return self.model_copy(update={"key": key.fingerprint, "digests": digests})

    def has(self, patient: str, key: Key) -> bool:
        """Also by the hospital's number, if its pseudonym is listed."""
        forms = patient, key.pseudonym("patient", patient)
        return any(_keyed(plain_digest(form), key) in self.digests for form in forms)


def as_patient(picture: str) -> str:
    """A patient's pictures are listed too, in case they come again under another id."""
    return f"picture {picture}"


def plain_digest(patient: str) -> str:
    return hashlib.sha256(patient.encode()).hexdigest()


def _keyed(digest: str, key: Key) -> str:
    return key.digest("withdrawn", digest).hex()
