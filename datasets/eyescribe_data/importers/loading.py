"""Reading and checking the images of many records, in batches of bounded size."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from eyescribe_data.batches import batched
from eyescribe_data.errors import InputError
from eyescribe_data.images import MAX_BYTES, open_image, pixel_digest
from eyescribe_data.store import SHARD_ROWS

BATCH_IMAGES = 128
BATCH_BYTES = 32 * 2**20
SHARD_BYTES = 128 * 2**20
MAX_RECORD_BYTES = 4 * MAX_BYTES


class Loaded(NamedTuple):
    contents: list[bytes]
    pixel_digests: list[bytes]
    fault: str | None = None


def load(files: Sequence[Path]) -> Loaded:
    loaded = Loaded([], [])
    try:
        for file in files:
            content, image = open_image(file)
            loaded.contents.append(content)
            loaded.pixel_digests.append(pixel_digest(image))
            if sum(map(len, loaded.contents)) > MAX_RECORD_BYTES:
                raise InputError(f"its images exceed {MAX_RECORD_BYTES >> 20} MiB. Reduce them.")
    except InputError as error:
        return Loaded([], [], str(error))
    return loaded


def plan(records: Sequence[Sequence[Path]]) -> tuple[list[list[Sequence[Path]]], int]:
    """The batches, and the rows of a shard. Both are held in memory, so large files get fewer."""
    sizes = [sum(file.stat().st_size for file in files) for files in records]
    batches: list[list[Sequence[Path]]] = []
    images = weight = 0
    for files, size in zip(records, sizes, strict=True):
        if not batches or images + len(files) > BATCH_IMAGES or weight + size > BATCH_BYTES:
            batches.append([])
            images = weight = 0
        batches[-1].append(files)
        images, weight = images + len(files), weight + size

    rows = SHARD_ROWS
    while rows > 1 and any(sum(shard) - max(shard) > SHARD_BYTES for shard in batched(sizes, rows)):
        rows //= 2
    return batches, rows
