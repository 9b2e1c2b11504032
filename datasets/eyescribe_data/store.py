"""Named datasets, each a series of versions. Only a withdrawal changes a version.

datasets/<name>/<folder>/part-00000.parquet   the records
datasets/<name>/<folder>/_pictures.json       a digest of each record's pictures
datasets/<name>/v1.json                       the manifest, written last
datasets/<name>/v1.deleted                    keeps a deleted version's number from being reused
datasets/<name>/fetched/                      what imports of DICOM studies have read so far
datasets/<name>/<folder>.busy                 locked while that folder is written or deleted
"""

import hashlib
import json
import logging
import math
import re
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice
from pathlib import Path

import pyarrow as pa
from filelock import FileLock, Timeout
from pydantic import Field

from eyescribe_data.batches import usable_cpus
from eyescribe_data.documents import Document, Section, parse_json
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.findings.labels import LabelScheme
from eyescribe_data.findings.lexicon import NO_FINDING, Lexicon, load_lexicon
from eyescribe_data.images import picture_of
from eyescribe_data.privacy.keys import Keyring, default_home
from eyescribe_data.privacy.withdrawn import Withdrawn, plain_digest
from eyescribe_data.record import LATER_COLUMNS, SCHEMA, SPLITS, Entry, Record, Split
from eyescribe_data.shards import DamagedShard, Shards
from eyescribe_data.splits import Shares, random_split
from eyescribe_data.storage import Location
from eyescribe_data.text import Language, Tokenizer

SHARD_ROWS = 128
FETCHED = "fetched"
_PICTURES = "_pictures.json"
"""Parquet readers pass over a name that begins with an underscore."""
ABANDONED_S = 24 * 3600
_FIRST_COLUMNS = {"id", "patient_id", "eye", "images", "report", "keywords", "blood_flow", "boxes"}
_EMPTY: tuple[object, ...] = (None, "", [], {})
_FOLDER = re.compile("[0-9a-f]{12}")
_NAME = re.compile(r"\w[\w.-]{0,99}")

log = logging.getLogger(__name__)


class Intake(Section):
    """What became of the rows of the tables that a version was imported from."""

    rows: int
    rejected: int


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
    split_by_record: bool = False
    """It was imported with `--split random`, which is the papers' protocol."""
    former_fingerprints: list[str] = Field(default_factory=list)
    """Those that it had before patients were withdrawn from it."""
    intake: Intake | None = None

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


