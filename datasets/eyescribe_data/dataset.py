"""One immutable version of a dataset."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from eyescribe_data.documents import Document
from eyescribe_data.errors import InputError
from eyescribe_data.record import Record, Split
from eyescribe_data.shards import Shards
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
    def label(self) -> str:
        return f"{self.name}@{self.version}" + (" (synthetic)" if self.synthetic else "")

    @property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.language, tuple(self.dictionary))


class Entry(NamedTuple):
    """A record without its images."""

    row: int
    id: str
    split: Split
    report: str


@dataclass(frozen=True)
class Dataset:
    home: Location
    manifest: Manifest

    @property
    def shards(self) -> Shards:
        return Shards(self.home / self.manifest.folder, self.manifest.shard_rows)

    @property
    def shard_count(self) -> int:
        return math.ceil(self.manifest.records / self.manifest.shard_rows)

    def records(self) -> Iterator[Record]:
        for shard in range(self.shard_count):
            yield from (Record(**row) for row in self.shards.read(shard).to_pylist())

    @cached_property
    def entries(self) -> list[Entry]:
        """Every record in stored order. A missing report is empty."""
        tables = (self.shards.read(n, ["id", "split", "report"]) for n in range(self.shard_count))
        rows = (row for table in tables for row in table.to_pylist())
        return [
            Entry(n, row["id"], row["split"], row["report"] or "") for n, row in enumerate(rows)
        ]

    def reported(self, split: Split) -> list[Entry]:
        """The split's records that have a report, by id. There must be some."""
        entries = [entry for entry in self.entries if entry.split == split and entry.report]
        if not entries:
            counts = ", ".join(f"{name} {n}" for name, n in self.manifest.splits.items())
            raise InputError(
                f"The {split} split of {self.manifest.label} has no records with a report "
                f"({counts}). Import more patients, or assign some to {split} in a `split` column."
            )
        return sorted(entries, key=lambda entry: entry.id)
