"""A training plan, and the epochs that come of it. None of it needs torch to unpickle."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from eyescribe.cluster.placement import Placement
from eyescribe.data.features import CachedFeatures, Pixels
from eyescribe.inference.bundle import ENCODER, KEYWORD_PREDICTOR, BundleMetadata, ImageProfile
from eyescribe.recipes.schema import Recipe
from eyescribe.scoring.objective import Objective
from eyescribe_data.batches import fitting
from eyescribe_data.cohorts import Cohort
from eyescribe_data.documents import Document
from eyescribe_data.record import Entry, Eye, Flow
from eyescribe_data.storage import Location

PREDICTIONS = "validation.json"
"""In the best epoch's folder: a table of the validation records' true and generated text."""
IMAGE_PROFILE = "images.json"
"""In the best epoch's folder: where the training images lie in the encoder's space."""
LEAST_PROFILED = 8
MANY_IMAGES = 32
"""A step has fewer records if they have more images than this, as volumes do."""

Figures = dict[str, Any]
"""Scores of reports, or of keywords."""


class Example(NamedTuple):
    row: int
    target: list[int]
    """A report's token ids, or the numbers of its keywords, with ~n for one not known."""
    terms: int
    """The number of terms that it adds to the loss."""
    keywords: Sequence[str] = ()
    flow: Flow | None = None
    is_cut: bool = False
    eye: Eye | None = None


class WarmStart(NamedTuple):
    """An earlier model's weights."""

    weights: bytes
    rows: dict[int, int]
    """For each of our words or keywords that the earlier model knows, its number there."""
    share: float
    """The share of our words or keywords that it knows."""


@dataclass(frozen=True)
class TrainingPlan:
    """All that a worker needs to train one model. It holds nothing of the test split."""

    metadata: BundleMetadata
    inputs: CachedFeatures | Pixels
    encoder_weights: Location
    placement: Placement
    training: list[Example] = field(default_factory=list)
    """The training records, in order of their ids."""
    validation: list[Entry] = field(default_factory=list)
    cohorts: dict[int, Cohort] = field(default_factory=dict)
    """By row, if the records were not all labelled alike."""
    parts: dict[str, range] = field(default_factory=dict)
    """The rows of each dataset, by its reference."""
    constant: float = 0
    """What the best constant answer scores on validation."""
    constant_bleu4: float | None = None
    """That of the best constant report, whatever the objective."""
    word_vectors: dict[int, np.ndarray] = field(default_factory=dict)
    earlier_weights: WarmStart | None = None
    first: "TrainingPlan | None" = None
    """The plan of the keyword predictor, which must end before this one starts."""
    keyword_predictor: Location | None = None
    """Where that predictor's weights are left."""

    @property
    def objective(self) -> Objective:
        return self.metadata.objective

    def rank(self, scores: Figures) -> float:
        """An epoch's merit by its validation scores. Of two epochs, the higher is kept."""
        if self.metadata.by_loss:
            return -scores.get("log_loss", math.inf)
        return self.objective.rank(scores)

    @property
    def coverage(self) -> dict[str, float]:
        """The shares of the vocabulary that do not start at random."""
        shares = {"inherited_share": self.earlier_weights.share} if self.earlier_weights else {}
        if self.word_vectors:
            shares["word_vector_share"] = len(self.word_vectors) / len(self.metadata.vocabulary)
        return shares

    @property
    def recipe(self) -> Recipe:
        return self.metadata.recipe

    @property
    def batch_size(self) -> int:
        train, records = self.recipe.train, self.passes * len(self.training)
        size = min(train.batch_size // self._bulk, records // train.min_steps)
        size, images = max(1, size), self.metadata.most_images
        return fitting(size, images) if images > MANY_IMAGES else size

    @property
    def _bulk(self) -> int:
        """How many records a volume counts as, in the size of a batch and of an epoch."""
        return self.metadata.most_images // 4 if self.metadata.by_slice else 1

    def at_once(self, records: int) -> int:
        """How many of so many records are held together. Of volumes, that is only a few."""
        return fitting(records, self.metadata.most_images)

    @property
    def rate_factor(self) -> float:
        """A batch that was shrunk gives a noisier gradient, so Adam's rate falls with its root."""
        train = self.recipe.train
        return (
            math.sqrt(self.batch_size * self._bulk / train.batch_size) if train.min_steps > 1 else 1
        )

    @property
    def passes(self) -> int:
        """How often an epoch goes over the training records."""
        return max(1, round(self.recipe.train.min_records / len(self.training) / self._bulk))

    def rows_by_camera(self) -> list[list[int]]:
        """The training rows of each dataset and cohort. Very small ones go with the largest."""
        groups = defaultdict(list)
        for row in (example.row for example in self.training):
            part = next((rows for rows in self.parts.values() if row in rows), None)
            groups[part, self.cohorts.get(row)].append(row)
        largest, *others = sorted(groups.values(), key=len, reverse=True)
        largest += (row for rows in others if len(rows) < LEAST_PROFILED for row in rows)
        return [largest, *(rows for rows in others if len(rows) >= LEAST_PROFILED)]

    def ends_with(self, epoch: "Epoch") -> bool:
        train = self.recipe.train
        return epoch.number >= train.epochs or epoch.number - epoch.best.epoch == train.patience

    def bundle_at(self, best: "Best") -> tuple[BundleMetadata, dict[str, Location]]:
        """The metadata of the best epoch's bundle, and where each of its weight files is."""
        images = ImageProfile.model_validate_json((best.folder / IMAGE_PROFILE).read())
        metadata = self.metadata.with_threshold(best.validation.threshold)
        fixed = {KEYWORD_PREDICTOR: self.keyword_predictor}
        fixed[ENCODER] = self.encoder_weights if self.recipe.encoder.frozen else None
        weights = {name: fixed.get(name) or best.folder / name for name in metadata.files}
        beats = self.objective.of(best.validation.scores) > self.constant
        own = {"images": images, "beats_constant": beats, "skill": best.validation.skill}
        return metadata.model_copy(update=own), weights

    def with_recipe(self, recipe: Recipe) -> "TrainingPlan":
        return replace(self, metadata=self.metadata.model_copy(update={"recipe": recipe}))


@dataclass(frozen=True)
class Validation:
    scores: Figures
    """With predicted keywords at `threshold`, if the model has keywords."""
    threshold: float | None = None
    by_threshold: dict[float, Figures] = field(default_factory=dict)
    with_own_keywords: Figures | None = None
    """With each record's expert or derived keywords. Nothing is chosen by these."""
    skill: dict[str, bool] = field(default_factory=dict)
    """By topic, whether the model can judge it. See `scoring.skill`."""
    by_dataset: dict[str, Figures] = field(default_factory=dict)
    """Of several datasets, each one's scores on the labels that it assessed."""


@dataclass(frozen=True)
class Best:
    """The epoch with the highest validation score so far; of equals, the first."""

    epoch: int
    validation: Validation
    folder: Location


@dataclass(frozen=True)
class Epoch:
    number: int
    """Epochs count from 1."""
    train_loss: float
    learning_rate: float
    seconds: float
    validation: Validation
    best: Best


class History(Document):
    """Epochs as they are stored."""

    epochs: list[Epoch]
