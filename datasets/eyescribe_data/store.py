"""Named datasets, each a series of versions. Only a withdrawal changes a version.

datasets/<name>/<folder>/part-00000.parquet   the records
datasets/<name>/<folder>/_pictures.json       a digest of each record's pictures
datasets/<name>/v1.json                       the manifest, written last
datasets/<name>/v1.deleted                    keeps a deleted version's number from being reused
datasets/<name>/builds.json                   its notes
datasets/<name>/withdrawn.json                the patients that it must keep out
datasets/<name>/fetched/                      what imports of DICOM studies have read so far
datasets/<name>/<folder>.busy                 locked while that folder is written or deleted
"""

import logging
import re
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import pyarrow as pa
from filelock import FileLock, Timeout

from eyescribe_data import migrations
from eyescribe_data.dataset import PICTURES, Dataset, Intake, Manifest, Pictures, fingerprint_of
from eyescribe_data.documents import Document, parse_json
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.privacy.keys import Key, Keyring, default_home, wrong_key
from eyescribe_data.privacy.patients import OWN, Patient
from eyescribe_data.privacy.withdrawal import Withdrawn
from eyescribe_data.record import SCHEMA, SPLITS, Record, Split
from eyescribe_data.shards import Shards
from eyescribe_data.splits import Shares
from eyescribe_data.storage import Location
from eyescribe_data.text import Language

SHARD_ROWS = 128
FETCHED = "fetched"
ABANDONED_S = 24 * 3600
_FOLDER = re.compile("[0-9a-f]{12}")
_NAME = re.compile(r"\w[\w.-]{0,99}")

log = logging.getLogger(__name__)


def check_name(name: str) -> None:
    """Names become folders, registered models and URL paths."""
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot be a name. Use up to 100 letters, digits, dots and dashes."
        )


class DatasetNotes(Document):
    """What a dataset remembers of its imports and builds, beside its versions."""

    key: str | None = None
    """The fingerprint of the key of its pseudonyms."""
    from_tables: bool = False
    """All of its images came as they were, so none was cropped to the globe."""
    reviews: frozenset[str] = frozenset()
    """The review folders of its builds."""

    @classmethod
    def read(cls, home: Location) -> "DatasetNotes":
        file = home / "builds.json"
        return parse_json(cls, file.read(), str(file)) if file.exists() else cls()

    def key_among(self, keys: Keyring, name: str) -> Key:
        """The one that the dataset `name` has, or is to get."""
        key = keys.matching(self.key, name) if self.key else keys.first()
        if keys.named and key != keys.first():
            raise wrong_key(name, keys)
        return key

    def write(self, home: Location) -> None:
        (home / "builds.json").write(self.model_dump_json().encode())


class DatasetStore:
    def __init__(self, storage: str | Path, keys: Keyring | None = None) -> None:
        self.storage = Location.of(storage)
        self._root = self.storage / "datasets"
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
        """Open a dataset: `name` for its latest version, or `name@version`."""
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
        return replace(dataset, withdrawn=hidden)

    def _version(self, name: str, version: int | str) -> Dataset:
        file = self._root / name / f"v{version}.json"
        manifest = parse_json(Manifest, file.read(), str(file))
        return migrations.upgraded(Dataset(self._root / name, manifest, keys=self.keys))

    def withdrawn(self, name: str) -> Withdrawn:
        def versions() -> Iterator[Dataset]:
            return (self._version(name, version) for version in self.versions(name))

        return migrations.withdrawn_list(self.home(name), self.keys, versions)

    def has_withdrawn(
        self, patient: Patient | None, pictures: Sequence[str], names: Iterable[str] | None = None
    ) -> str | None:
        """The first of these datasets, or of all, from which a patient or picture was withdrawn."""
        for name in self._homes() if names is None else names:
            if listed := self.withdrawn(name):
                key = listed.key_among(self.keys, name)
                if listed.shows(pictures, key) or (patient and listed.has(patient, key)):
                    return name
        return None

    def _homes(self) -> list[str]:
        """The datasets' names, also of deleted ones, but for those whose list has another key."""
        keys = {"", *(key.fingerprint for key in self.keys.present())}
        names = filter(_NAME.fullmatch, self._root.names())
        return [name for name in names if self.withdrawn(name).key in keys]

    def deleted(self, name: str) -> list[int]:
        return _numbers(self.home(name), "deleted")

    def state_source(self, name: str, source: str) -> None:
        """Says whose patient ids a dataset has, where nobody has said so yet."""
        home, versions = self.home(name), self.every_version(name)
        if not (unstated := [v.manifest for v in versions if v.manifest.source is None]):
            raise InputError(
                f"{name} has its source already. To change it, import it again with --source."
            )
        if listed := self.withdrawn(name):
            listed.model_copy(update={"source": source}).write(home)
        for manifest in unstated:
            (home / f"v{manifest.version}.json").write(_as_file(manifest, source=source))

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
        source: str | None = OWN,
        draw: tuple[int, Shares] | None = None,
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
            source=source,
            draw=draw,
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
            fingerprint, counts = fingerprint_of(stored, like), Counter(splits.values())
            if pictures is not None:
                listed = Pictures(rows=[pictures[record_id] for record_id in splits])
                (home / folder / PICTURES).write(listed.model_dump_json().encode())
            own = {"fingerprint": fingerprint, "folder": folder}
            manifest = like.model_copy(update=own | {"splits": {s: counts[s] for s in SPLITS}})
            yield Dataset(home, manifest, keys=self.keys)

    def _publish(self, dataset: Dataset, unless_latest: bool) -> Dataset:
        home, name = dataset.home, dataset.manifest.name
        while True:  # on S3, another import may take the number first
            with home.lock():
                version = max(_numbers(home, "json|deleted"), default=0) + 1
                if unless_latest and (versions := self.versions(name)):
                    latest = self._version(name, versions[-1])
                    if latest.manifest.fingerprint == dataset.manifest.fingerprint:
                        return latest
                content = _as_file(dataset.manifest, version=version, former_fingerprints=[])
                if (home / f"v{version}.json").create(content):
                    return self._version(name, version)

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
            former = [*old.former_fingerprints, old.fingerprint]
            content = _as_file(staged.manifest, former_fingerprints=former)
            (home / f"v{old.version}.json").write(content)

    def delete(self, dataset: Dataset) -> None:
        """Remove one version. Its manifest goes before its records, so no reader sees half."""
        home, version = dataset.home, dataset.manifest.version
        with _busy(home, dataset.manifest.folder), home.lock():
            (home / f"v{version}.deleted").write(b"")
            dataset.rejects_file.delete_file()
            (home / f"v{version}.json").delete_file()


def _as_file(manifest: Manifest, **changes: object) -> bytes:
    changes["format_version"] = Manifest.model_fields["format_version"].default
    return manifest.model_copy(update=changes).model_dump_json(indent=2).encode()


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
