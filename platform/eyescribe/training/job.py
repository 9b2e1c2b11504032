"""What workers are sent, and what they send back. None of it needs torch to unpickle."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from eyescribe.bundle import Card
from eyescribe.cluster.placement import Placement
from eyescribe.features import FeatureCache, Grid
from eyescribe.recipes.schema import Recipe
from eyescribe.scores import Scores
from eyescribe_data.dataset import Entry
from eyescribe_data.images import to_pixels
from eyescribe_data.shards import Shards
from eyescribe_data.storage import Location

PREDICTIONS = "validation.json"
"""In the best epoch's folder: the generated report of each validation record, by id."""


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
    size: int

    def read(self, rows: Sequence[int], threads: int) -> list[np.ndarray]:
        with ThreadPoolExecutor(threads) as pool:
            images = self.shards.take("images", rows)
            return list(pool.map(partial(to_pixels, size=self.size), images))

    def restore(self, content: memoryview) -> np.ndarray:
        return np.frombuffer(content, np.uint8).reshape(-1, self.size, self.size, 3)


@dataclass(frozen=True)
class Job:
    """It holds nothing of the test split."""

    card: Card
    inputs: CachedFeatures | Pixels
    encoder_weights: Location
    training_rows: list[int]
    """In order of record id."""
    targets: list[list[int]]
    """The token ids of each training row."""
    validation: list[Entry]
    constant_bleu4: float
    """What the best constant report scores on validation."""
    placement: Placement

    @property
    def recipe(self) -> Recipe:
        return self.card.recipe

    def with_recipe(self, recipe: Recipe) -> "Job":
        return replace(self, card=self.card.model_copy(update={"recipe": recipe}))


@dataclass(frozen=True)
class Best:
    """The epoch with the highest validation BLEU-4 so far; of equals, the first."""

    epoch: int
    scores: Scores
    folder: Location


@dataclass(frozen=True)
class Epoch:
    number: int
    """From 1."""
    train_loss: float
    learning_rate: float
    seconds: float
    scores: Scores
    best: Best
    last: bool