class _Pictures(Document):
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

    def as_stored(self) -> "Dataset":
        """With its own splits and keywords."""
        return Dataset(self.home, self.manifest, withdrawn=self.withdrawn)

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
        self._add_checksums()
        return (record for row, record in enumerate(self._rows()) if row not in self.withdrawn)

    def _rows(self) -> Iterator[Record]:
        for shard in range(self.shard_count):
            table = self.shards.read(shard, SCHEMA.names, LATER_COLUMNS)
            yield from (Record(**row) for row in table.to_pylist())

    def is_intact(self) -> bool:
        """Reads all of it, and compares it with its fingerprint."""
        with suppress(DamagedShard):
            return _fingerprint(self._rows(), self.manifest) == self.manifest.fingerprint
        return False

    def _add_checksums(self) -> None:
        """Format 1 wrote none, so its shards are checked against the fingerprint and get them."""
        shards = self.shards
        if shards.has_checksums(self.shard_count - 1):  # the last to get them
            return
        if not self.is_intact():
            raise DamagedShard(f"A file in {shards.folder} is damaged. {shards.remedy}")
        with suppress(OSError):  # storage that is only read is checked each time
            for shard in range(self.shard_count):
                shards.write(shard, shards.read(shard))

    @cached_property
    def entries(self) -> list[Entry]:
        """Every record in stored order. A missing report is empty."""
        return list(self.each_entry())

    def each_entry(self) -> Iterator[Entry]:
        """The same, holding one shard's at a time."""
        self._add_checksums()
        columns = ["id", "split", "report", "keywords", "blood_flow", "patient_id", "eye"]
        columns += LATER_COLUMNS
        tables = (self.shards.read(n, columns, LATER_COLUMNS) for n in range(self.shard_count))
        language = self.manifest.language
        find = self.lexicon.finder(language) if self.lexicon else None
        for n, row in enumerate(row for table in tables for row in table.to_pylist()):
            report, keywords = row["report"] or "", row["keywords"]
            if find:
                keywords = (find(report) or [NO_FINDING[language]]) if report else []
            split = random_split(row["id"], *self.resplit) if self.resplit else row["split"]
            split = self.assigned[n] if self.assigned else split
            flow, patient, eye = row["blood_flow"], row["patient_id"], row["eye"]
            later = (row.get(name, ()) for name in LATER_COLUMNS)
            entry = Entry(n, row["id"], split, report, keywords, flow, patient, eye, *later)
            if n not in self.withdrawn:
                yield self.scheme.labelled(entry) if self.scheme else entry

    @cached_property
    def pictures(self) -> list[list[str]]:
        """By row, a digest of each image's pixels. An import stores them, or else the first use."""
        file = self.shards.folder / _PICTURES
        with suppress(FileNotFoundError, InputError):
            return parse_json(_Pictures, file.read(), str(file)).rows
        rows: list[list[str]] = []
        with ThreadPoolExecutor(min(8, usable_cpus())) as pool:
            for shard in range(self.shard_count):
                records = self.shards.read(shard, ["images"])["images"].to_pylist()
                rows += pool.map(lambda images: [*map(picture_of, images)], records)
        with suppress(OSError):  # storage that is only read
            file.write(_Pictures(rows=rows).model_dump_json().encode())
        return rows

    def reported(self, split: Split) -> list[Entry]:
        """The split's records that have a report, by id. There must be some."""
        return self.having(split, "a report", lambda entry: entry.report)

    def labelled(self, split: Split) -> list[Entry]:
        """The split's records whose keywords are known, by id. There must be some."""
        return self.having(split, "keywords", self.is_labelled)

    def is_labelled(self, entry: Entry) -> bool:
        """No keyword is an answer, unless the report names a finding that was left unlabelled."""
        if self.scheme and self.scheme.lexicon:
            return bool(entry.report or entry.keywords or entry.grades)
        if entry.keywords or self.lexicon or not self._has_keywords:
            return bool(entry.keywords)
        if not (entry.report or entry.grades):
            return self._has_keywords_alone
        return not self._find(entry.report)

    @cached_property
    def _has_keywords_alone(self) -> bool:
        """Beside reports or grades, a record with nothing at all is one that nobody has read."""
        stored = self.as_stored().entries
        return any(e.keywords for e in stored) and not any(e.report for e in stored)

    @cached_property
    def _has_keywords(self) -> bool:
        return any(entry.keywords for entry in self.entries)

    @cached_property
    def _find(self) -> Callable[[str], list[str]]:
        return load_lexicon(None).finder(self.manifest.language)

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
                "patient`, and with ids of their own for another site's patients."
            )
        return sorted(unseen, key=lambda entry: entry.id)


def check_name(name: str) -> None:
    """Names become folders, registered models and URL paths."""
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot be a name. Use up to 100 letters, digits, dots and dashes."
        )


