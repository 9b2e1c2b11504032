"""One version of a dataset: its manifest, and its records as a recipe or a model sees them."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa
from pydantic import Field

from eyescribe_data.batches import usable_cpus
from eyescribe_data.documents import Document, Section, parse_json
from eyescribe_data.errors import InputError
from eyescribe_data.findings.labels import LabelScheme, says_normal
from eyescribe_data.findings.lexicon import LEXICONS, NO_FINDING, Lexicon, load_lexicon
from eyescribe_data.images import picture_of
from eyescribe_data.privacy.keys import Keyring
from eyescribe_data.privacy.patients import Patient, Roster
from eyescribe_data.record import OPTIONAL_COLUMNS, SCHEMA, SPLITS, Entry, Record, Split
from eyescribe_data.shards import DamagedShard, Shards
from eyescribe_data.splits import Shares, random_split
from eyescribe_data.storage import Location
from eyescribe_data.text import Language, Tokenizer

PICTURES = "_pictures.json"
"""Parquet readers pass over a name that begins with an underscore."""
_FIRST_COLUMNS = {*SCHEMA.names} - {*OPTIONAL_COLUMNS}
"""Any later column counts in a fingerprint only where it is filled."""


class Intake(Section):
    """What became of the rows of the tables that a version was imported from."""

    rows: int
    rejected: int


class Manifest(Document):
    format_version: int = 2
    name: str
    version: int
    fingerprint: str
    """A hash of the records, the language, the dictionary and `synthetic`."""
    language: Language
    dictionary: list[str]
    synthetic: bool
    splits: dict[Split, int]
    folder: str
    """The folder of the shards, beside this manifest."""
    shard_rows: int
    split_by_record: bool = False
    """It was imported with `--split random`, which is the papers' protocol."""
    former_fingerprints: list[str] = Field(default_factory=list)
    """Those that it had before patients were withdrawn from it."""
    intake: Intake | None = None
    source: str | None = None
    """That of the records that name none. None if nobody has said whose ids they have."""
    draw: tuple[int, Shares] | None = None
    """The seed and shares that gave its patients their splits, unless a file stated those."""

    @property
    def records(self) -> int:
        return sum(self.splits.values())

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def label(self) -> str:
        return self.reference + (" (synthetic)" if self.synthetic else "")

    @property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.language, tuple(self.dictionary))


class Pictures(Document):
    rows: list[list[str]]


