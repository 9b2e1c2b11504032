"""What workers are sent, and what they send back. None of it needs torch to unpickle."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eyescribe.bundle import Card
from eyescribe.cluster.sizing import Placement
from eyescribe.features import FeatureCache, Grid
from eyescribe.objective import Objective, objective_of
from eyescribe.recipes.schema import Recipe
from eyescribe_data.images import to_pixels
from eyescribe_data.record import Flow
from eyescribe_data.storage import Location, Shards
from eyescribe_data.store import Entry

PREDICTIONS = "validation.json"
"""In the best epoch's folder: a table of the validation records' true and generated text."""
IMAGE_PROFILE = "images.json"
"""There too."""

Figures = dict[str, Any]
"""Scores of reports, or of keywords."""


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


class Example(NamedTuple):
    row: int
    target: list[int]
    """A report's token ids, or the numbers of its keywords."""
    terms: int
    """How many the loss sums for it."""
    keywords: Sequence[str] = ()
    flow: Flow | None = None


class Inheritance(NamedTuple):
    """An earlier model's weights."""

    weights: bytes
    rows: dict[int, int]
    """Its class for each of ours that it has."""
    share: float
    """Of our words or keywords."""


@dataclass(frozen=True)
class Job:
    """It holds nothing of the test split."""

    card: Card
    inputs: CachedFeatures | Pixels
    encoder_weights: Location
    placement: Placement
    training: list[Example] = field(default_factory=list)
    """In order of record id."""
    validation: list[Entry] = field(default_factory=list)
    constant: float = 0
    """What the best constant answer scores on validation."""
    word_vectors: dict[int, np.ndarray] = field(default_factory=dict)
    inheritance: Inheritance | None = None
    first: "Job | None" = None
    """That of the keyword predictor, which must end before this one starts."""
    keyword_predictor: Location | None = None
    """The weights that it leaves."""

    @property
    def objective(self) -> Objective:
        return objective_of(self.recipe)

    @property
    def coverage(self) -> dict[str, float]:
        """The shares of the vocabulary that do not start at random."""
        shares = {"inherited_share": self.inheritance.share} if self.inheritance else {}
        if self.word_vectors:
            shares["word_vector_share"] = len(self.word_vectors) / len(self.card.vocabulary)
        return shares

    @property
    def recipe(self) -> Recipe:
        return self.card.recipe

    def ends_with(self, epoch: "Epoch") -> bool:
        train = self.recipe.train
        return epoch.number >= train.epochs or epoch.number - epoch.best.epoch == train.patience

    def with_recipe(self, recipe: Recipe) -> "Job":
        return replace(self, card=self.card.model_copy(update={"recipe": recipe}))


@dataclass(frozen=True)
class Validation:
    scores: Figures
    """With predicted keywords at `threshold`, if the model has keywords."""
    threshold: float | None = None
    by_threshold: dict[float, Figures] = field(default_factory=dict)
    with_own_keywords: Figures | None = None
    """With each record's expert or derived keywords. Nothing is chosen by these."""


@dataclass(frozen=True)
class Best:
    """The epoch with the highest validation score so far; of equals, the first."""

    epoch: int
    validation: Validation
    folder: Location


@dataclass(frozen=True)
class Epoch:
    number: int
    """From 1."""
    train_loss: float
    learning_rate: float
    seconds: float
    validation: Validation
    best: Best