class DatasetStore:
    def __init__(self, storage: str | Path, keys: Keyring | None = None) -> None:
        self._root = Location.of(storage) / "datasets"
        self._root.require()
        self.keys = keys or Keyring(default_home())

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
        dataset = self._version(name, version or versions[-1])
        hidden = self.withdrawn(name).unerased.get(dataset.manifest.folder, frozenset())
        return Dataset(dataset.home, dataset.manifest, withdrawn=hidden)

    def _version(self, name: str, version: int | str) -> Dataset:
        file = self._root / name / f"v{version}.json"
        return Dataset(self._root / name, parse_json(Manifest, file.read(), str(file)))

    def withdrawn(self, name: str) -> Withdrawn:
        """A list of format 1 is keyed now, and its patients are hidden in the older versions."""
        home = self.home(name)
        if (listed := Withdrawn.read(home)).format_version > 1:
            return listed
        unerased = {}
        for dataset in (self._version(name, version) for version in self.versions(name)):
            with suppress(DamagedShard):  # it gives nobody's records
                patients = {e.row: plain_digest(e.patient_id or e.id) for e in dataset.entries}
                if rows := {row for row, digest in patients.items() if digest in listed.digests}:
                    unerased[dataset.manifest.folder] = frozenset(rows)
        keyed = Withdrawn(unerased=unerased).adding(listed.digests, self.keys.first())
        with suppress(PermissionError), home.lock():  # storage that is only read
            if Withdrawn.read(home) == listed:
                keyed.write(home)
        return keyed

    def add(
        self,
        name: str,
        records: Iterable[Record],
        *,
        language: Language,
        dictionary: Sequence[str] = (),
        synthetic: bool = False,
        shard_rows: int = SHARD_ROWS,
        split_by_record: bool = False,
        pictures: Mapping[str, list[str]] | None = None,
        intake: Callable[[], Intake | None] = lambda: None,
    ) -> Dataset:
        """Store a new version, or return the latest if it has the same content.

        Any damaged version with that content is repaired. `pictures` is by record id. It and
        `intake` are read only after the last record.
        """
        blank = Manifest(
            name=name,
            version=0,
            fingerprint="",
            language=language,
            dictionary=list(dictionary),
            synthetic=synthetic,
            splits={},
            folder="",
            shard_rows=shard_rows,
            split_by_record=split_by_record,
        )
        with self._staged(blank, records, pictures) as staged:
            for version in self.versions(name):
                with suppress(InputError):  # a manifest that cannot be read is no match
                    _repair(self._version(name, version), staged)
            manifest = staged.manifest.model_copy(update={"intake": intake()})
            return self._publish(replace(staged, manifest=manifest), unless_latest=True)

    @contextmanager
    def _staged(
        self,
        like: Manifest,
        records: Iterable[Record],
        pictures: Mapping[str, list[str]] | None,
    ) -> Iterator[Dataset]:
        """The records in a new folder, which is kept only if a manifest names it by the end."""
        home, folder = self.home(like.name), uuid.uuid4().hex[:12]
        with _busy(home, folder):
            splits: dict[str, Split] = {}
            stored = _stored(Shards(home / folder, like.shard_rows), records, splits)
            fingerprint, counts = _fingerprint(stored, like), Counter(splits.values())
            if pictures is not None:
                listed = _Pictures(rows=[pictures[record_id] for record_id in splits])
                (home / folder / _PICTURES).write(listed.model_dump_json().encode())
            own = {"fingerprint": fingerprint, "folder": folder}
            yield Dataset(
                home, like.model_copy(update=own | {"splits": {s: counts[s] for s in SPLITS}})
            )

    def _publish(self, dataset: Dataset, unless_latest: bool) -> Dataset:
        home, name = dataset.home, dataset.manifest.name
        while True:  # on S3, another import may take the number first
            with home.lock():
                version = max(_numbers(home, "json|deleted"), default=0) + 1
                if unless_latest and (versions := self.versions(name)):
                    latest = self._version(name, versions[-1])
                    if latest.manifest.fingerprint == dataset.manifest.fingerprint:
                        return latest
                own = {"version": version, "former_fingerprints": []}
                manifest = dataset.manifest.model_copy(update=own)
                if (home / f"v{version}.json").create(manifest.model_dump_json(indent=2).encode()):
                    return Dataset(home, manifest)

    def add_again(self, dataset: Dataset) -> Dataset:
        """A new version with the same records, which shares their files."""
        return self._publish(dataset, unless_latest=False)

    def erase(self, dataset: Dataset) -> None:
        """Stores a version again, under its number, without the rows of withdrawn patients."""
        home, old = dataset.home, dataset.manifest
        if not dataset.entries:
            self.delete(dataset)
            return
        pictures = {entry.id: dataset.pictures[entry.row] for entry in dataset.entries}
        with _busy(home, old.folder), self._staged(old, dataset.records(), pictures) as staged:
            former = {"former_fingerprints": [*old.former_fingerprints, old.fingerprint]}
            content = staged.manifest.model_copy(update=former).model_dump_json(indent=2)
            (home / f"v{old.version}.json").write(content.encode())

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


def _repair(dataset: Dataset, fresh: Dataset) -> None:
    if dataset.manifest.fingerprint == fresh.manifest.fingerprint and not dataset.is_intact():
        deque(_stored(dataset.shards, fresh.records(), {}), maxlen=0)
        log.warning(f"{dataset.manifest.reference} was damaged, and is now repaired.")


def _stored(
    shards: Shards, records: Iterable[Record], splits: dict[str, Split]
) -> Iterator[Record]:
    """Writes records into shards as it passes them on, and notes each one's split by its id."""
    remaining = iter(records)
    for shard in count():
        if not (batch := list(islice(remaining, shards.shard_rows))):
            break
        for record in batch:
            if record.id in splits:
                raise InputError(f"Two records have the id {record.id}. Give each its own.")
            splits[record.id] = record.split
        shards.write(shard, pa.Table.from_pylist([*map(vars, batch)], SCHEMA))
        yield from batch
    if not splits:
        raise InputError("There are no records to store.")


def _fingerprint(records: Iterable[Record], manifest: Manifest) -> str:
    seed = json.dumps([manifest.language, manifest.dictionary, manifest.synthetic])
    digest = hashlib.sha256(seed.encode())
    for row in map(vars, records):
        images = [hashlib.sha256(image).hexdigest() for image in row["images"]]
        # An empty column that a later release added must not change a fingerprint.
        stated = {k: v for k, v in row.items() if k in _FIRST_COLUMNS or v not in _EMPTY}
        digest.update(json.dumps(stated | {"images": images}, sort_keys=True).encode())
    return digest.hexdigest()[:16]
