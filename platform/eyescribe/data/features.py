"""What training reads: a frozen encoder's cached features, or else a dataset's pixels.

The cache's shards mirror the dataset's, so a record has the same row in both.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from eyescribe.recipes.schema import Encoder
from eyescribe_data.documents import Document, parse_json
from eyescribe_data.storage import Location, Shards
from eyescribe_data.store import Dataset

COLUMN = "features"


class Grid(Document):
    """One image's features. As a file, it marks a cache as complete."""

    patches: int
    channels: int

    def unpack(self, content: bytes | memoryview) -> np.ndarray:
        """A record's stored features, as float16 (image, patch, channel)."""
        return np.frombuffer(content, np.float16).reshape(-1, self.patches, self.channels)


@dataclass(frozen=True)
class FeatureCache:
    shards: Shards

    @classmethod
    def of(cls, storage: Location, dataset: Dataset, encoder_fingerprint: str) -> "FeatureCache":
        manifest = dataset.manifest
        key = f"{manifest.fingerprint}-{manifest.shard_rows}-{encoder_fingerprint}"
        folder = storage / "features" / manifest.name / key
        return cls(Shards(folder, manifest.shard_rows, f"It is a cache: delete {folder}."))

    @staticmethod
    def folders_of(storage: Location, dataset: Dataset) -> list[Location]:
        """A dataset's caches, one for each encoder."""
        manifest = dataset.manifest
        home = storage / "features" / manifest.name
        return [home / key for key in home.names() if key.startswith(f"{manifest.fingerprint}-")]

    @property
    def _marker(self) -> Location:
        return self.shards.folder / "grid.json"

    def grid(self) -> Grid | None:
        """None until the cache is complete."""
        marker = self._marker
        return parse_json(Grid, marker.read(), str(marker)) if marker.exists() else None

    def complete(self, grid: Grid) -> None:
        self._marker.write(grid.model_dump_json().encode())

    def take(self, rows: Sequence[int], grid: Grid) -> list[np.ndarray]:
        values = self.shards.scalars(COLUMN, rows)
        return [grid.unpack(memoryview(value.as_buffer())) for value in values]


@dataclass(frozen=True)
class CachedFeatures:
    cache: FeatureCache
    grid: Grid

    def read(self, rows: Sequence[int], threads: int) -> list[np.ndarray]:
        return self.cache.take(rows, self.grid)

    def restore(self, content: memoryview) -> np.ndarray:
        return self.grid.unpack(content)


@dataclass(frozen=True)
class Pixels:
    shards: Shards
    encoder: Encoder

    def read(self, rows: Sequence[int], threads: int) -> list[np.ndarray]:
        with ThreadPoolExecutor(threads) as pool:
            images = self.shards.take("images", rows)
            return list(pool.map(self.encoder.pixels, images))

    def restore(self, content: memoryview) -> np.ndarray:
        size = self.encoder.image_size
        return np.frombuffer(content, np.uint8).reshape(-1, size, size, 3)
