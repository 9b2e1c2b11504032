"""Named datasets, each a series of immutable versions.

datasets/<name>/<folder>/part-00000.parquet   the records
datasets/<name>/v1.json                       the manifest, written last
"""

import hashlib
import json
import re
import uuid
from collections.abc import Iterable, Sequence
from itertools import count, islice
from pathlib import Path

import pyarrow as pa

from eyescribe_data.dataset import Dataset, Manifest
from eyescribe_data.documents import parse_json
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.record import SCHEMA, SPLITS, Record
from eyescribe_data.shards import Shards
from eyescribe_data.storage import Location
from eyescribe_data.text import Language

SHARD_ROWS = 128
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

    def names(self) -> list[str]:
        return [n for n in self._root.names() if _NAME.fullmatch(n) and self.versions(n)]

    def versions(self, name: str) -> list[int]:
        check_name(name)
        manifests = (re.fullmatch(r"v(\d+)\.json", file) for file in (self._root / name).names())
        return sorted(int(match[1]) for match in manifests if match)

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
    ) -> Dataset:
        """Store a new version, or return the latest if it has the same content."""
        check_name(name)
        home, folder = self._root / name, uuid.uuid4().hex[:12]
        shards = Shards(home / folder, SHARD_ROWS)
        published = False
        try:
            seed = json.dumps([language, list(dictionary), synthetic])
            fingerprint, splits = _write_records(shards, records, seed)
            with home.lock():
                versions = self.versions(name)
                if versions and (latest := self.open(name)).manifest.fingerprint == fingerprint:
                    return latest
                manifest = Manifest(
                    name=name,
                    version=max(versions, default=0) + 1,
                    fingerprint=fingerprint,
                    language=language,
                    dictionary=list(dictionary),
                    synthetic=synthetic,
                    splits={split: splits.count(split) for split in SPLITS},
                    folder=folder,
                    shard_rows=SHARD_ROWS,
                )
                (home / f"v{manifest.version}.json").write(
                    manifest.model_dump_json(indent=2).encode()
                )
                published = True
            return Dataset(home, manifest)
        finally:
            if not published:
                shards.folder.delete_folder()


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
