"""Named datasets, each a series of immutable versions.

datasets/<name>/<folder>/part-00000.parquet   the records
datasets/<name>/v1.json                       the manifest, written last
datasets/<name>/v1.deleted                    keeps a deleted version's number from being reused
datasets/<name>/<folder>.busy                 locked while that folder is written or deleted
"""

import hashlib
import json
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, islice
from pathlib import Path

import pyarrow as pa
from filelock import FileLock, Timeout

from eyescribe_data.dataset import Dataset, Manifest
from eyescribe_data.documents import parse_json
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.record import SCHEMA, SPLITS, Record
from eyescribe_data.shards import Shards
from eyescribe_data.storage import Location
from eyescribe_data.text import Language

SHARD_ROWS = 128
ABANDONED_S = 24 * 3600
_FOLDER = re.compile("[0-9a-f]{12}")
_NAME = re.compile(r"\w[\w.-]{0,99}")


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
            digest.update(json.dumps(row | {"images": images}, sort_keys=True).encode())
        shards.write(shard, pa.Table.from_pylist(rows, SCHEMA))
    if not splits:
        raise InputError("There are no records to store.")
    return digest.hexdigest()[:16], list(splits.values())
