"""What earlier releases stored, as this one needs it. No other module knows an older format.

Commit aee4e28 is called the first release here, and 6d0f775 the pilot release.
`eyescribe.migrations` does the same for runs, models, studies and pilots.
"""

import json
import logging
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from eyescribe_data.dataset import Dataset
from eyescribe_data.documents import parse_json
from eyescribe_data.images import without_tags
from eyescribe_data.privacy.keys import Keyring
from eyescribe_data.privacy.withdrawal import Withdrawn, hashed, keyed
from eyescribe_data.record import Record
from eyescribe_data.shards import DamagedShard
from eyescribe_data.splits import Shares, split_of
from eyescribe_data.storage import Location

PILOT_RELEASE_LEXICONS = Path(__file__).with_name("lexicons")
"""An unfinished run goes on with the lexicons that it began with."""

log = logging.getLogger(__name__)


def upgraded(dataset: Dataset) -> Dataset:
    """The dataset with checksums, which the first release lacked. It is checked whole once."""
    shards, count = dataset.shards, dataset.shard_count
    with suppress(DamagedShard):  # reading it says so
        if dataset.manifest.format_version == 1 and not shards.has_checksums(count - 1):
            if not dataset.is_intact():
                return replace(dataset, is_damaged=True)
            with suppress(OSError):  # storage that is only read is checked each time
                for shard in range(count):
                    shards.write(shard, shards.read(shard))
    return dataset


def withdrawn_list(
    home: Location, keys: Keyring, versions: Callable[[], Iterable[Dataset]] = list
) -> Withdrawn:
    """The list in that folder. Format 2 is a part of today's, and format 1 is converted once.

    Format 1 had plain hashes, which counting can reverse, and left its patients in older versions.
    """
    if not (file := home / Withdrawn.FILE).exists():
        return Withdrawn()
    listed = parse_json(Withdrawn, content := file.read(), str(file))
    if json.loads(content).get("format_version") != 1:
        return Withdrawn(**listed.model_dump(exclude={"format_version"}))
    unerased, key = {}, keys.first()
    for dataset in versions():
        with suppress(DamagedShard):  # it gives nobody's records
            ids = {entry.row: hashed(entry.patient_id or entry.id) for entry in dataset.entries}
            if rows := {row for row, digest in ids.items() if digest in listed.digests}:
                unerased[dataset.manifest.folder] = frozenset(rows)
    digests = frozenset(keyed(digest, key) for digest in listed.digests)
    converted = Withdrawn(key=key.fingerprint, digests=digests, unerased=unerased)
    with suppress(PermissionError), home.lock():  # storage that is only read
        if file.read() == content:
            converted.write(home)
    return converted


def was_drawn_with(dataset: Dataset, draw: tuple[int, Shares]) -> bool:
    """Whether this draw gave its splits. Earlier releases noted none, and hashed ids as stored."""
    if dataset.manifest.draw:
        return dataset.manifest.draw == draw
    return all(e.split == split_of(e.patient_id or e.id, *draw) for e in dataset.each_entry())


def bare_images(record: Record) -> list[bytes]:
    """A record's images without the tags that the first release stored with them."""
    return [*map(without_tags, record.images)]


def had_another_key(latest: Dataset, pseudonyms: Mapping[str, str]) -> bool:
    """Whether its crops now get other pseudonyms. The first release did not note its key."""
    earlier = {picture: e.id for e in latest.entries for picture in latest.pictures[e.row]}
    same = [earlier[p].startswith(name) for p, name in pseudonyms.items() if p in earlier]
    return bool(same) and not any(same)


def former_review(name: str) -> Path:
    """Where the first release left a build's review, which was in the current folder."""
    return Path(f"{name}-review")


def move_review(old: Path, folder: Path) -> None:
    if not folder.exists():
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        shutil.move(old, folder)
        log.info(f"Moved {old} to {folder}")


def erase_shared_pictures(review: Path) -> None:
    """Erases the folders in which the first release kept all examinations' pictures together."""
    for shared in ("pictures", "ocr"):
        shutil.rmtree(review / shared, ignore_errors=True)


def is_read_as_today(format_version: int) -> bool:
    """Whether a fetched study had today's checks and frames. An older one is fetched again."""
    return format_version > 2
