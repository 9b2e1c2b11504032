"""A trained model as a folder that needs no dataset and no network."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from eyescribe.outliers import ImageProfile
from eyescribe.recipes.schema import Recipe
from eyescribe_data.documents import Document, Section, parse_json
from eyescribe_data.errors import InputError
from eyescribe_data.findings.lexicon import Lexicon
from eyescribe_data.record import FLOW_FIELDS, Flow
from eyescribe_data.store import Dataset, Manifest
from eyescribe_data.text import Language, Tokenizer

CARD = "bundle.json"
GENERATOR = "generator.safetensors"
KEYWORD_PREDICTOR = "keyword-predictor.safetensors"
ENCODER = "encoder.safetensors"

MAX_DEVIATIONS = 10


class TrainingData(Section):
    name: str
    version: int
    fingerprint: str
    synthetic: bool

    @classmethod
    def of(cls, manifest: Manifest) -> "TrainingData":
        return cls(**manifest.model_dump(include=set(cls.model_fields)))

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"

    def among(self, datasets: Sequence[Dataset]) -> Dataset | None:
        """The first with the same records, whatever its name and version."""
        return next((d for d in datasets if d.manifest.fingerprint == self.fingerprint), None)


class KnownKeywords(Section):
    phrases: list[str]
    """What the predictor's outputs stand for."""
    counts: list[int]
    """Of training records with each phrase."""
    records: int
    threshold: float = 0.5
    """τ: the best of the recipe's on validation."""
    lexicon: Lexicon | None
    """That derived them from the reports. None if they were experts'."""

    @classmethod
    def of(cls, training: Sequence[Sequence[str]], lexicon: Lexicon | None) -> "KnownKeywords":
        counts = Counter(phrase for keywords in training for phrase in set(keywords))
        phrases = sorted(counts)
        ordered = [counts[phrase] for phrase in phrases]
        return cls(phrases=phrases, counts=ordered, records=len(training), lexicon=lexicon)

    @property
    def origin(self) -> Literal["expert", "derived"]:
        return "derived" if self.lexicon else "expert"


class FlowStatistics(Section):
    """Of the values that the training split has."""

    mean: dict[str, float]
    deviation: dict[str, float]

    @classmethod
    def of(cls, training: Sequence[Flow | None]) -> "FlowStatistics":
        mean, deviation = {}, {}
        for name in FLOW_FIELDS:
            if values := [v for flow in training if flow and (v := flow[name]) is not None]:
                mean[name], deviation[name] = (
                    statistics.fmean(values),
                    statistics.pstdev(values) or 1,
                )
        return cls(mean=mean, deviation=deviation)

    def under(self, other: "FlowStatistics") -> "FlowStatistics":
        """The other's, and these where it has none."""
        return FlowStatistics(
            mean=self.mean | other.mean, deviation=self.deviation | other.deviation
        )

    def standardise(self, flow: Flow | None) -> list[float]:
        """NaN where unmeasured. Clipped, so that a slip of the pen cannot swamp the image."""
        values = dict.fromkeys(FLOW_FIELDS, math.nan)
        for name, value in (flow or {}).items():
            if value is not None and name in self.mean:
                standard = (value - self.mean[name]) / self.deviation[name]
                values[name] = max(-MAX_DEVIATIONS, min(standard, MAX_DEVIATIONS))
        return list(values.values())


class Card(Document):
    """Everything in a bundle but the weights."""

    recipe: Recipe
    dataset: TrainingData
    earlier_datasets: tuple[TrainingData, ...] = ()
    """Those of the models that it continues, oldest first."""
    channels: int
    """Of the encoder's features."""
    language: Language
    dictionary: list[str]
    vocabulary: list[str]
    keywords: KnownKeywords | None = None
    flow: FlowStatistics | None = None
    images: ImageProfile | None = None
    """Set when training ends, as it depends on the encoder's final weights."""

    @property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.language, tuple(self.dictionary), self.recipe.text.keep)

    @property
    def files(self) -> list[str]:
        """Of its weights."""
        generator = [GENERATOR] if self.recipe.traits.writes else []
        return [ENCODER, *generator, *([KEYWORD_PREDICTOR] if self.keywords else [])]

    def with_threshold(self, threshold: float | None) -> "Card":
        keywords = self.keywords and self.keywords.model_copy(update={"threshold": threshold})
        return self.model_copy(update={"keywords": keywords})


def read_card(folder: Path) -> Card:
    def needed(name: str) -> Path:
        if not (folder / name).is_file():
            raise InputError(f"{folder} is not a whole bundle: it has no {name}. Check the path.")
        return folder / name

    card = parse_json(Card, needed(CARD).read_bytes(), str(folder / CARD))
    for name in card.files:
        needed(name)
    return card
