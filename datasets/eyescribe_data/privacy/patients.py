"""A patient: an id within a source. Splits, "seen", withdrawal and the pilot all compare these.

A source is whoever gave out the ids, and by default the user's own hospital. A dataset stores an
id as it was written, or as a pseudonym, so `Roster` finds a patient under either.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Self

from pydantic import Field

from eyescribe_data.documents import Document, parse_json
from eyescribe_data.errors import InputError
from eyescribe_data.privacy.keys import Key
from eyescribe_data.storage import Location
from eyescribe_data.text import is_blank, normalise

OWN, OWN_NAME = "", "own"
"""The source that is the user's own hospital, and what a user calls it."""
NO_SOURCE = "\0"
"""The source of a record without a patient id, which counts as a patient of its own."""
MAX_DIGITS, MAX_SOURCE_CHARACTERS = 20, 100

_PLACEHOLDER = re.compile(
    r"anon(?:ymous|ymi[sz]ed)?|unknown|unk|no[ _-]?id|nil|de-?identified|redacted|removed"
    r"|#[a-z/0]+[!?]"  # a spreadsheet's error, such as #REF!
    r"|x{3,}|[?*#._-]+|匿名|未知|不详|无",
    re.IGNORECASE,
)
_PSEUDONYM = re.compile(r"([a-z]{14})(?:-[a-z]{4})?")
_WHOLE_NUMBER = re.compile(r"'?0*([0-9]+)(?:[.,]0+)?")


def is_placeholder(text: str) -> bool:
    """Whether it stands where an id is missing, and so would make one patient of many."""
    return is_blank(text) or bool(_PLACEHOLDER.fullmatch(normalise(text).strip()))


def normal_id(text: str) -> str:
    """An id without what spreadsheets and typists change: case, spaces, leading zeros and ".0"."""
    text = "".join(normalise(text).split())
    match = _WHOLE_NUMBER.fullmatch(text) or _PSEUDONYM.fullmatch(text)
    return (match[1] if match else text).upper()


def source_named(name: str) -> str:
    source = _folded(name)
    if not (0 < len(source) <= MAX_SOURCE_CHARACTERS and source.isprintable()):
        raise InputError(
            f"A source needs a name of up to {MAX_SOURCE_CHARACTERS} characters, such as that of "
            f"its hospital. Yours is called `{OWN_NAME}`."
        )
    return OWN if source == OWN_NAME else source


@dataclass(frozen=True, order=True)
class Patient:
    source: str
    id: str
    """In the form of `normal_id`."""
    written: str = field(compare=False)

    @classmethod
    def of(cls, written: str, source: str = OWN) -> "Patient":
        return cls(source, normal_id(written), normalise(written).strip())

    @classmethod
    def of_record(cls, record_id: str) -> "Patient":
        return cls(NO_SOURCE, record_id, record_id)

    @property
    def is_known(self) -> bool:
        return self.source != NO_SOURCE

    @property
    def is_pseudonym(self) -> bool:
        return self.is_known and bool(_PSEUDONYM.fullmatch(self.written))

    def spellings(self) -> list[str]:
        """The usual ways to write this id. A digest of it can be found only by trying each."""
        if not self.is_known:
            return [self.written]
        forms = [self.written, self.id, self.id.lower(), self.id.capitalize()]
        if self.id.isdecimal():
            forms += [f"{self.id}.0", *map(self.id.zfill, range(len(self.id), MAX_DIGITS + 1))]
        return list(dict.fromkeys(forms))

    def pseudonym(self, key: Key) -> str:
        """Their pseudonym, which is the same for every spelling and every source."""
        return self.id.lower() if self.is_pseudonym else key.pseudonym("patient", self.id)

    def pseudonyms(self, key: Key) -> list[str]:
        """The pseudonym of each spelling, beginning with the id as it was written."""
        if self.is_pseudonym:
            return [self.id.lower()]
        return [key.pseudonym("patient", spelling) for spelling in self.spellings()]


class Roster:
    """A set of patients, in which one is found by any spelling of their id, or by pseudonym."""

    def __init__(self, patients: Iterable[Patient], keys: Sequence[Key] = ()) -> None:
        self._keys = keys
        self._by_id: dict[str, list[Patient]] = defaultdict(list)
        for patient in dict.fromkeys(patients):
            self._by_id[patient.id].append(patient)
        self._has_pseudonyms = any(patient.is_pseudonym for patient in self)

    def __iter__(self) -> Iterator[Patient]:
        return (patient for same in self._by_id.values() for patient in same)

    def __contains__(self, patient: Patient) -> bool:
        return bool(self.find(patient))

    def find(self, patient: Patient) -> list[Patient]:
        """The listed patients who are this one, as they were added."""
        return [other for other in self._with_id_of(patient) if other.source == patient.source]

    def in_any_source(self, patient: Patient) -> list[Patient]:
        """The listed patients who have this one's id, whoever gave it out."""
        return [other for other in self._with_id_of(patient) if other.is_known == patient.is_known]

    def _with_id_of(self, patient: Patient) -> list[Patient]:
        found = [*self._by_id.get(patient.id, ())]
        if patient.is_pseudonym:
            found += self._by_pseudonym.get(patient.id, ())
        elif self._has_pseudonyms and patient.is_known:
            hidden = (one.upper() for key in self._keys for one in patient.pseudonyms(key))
            found += (other for one in hidden for other in self._by_id.get(one, ()))
        return list(dict.fromkeys(found))

    @cached_property
    def _by_pseudonym(self) -> dict[str, list[Patient]]:
        hidden = defaultdict(list)
        for patient in (one for one in self if one.is_known and not one.is_pseudonym):
            for pseudonym in (one for key in self._keys for one in patient.pseudonyms(key)):
                hidden[pseudonym.upper()].append(patient)
        return hidden


class Issuers(Document):
    """The source that each of DICOM's Issuers of Patient ID stands for, in this storage."""

    FILE: ClassVar[str] = "issuers.json"

    sources: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def read(cls, storage: Location) -> Self:
        file = storage / cls.FILE
        return parse_json(cls, file.read(), str(file)) if file.exists() else cls()

    @classmethod
    def settle(cls, storage: Location, issuers: Iterable[str], stated: str | None = None) -> Self:
        """Notes whose ids these are: the `stated` source's, if the user has named one.

        Otherwise the first issuer that this storage meets is its own hospital, or the commonest
        of several, and any other is a source by its own name.
        """
        known, counts = cls.read(storage), Counter(map(_folded, filter(None, issuers)))
        sources = dict(known.sources)
        if stated == OWN:
            sources |= dict.fromkeys(counts, OWN)
        elif stated:
            sources = dict.fromkeys(counts, stated) | sources
        elif OWN not in sources.values():
            new = [(issuer, n) for issuer, n in counts.most_common() if issuer not in sources]
            if new and new[0][1] > max((n for _, n in new[1:]), default=0):
                sources[new[0][0]] = OWN
        if (settled := cls(sources=sources)) != known:
            (storage / cls.FILE).write(settled.model_dump_json().encode())
        return settled

    def source_of(self, issuer: str) -> str:
        return self.sources.get(_folded(issuer), _folded(issuer)) if issuer else OWN


def _folded(name: str) -> str:
    return " ".join(normalise(name).casefold().split())