@dataclass(frozen=True)
class Dataset:
    home: Location
    manifest: Manifest
    lexicon: Lexicon | None = None
    """If set, an entry's keywords are those that it finds in the report."""
    scheme: LabelScheme | None = None
    """If set, an entry's keywords are its labels: its findings, keywords and grades."""
    resplit: tuple[int, Shares] | None = None
    """If set, a seed and shares that give each entry a split, whatever its patient."""
    assigned: tuple[Split, ...] | None = None
    """If set, each row's split, as in a fold of a cross-validation."""
    withdrawn: frozenset[int] = frozenset()
    """The rows of withdrawn patients that are not yet erased. It never gives them."""
    seen: frozenset[int] = frozenset()
    """The rows that a model's training saw, which `reported` and `labelled` leave out."""
    unused: frozenset[int] = frozenset()
    """The rows that it does not give for now, as a cross-validation leaves out the test split."""
    lexicons: Path = LEXICONS
    """The folder of the built-in lexicons that it is read with."""
    keeps_rare: bool = False
    """Training keeps the words and keywords of single patients, whatever its recipe says."""
    is_damaged: bool = False
    """It is known not to match its fingerprint, though no checksum would show that."""
    keys: Keyring | None = field(default=None, compare=False)

    def as_stored(self) -> "Dataset":
        """The dataset with its own stored splits and keywords."""
        plain = replace(self, lexicon=None, scheme=None, resplit=None, assigned=None)
        return replace(plain, seen=frozenset(), unused=frozenset())

    @property
    def parts(self) -> Sequence[tuple["Dataset", range]]:
        """The stored datasets that it is made of, each with its rows here."""
        return [(self, range(self.manifest.records))]

    def roster(self, patients: Iterable[Patient]) -> Roster:
        """A roster of these patients, with the keys that match an id to its pseudonym."""
        return Roster(patients, self.keys.present() if self.keys else ())

    def all_as(self, split: Split) -> "Dataset":
        return replace(self, assigned=(split,) * self.manifest.records)

    @property
    def shards(self) -> Shards:
        remedy = f"Import the same files again as {self.manifest.name}, which repairs it."
        return Shards(self.home / self.manifest.folder, self.manifest.shard_rows, remedy)

    @property
    def rejects_file(self) -> Location:
        return self.home / f"v{self.manifest.version}-rejects.csv"

    @property
    def splits(self) -> dict[Split, int]:
        """How many records it gives of each."""
        return {split: sum(entry.split == split for entry in self.entries) for split in SPLITS}

    @property
    def shard_count(self) -> int:
        return math.ceil(self.manifest.records / self.manifest.shard_rows)

    def records(self) -> Iterator[Record]:
        return (record for row, record in enumerate(self._rows()) if row not in self.withdrawn)

    def _rows(self) -> Iterator[Record]:
        for table in self._tables(SCHEMA.names):
            yield from (Record(**row) for row in table.to_pylist())

    def is_intact(self) -> bool:
        """Reads all of it, and compares it with its fingerprint."""
        with suppress(DamagedShard):
            return fingerprint_of(self._rows(), self.manifest) == self.manifest.fingerprint
        return False

    def _tables(self, columns: list[str]) -> Iterator[pa.Table]:
        shards = self.shards
        if self.is_damaged:
            raise DamagedShard(f"A file in {shards.folder} is damaged. {shards.remedy}")
        return (shards.read(n, columns, OPTIONAL_COLUMNS) for n in range(self.shard_count))

    @cached_property
    def entries(self) -> list[Entry]:
        """Every record in stored order. A missing report is empty."""
        return list(self.each_entry())

    def each_entry(self) -> Iterator[Entry]:
        """The same, holding one shard's at a time."""
        language = self.manifest.language
        find = self.lexicon.finder(language) if self.lexicon else None
        for entry in self.stored_entries():
            if entry.row in self.withdrawn or entry.row in self.unused:
                continue
            if find:
                found = (find(entry.report) or [NO_FINDING[language]]) if entry.report else []
                entry = entry._replace(keywords=found)
            if self.assigned:
                entry = entry._replace(split=self.assigned[entry.row])
            elif self.resplit:
                entry = entry._replace(split=random_split(entry.id, *self.resplit))
            yield self.scheme.labelled(entry) if self.scheme else entry

    def stored_entries(self) -> Iterator[Entry]:
        """Every row as the shards hold it, withdrawn ones included."""
        columns = ["id", "split", "report", "keywords", "blood_flow", "patient_id", "eye"]
        tables = self._tables([*columns, *OPTIONAL_COLUMNS])
        for n, row in enumerate(row for table in tables for row in table.to_pylist()):
            report, keywords = row["report"] or "", row["keywords"]
            flow, patient, eye = row["blood_flow"], row["patient_id"], row["eye"]
            source = row.get("source") or self.manifest.source or None
            rest = row.get("grades", ()), row.get("columns", ()), source
            yield Entry(n, row["id"], row["split"], report, keywords, flow, patient, eye, *rest)

    @cached_property
    def pictures(self) -> list[list[str]]:
        """By row, a digest of each image's pixels. An import stores them, or else the first use."""
        file = self.shards.folder / PICTURES
        with suppress(FileNotFoundError, InputError):
            return parse_json(Pictures, file.read(), str(file)).rows
        rows: list[list[str]] = []
        with ThreadPoolExecutor(min(8, usable_cpus())) as pool:
            for shard in range(self.shard_count):
                records = self.shards.read(shard, ["images"])["images"].to_pylist()
                rows += pool.map(lambda images: [*map(picture_of, images)], records)
        with suppress(OSError):  # storage that is only read
            file.write(Pictures(rows=rows).model_dump_json().encode())
        return rows

    def reported(self, split: Split) -> list[Entry]:
        """The split's records that have a report, by id. There must be some."""
        return self.having(split, "a report", lambda entry: entry.report)

    def labelled(self, split: Split) -> list[Entry]:
        """The split's records whose keywords are known, by id. There must be some."""
        return self.having(split, "keywords", self.is_labelled)

    def is_labelled(self, entry: Entry) -> bool:
        """Whether a record's keywords can be learned from.

        No keyword is an answer, unless the report names a finding that was left unlabelled.
        """
        if self.scheme and self.scheme.lexicon:
            return bool(entry.report or entry.grades or self.stored[entry.row].keywords)
        if entry.keywords or self.lexicon or not self._has_keywords:
            return bool(entry.keywords)
        if not (entry.report or entry.grades):
            return any(entry.row in rows for rows in self._where_blank_is_healthy)
        return not self._find(entry.report)

    @cached_property
    def stored(self) -> dict[int, Entry]:
        """By row, each entry with its own split and keywords."""
        return {entry.row: entry for entry in self.as_stored().entries}

    @cached_property
    def _where_blank_is_healthy(self) -> list[range]:
        """The parts that have only keywords, of which none says that a record is healthy.

        In any other, a record with nothing at all is one that nobody has read.
        """
        found = []
        for part, rows in self.parts:
            entries = [entry for row, entry in self.stored.items() if row in rows]
            keywords = {keyword for entry in entries for keyword in entry.keywords}
            names_health = any(says_normal(k, part.manifest.language) for k in keywords)
            if keywords and not (names_health or any(entry.report for entry in entries)):
                found.append(rows)
        return found

    @cached_property
    def _has_keywords(self) -> bool:
        return any(entry.keywords for entry in self.entries)

    @cached_property
    def _find(self) -> Callable[[str], list[str]]:
        return load_lexicon(None, self.lexicons).finder(self.manifest.language)

    def having(self, split: Split, what: str, has: Callable[[Entry], object]) -> list[Entry]:
        """The split's records that have `what`, by id. There must be some."""
        entries = [entry for entry in self.entries if entry.split == split and has(entry)]
        if not entries:
            counts = Counter(entry.split for entry in self.entries)
            remedy = f"Import more patients, or assign some to {split} in a `split` column."
            if split == "test" and not self.assigned:
                remedy += " `evaluate --split all` scores every record that a model has not seen."
            if counts[split]:
                remedy = f"Import records with {what}, or name a model that needs none."
            raise InputError(
                f"The {split} split of {self.manifest.label} has no records with {what} "
                f"({', '.join(f'{name} {counts[name]}' for name in SPLITS)}). {remedy}"
            )
        if not (unseen := [entry for entry in entries if entry.row not in self.seen]):
            raise InputError(
                f"All {len(entries)} {split} record(s) of {self.manifest.label} share a patient id "
                "or a picture with what training sees, so none can be scored. Import with `--split "
                "patient`, and another site's patients with `--source NAME`."
                + " For an earlier import, `eyescribe dataset source` says whose ids it has."
            )
        return sorted(unseen, key=lambda entry: entry.id)


def fingerprint_of(records: Iterable[Record], manifest: Manifest) -> str:
    seed = json.dumps([manifest.language, manifest.dictionary, manifest.synthetic])
    digest = hashlib.sha256(seed.encode())
    for row in map(vars, records):
        images = [hashlib.sha256(image).hexdigest() for image in row["images"]]
        stated = {k: v for k, v in row.items() if v or k in _FIRST_COLUMNS}
        digest.update(json.dumps(stated | {"images": images}, sort_keys=True).encode())
    return digest.hexdigest()[:16]
