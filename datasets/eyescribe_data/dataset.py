"""One immutable version of a dataset."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from eyescribe_data.documents import Document
from eyescribe_data.errors import InputError
from eyescribe_data.findings import NO_FINDING, Lexicon
from eyescribe_data.record import SPLITS, Eye, Flow, Record, Split
from eyescribe_data.shards import Shards
from eyescribe_data.splits import Shares, random_split
from eyescribe_data.storage import Location
from eyescribe_data.text import Language, Tokenizer


class Manifest(Document):
    name: str
    version: int
    fingerprint: str
    """Of the records, the language, the dictionary and `synthetic`."""
    language: Language
    dictionary: list[str]
    synthetic: bool
    splits: dict[Split, int]
    folder: str
    """Of the shards, beside this manifest."""
    shard_rows: int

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


class Entry(NamedTuple):
    """A record without its images."""

    row: int
    id: str
    split: Split
    report: str
    keywords: list[str]
    flow: Flow | None
    patient_id: str | None
    eye: Eye | None

    @property
    def patient(self) -> tuple[str, str]:
        """A record with no patient id counts as a patient of its own."""
        return ("patient", self.patient_id) if self.patient_id else ("record", self.id)


@dataclass(frozen=True)
class Dataset:
    home: Location
    manifest: Manifest
    lexicon: Lexicon | None = None
    """If set, an entry's keywords are those that it finds in the report."""
    resplit: tuple[int, Shares] | None = None
    """If set, a seed and shares that give each entry a split, whatever its patient."""

    @property
    def shards(self) -> Shards:
        return Shards(self.home / self.manifest.folder, self.manifest.shard_rows)

    @property
    def rejects_file(self) -> Location:
        return self.home / f"v{self.manifest.version}-rejects.csv"

    @property
    def shard_count(self) -> int:
        return math.ceil(self.manifest.records / self.manifest.shard_rows)

    def records(self) -> Iterator[Record]:
        for shard in range(self.shard_count):
            yield from (Record(**row) for row in self.shards.read(shard).to_pylist())

    @cached_property
    def entries(self) -> list[Entry]:
        """Every record in stored order. A missing report is empty."""
        columns = ["id", "split", "report", "keywords", "blood_flow", "patient_id", "eye"]
        tables = (self.shards.read(n, columns) for n in range(self.shard_count))
        language = self.manifest.language
        find = self.lexicon.finder(language) if self.lexicon else None
        entries = []
        for n, row in enumerate(row for table in tables for row in table.to_pylist()):
            report, keywords = row["report"] or "", row["keywords"]
            if find:  # a healthy eye needs a keyword too, as a predictor always gives one
                keywords = (find(report) or [NO_FINDING[language]]) if report else []
            split = random_split(row["id"], *self.resplit) if self.resplit else row["split"]
            flow, patient, eye = row["blood_flow"], row["patient_id"], row["eye"]
            entries.append(Entry(n, row["id"], split, report, keywords, flow, patient, eye))
        return entries

    def reported(self, split: Split) -> list[Entry]:
        """The split's records that have a report, by id. There must be some."""
        return self._having(split, "a report", lambda entry: entry.report)

    def labelled(self, split: Split) -> list[Entry]:
        """Likewise those that have keywords."""
        return self._having(split, "keywords", lambda entry: entry.keywords)

    def _having(self, split: Split, what: str, has: Callable[[Entry], object]) -> list[Entry]:
        entries = [entry for entry in self.entries if entry.split == split and has(entry)]
        if not entries:
            counts = Counter(entry.split for entry in self.entries)
            remedy = f"Import more patients, or assign some to {split} in a `split` column."
            if counts[split]:
                remedy = f"Import records with {what}, or name a model that needs none."
            raise InputError(
                f"The {split} split of {self.manifest.label} has no records with {what} "
                f"({', '.join(f'{name} {counts[name]}' for name in SPLITS)}). {remedy}"
            )
        return sorted(entries, key=lambda entry: entry.id)
