"""Finding the images that a table names, and reading them in batches of bounded size."""

import os
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from eyescribe_data.batches import batched
from eyescribe_data.errors import InputError
from eyescribe_data.images import MAX_BYTES, open_image, pixel_digest
from eyescribe_data.store import SHARD_ROWS

BATCH_IMAGES = 128
BATCH_BYTES = 32 * 2**20
SHARD_BYTES = 128 * 2**20
MAX_RECORD_BYTES = 4 * MAX_BYTES


class ImageFolder:
    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise InputError(f"There is no image folder {path}. Pass the right one with --images.")
        self.path, self.root = path, path.resolve()
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, name: str) -> Path:
        """Under `root`. As on Windows, either slash will do, and case does not matter."""
        written = PureWindowsPath(name)
        readings = [written.parts]
        if written.drive:  # it is from another machine, so only its end can apply here
            readings = [written.parts[start:] for start in range(1, len(written.parts))]
        for parts in readings:
            with suppress(OSError, ValueError, RuntimeError):  # not a possible file name
                path = self.root
                for part in parts:
                    path = self._child(path, part.replace("\\", "/"))
                real = path.resolve()
                if not real.is_relative_to(self.root):
                    raise InputError(
                        f"image {name} is not in {self.path}, but outside it. Copy it there, "
                        "or pass a folder that holds it with --images."
                    )
                if real.is_file():
                    return real
        raise InputError(
            f"image {name} is not in {self.path}. Pass the right folder with --images."
        )

    def _child(self, folder: Path, name: str) -> Path:
        if os.path.lexists(folder / name) or not folder.resolve().is_relative_to(self.root):
            return folder / name
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for entry in folder.iterdir():
                listing.setdefault(_folded(entry.name), []).append(entry.name)
        alike = self._listings[folder].get(_folded(name), [])
        return folder / (alike[0] if len(alike) == 1 else name)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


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
