"""Named datasets, each a series of immutable versions.

datasets/<name>/<folder>/part-00000.parquet   the records
datasets/<name>/v1.json                       the manifest, written last
datasets/<name>/v1.deleted                    keeps a deleted version's number from being reused
datasets/<name>/<folder>.busy                 locked while that folder is written or deleted
"""

import hashlib
import json
import math
import re
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from filelock import FileLock, Timeout

from eyescribe_data.documents import Document, parse_json
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.findings.lexicon import NO_FINDING, Lexicon
from eyescribe_data.record import SCHEMA, SPLITS, Eye, Flow, Record, Split
from eyescribe_data.splits import Shares, random_split
from eyescribe_data.storage import Location, Shards
from eyescribe_data.text import Language, Tokenizer

SHARD_ROWS = 128
ABANDONED_S = 24 * 3600
_FIRST_COLUMNS = {"id", "patient_id", "eye", "images", "report", "keywords", "blood_flow", "boxes"}
_EMPTY: tuple[object, ...] = (None, "", [], {})
_FOLDER = re.compile("[0-9a-f]{12}")
_NAME = re.compile(r"\w[\w.-]{0,99}")


class Manifest(Document):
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
        """The split's records that have keywords, by id. There must be some."""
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


def check_name(name: str) -> None:
    """Names become folders, registered models and URL paths."""
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot be a name. Use up to 100 letters, digits, dots and dashes."
        )


class DatasetStore:
    def __init__(self, storage: str | Path) -> None:
        self._root = Location.of(storage) / "datasets"
        self._root.require()

    def names(self) -> list[str]:
        return [n for n in self._root.names() if _NAME.fullmatch(n) and self.versions(n)]

    def versions(self, name: str) -> list[int]:
        return _numbers(self.home(name), "json")

    def every_version(self, name: str) -> list[Dataset]:
        return [self.open(f"{name}@{version}") for version in self.versions(name)]

    def home(self, name: str) -> Location:
        check_name(name)
        return self._root / name

    def open(self, reference: str) -> Dataset:
        """`name` for the latest version, or `name@version`."""
        name, _, version = reference.partition("@")
        versions = [str(number) for number in self.versions(name)]
        if not versions:
            raise InputError(
                f"Unknown dataset {name}. {nearest(name, self.names())} "
                "`eyescribe import` adds one."
            )
        if version and version not in versions:
            raise InputError(f"{name} has no version {version}. It has {', '.join(versions)}.")
        file = self._root / name / f"v{version or versions[-1]}.json"
        return Dataset(self._root / name, parse_json(Manifest, file.read(), str(file)))

    def add(
        self,
        name: str,
        records: Iterable[Record],
        *,
        language: Language,
        dictionary: Sequence[str] = (),
        synthetic: bool = False,
        shard_rows: int = SHARD_ROWS,
    ) -> Dataset:
        """Store a new version, or return the latest if it has the same content."""
        home, folder = self.home(name), uuid.uuid4().hex[:12]
        with _busy(home, folder):
            seed = json.dumps([language, list(dictionary), synthetic])
            fingerprint, splits = _write_records(Shards(home / folder, shard_rows), records, seed)
            while True:  # on S3, another import may take the number first
                with home.lock():
                    version = max(_numbers(home, "json|deleted"), default=0) + 1
                    if self.versions(name):
                        latest = self.open(name)
                        if latest.manifest.fingerprint == fingerprint:
                            return latest
                    manifest = Manifest(
                        name=name,
                        version=version,
                        fingerprint=fingerprint,
                        language=language,
                        dictionary=list(dictionary),
                        synthetic=synthetic,
                        splits={split: splits.count(split) for split in SPLITS},
                        folder=folder,
                        shard_rows=shard_rows,
                    )
                    content = manifest.model_dump_json(indent=2).encode()
                    if (home / f"v{version}.json").create(content):
                        return Dataset(home, manifest)

    def delete(self, dataset: Dataset) -> None:
        """Remove one version. Its manifest goes before its records, so no reader sees half."""
        home, version = dataset.home, dataset.manifest.version
        with _busy(home, dataset.manifest.folder), home.lock():
            (home / f"v{version}.deleted").write(b"")
            dataset.rejects_file.delete_file()
            (home / f"v{version}.json").delete_file()


def _numbers(home: Location, suffixes: str) -> list[int]:
    matches = (re.fullmatch(rf"v(\d+)\.(?:{suffixes})", file) for file in home.names())
    return sorted(int(match[1]) for match in matches if match)


@contextmanager
def _busy(home: Location, folder: str) -> Iterator[None]:
    """Afterwards `folder` is kept only if a manifest names it.

    A killed process cannot see to that, and its shards hold patients' data. It leaves its
    marker unlocked, by which the next one knows to finish the job. S3 has no locks, so there
    a folder counts as left once nothing has been written to it for a day.
    """
    with ExitStack() as stack:
        if home.is_local:
            with home.lock():
                for marker in Path(home.path).glob("*.busy"):
                    with suppress(Timeout), _marked(marker):
                        _drop_unless_named(home, marker.stem)
                try:
                    stack.enter_context(_marked(Path(home.path, f"{folder}.busy")))
                except Timeout:
                    raise InputError("Another command is deleting that version.") from None
        else:
            for other in filter(_FOLDER.fullmatch, home.names()):
                if (home / other).idle_seconds() > ABANDONED_S:
                    _drop_unless_named(home, other)
        stack.callback(_drop_unless_named, home, folder)
        yield


@contextmanager
def _marked(marker: Path) -> Iterator[None]:
    with FileLock(marker, timeout=0):
        try:
            yield
        finally:
            marker.unlink(missing_ok=True)


def _drop_unless_named(home: Location, folder: str) -> None:
    # As bytes: a manifest that this release cannot parse keeps its records too.
    for number in _numbers(home, "json"):
        with suppress(FileNotFoundError):  # deleted since the listing
            if folder.encode() in (home / f"v{number}.json").read():
                return
    (home / folder).delete_folder()


def _write_records(shards: Shards, records: Iterable[Record], seed: str) -> tuple[str, list[str]]:
    """Stream records into shards. Returns their fingerprint and each one's split."""
    digest = hashlib.sha256(seed.encode())
    splits: dict[str, str] = {}
    remaining = iter(records)
    for shard in count():
        rows = [vars(record) for record in islice(remaining, shards.shard_rows)]
        if not rows:
            break
        for row in rows:
            if row["id"] in splits:
                raise InputError(f"Two records have the id {row['id']}. Give each its own.")
            splits[row["id"]] = row["split"]
            images = [hashlib.sha256(image).hexdigest() for image in row["images"]]
            # An empty column that a later release added must not change a fingerprint.
            stated = {k: v for k, v in row.items() if k in _FIRST_COLUMNS or v not in _EMPTY}
            digest.update(json.dumps(stated | {"images": images}, sort_keys=True).encode())
        shards.write(shard, pa.Table.from_pylist(rows, SCHEMA))
    if not splits:
        raise InputError("There are no records to store.")
    return digest.hexdigest()[:16], list(splits.values())
