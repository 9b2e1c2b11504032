"""What training reads: a frozen encoder's cached features, or else a dataset's pixels.

The cache knows an image by its pixels, so every version, split and dataset that has it shares its
features. An encoder's folder, `features/@FINGERPRINT`, holds segments of up to 128 images: a
`HEADER`, and then each image's float16 features. So one request reads an image, and an image can
be erased without moving the others from under a run that is reading them.
"""

import uuid
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from eyescribe.recipes.schema import Encoder
from eyescribe_data.dataset import Dataset
from eyescribe_data.shards import DamagedShard, RowReader, noticing_damage
from eyescribe_data.storage import Location, OpenFiles

SEGMENT_IMAGES = 128
HEADER = np.dtype(
    [
        ("grid", "<u4", 2),
        ("pictures", "S16", SEGMENT_IMAGES),  # empty for a slot that is unused or erased
        ("checksums", "<u4", SEGMENT_IMAGES),
    ]
)
_SUFFIX = ".features"


class Grid(NamedTuple):
    """The shape of one image's features."""

    patches: int
    channels: int

    @property
    def nbytes(self) -> int:
        return 2 * self.patches * self.channels


class Slot(NamedTuple):
    segment: str
    number: int
    checksum: int


class Wanted(NamedTuple):
    """An image that the cache lacks, and where a dataset has it."""

    picture: str
    row: int
    image: int


@dataclass(frozen=True)
class FeatureCache:
    folder: Location

    @classmethod
    def of(cls, storage: Location, encoder_fingerprint: str) -> "FeatureCache":
        return cls(storage / "features" / f"@{encoder_fingerprint}")

    @classmethod
    def every(cls, storage: Location) -> list["FeatureCache"]:
        home = storage / "features"
        return [cls(home / name) for name in home.names() if name.startswith("@")]

    def add(self, features: Mapping[str, bytes], grid: Grid) -> None:
        """Store one segment, from each picture's float16 (patch, channel)."""
        header, count = np.zeros((), HEADER), len(features)
        header["grid"] = grid
        header["pictures"][:count] = list(features)
        header["checksums"][:count] = [*map(_checksum, features, features.values())]
        content = b"".join([header.tobytes(), *features.values()])
        (self.folder / f"{uuid.uuid4().hex}{_SUFFIX}").write(content)

    def view(self, dataset: Dataset) -> "CachedFeatures":
        """What it has now of a dataset's records."""
        slots: dict[str, Slot] = {}
        grid = Grid(0, 0)
        for name, header in self._headers().items():
            if header is not None and name.endswith(_SUFFIX):
                grid, checksums = Grid(*header["grid"].tolist()), header["checksums"].tolist()
                slots |= {p: Slot(name, n, checksums[n]) for n, p in _pictures(header)}
        records = {}
        missing: dict[str, Wanted] = {}
        for row, pictures in enumerate(dataset.pictures):
            if row in dataset.withdrawn:
                continue
            if lacking := {p: Wanted(p, row, n) for n, p in enumerate(pictures) if p not in slots}:
                missing |= lacking
            else:
                records[row] = [(picture, slots[picture]) for picture in pictures]
        return CachedFeatures(self.folder, grid, records, list(missing.values()))

    def pictures(self) -> set[str]:
        headers = (header for header in self._headers().values() if header is not None)
        return {picture for header in headers for _, picture in _pictures(header)}

    def keep_only(self, pictures: Collection[str]) -> None:
        """Erases the rest, also from files that a killed writer left. Callers must take turns."""
        for name, header in self._headers().items():
            file, held = self.folder / name, [] if header is None else list(_pictures(header))
            doomed = [number for number, picture in held if picture not in pictures]
            if len(doomed) == len(held) or (doomed and not name.endswith(_SUFFIX)):
                file.delete_file()
            elif doomed:
                content = np.frombuffer(file.read(), np.uint8).copy()
                header = content[: HEADER.itemsize].view(HEADER)[0]
                size, images = Grid(*header["grid"].tolist()).nbytes, content[HEADER.itemsize :]
                for number in doomed:
                    header["pictures"][number], header["checksums"][number] = b"", 0
                    images[number * size : (number + 1) * size] = 0
                file.write(content.tobytes())

    def _headers(self) -> dict[str, Any]:
        """By file. It is None for one that is cut short, or has just been deleted."""

        def header(name: str) -> Any:
            file = self.folder / name
            with suppress(DamagedShard), noticing_damage(file, ""), file.open() as opened:
                return np.frombuffer(opened.read_at(HEADER.itemsize, 0), HEADER)[0]
            return None

        names = self.folder.names()
        return dict(zip(names, OpenFiles(self.folder).map(header, names), strict=True))


def _pictures(header: Any) -> Iterator[tuple[int, str]]:
    return ((n, p.decode("latin-1")) for n, p in enumerate(header["pictures"].tolist()) if p)


def _checksum(picture: str, content: bytes) -> int:
    """It covers the picture's name too, so a damaged header cannot give another's features."""
    return zlib.crc32(content, zlib.crc32(picture.encode()))


@dataclass(frozen=True)
class CachedFeatures:
    """A dataset's part of a cache."""

    folder: Location
    grid: Grid
    records: Mapping[int, list[tuple[str, Slot]]]
    """By row, for each record that has all its images here."""
    missing: list[Wanted]

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return CachedFeatures, (self.folder, self.grid, self.records, [])

    @cached_property
    def _files(self) -> OpenFiles:
        return OpenFiles(self.folder)

    def has(self, rows: Collection[int]) -> bool:
        return all(row in self.records for row in rows)

    def read(self, rows: Sequence[int], threads: int = 1) -> list[np.ndarray]:
        """These rows' features, each float16 (image, patch, channel). It needs no `threads`."""
        runs = [_adjacent(self.records[row]) for row in rows]
        parts = iter(self._files.map(self._read, (run for own in runs for run in own)))
        return [self.restore(b"".join(islice(parts, len(own)))) for own in runs]

    def _read(self, run: list[tuple[str, Slot]]) -> bytes:
        first, size = run[0][1], self.grid.nbytes
        file = self.folder / first.segment
        remedy = "It is a cache: delete that file, and run this again."
        with noticing_damage(file, remedy), self._files.open(file) as opened:
            content = opened.read_at(len(run) * size, HEADER.itemsize + first.number * size)
            for n, (picture, slot) in enumerate(run):
                if _checksum(picture, content[n * size : (n + 1) * size]) != slot.checksum:
                    raise ValueError("its checksum differs")
        return content

    def restore(self, content: bytes | memoryview) -> np.ndarray:
        return np.frombuffer(content, np.float16).reshape(-1, *self.grid)


def _adjacent(images: list[tuple[str, Slot]]) -> list[list[tuple[str, Slot]]]:
    """A record's images in runs that one request can read. As a rule there is one run."""
    runs: list[list[tuple[str, Slot]]] = []
    following = None
    for picture, slot in images:
        if (slot.segment, slot.number) != following:
            runs.append([])
        runs[-1].append((picture, slot))
        following = slot.segment, slot.number + 1
    return runs


@dataclass(frozen=True)
class Pixels:
    images: RowReader
    encoder: Encoder

    def read(self, rows: Sequence[int], threads: int) -> list[np.ndarray]:
        """These rows' pixels, each uint8 (image, row, column, RGB)."""
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(self.encoder.pixels, self.images.take(rows)))

    def restore(self, content: memoryview) -> np.ndarray:
        size = self.encoder.image_size
        return np.frombuffer(content, np.uint8).reshape(-1, size, size, 3)
