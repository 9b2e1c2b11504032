"""What the API answers. These classes are its OpenAPI schema."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from eyescribe.bundle import Card
from eyescribe.caveats import Caveat
from eyescribe.explanation.words import Explanation
from eyescribe.references import ModelSource
from eyescribe_data.text import Language


class _Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Refusal(_Reply):
    detail: str
    """The cause, and what to do about it."""


class ModelInfo(_Reply):
    name: str
    version: str | None
    """In the registry. Null for a bundle folder or a run."""
    language: Language
    synthetic: bool
    """It was trained on synthetic data."""

    @staticmethod
    def of(source: ModelSource, card: Card) -> "ModelInfo":
        language, synthetic = card.language, card.dataset.synthetic
        return ModelInfo(
            name=source.name, version=source.version, language=language, synthetic=synthetic
        )


class ModelDetails(ModelInfo):
    writes_reports: bool
    reads_flow: bool
    known_keywords: list[str]
    """Those that it can predict. A model that writes reports reads them too."""
    threshold: float | None
    """Its own τ."""

    @staticmethod
    def of(source: ModelSource, card: Card) -> "ModelDetails":
        return ModelDetails(
            **ModelInfo.of(source, card).model_dump(),
            writes_reports=card.recipe.traits.writes,
            reads_flow=card.recipe.traits.reads_flow,
            known_keywords=card.keywords.phrases if card.keywords else [],
            threshold=card.keywords.threshold if card.keywords else None,
        )


class Models(_Reply):
    models: list[ModelDetails]
    saves_corrections: bool
    warnings: list[str]
    """Why a version is not served, or the registry is not followed."""


class PredictedKeyword(_Reply):
    keyword: str
    probability: float


class Keywords(_Reply):
    model: ModelInfo
    draft: Literal[True] = True
    """A model wrote this, and a clinician must check it."""
    keywords: list[str]
    """Those that a report is written from: the request's, or else the predicted ones."""
    predicted_keywords: list[PredictedKeyword]
    """Those above τ, and the most probable in any case. In falling order."""
    threshold: float | None
    """The τ that was used."""
    warnings: list[str]
    caveats: list[Caveat]
    """The same warnings, as codes."""


class Report(Keywords):
    report: str | None
    """Null from a keyword predictor."""
    keyword_source: Literal["expert", "predicted"] | None
    explanation: Explanation | None
    """With `explain`."""


class Saved(_Reply):
    id: str
    """The record's. It follows from the images, so saving them again replaces it."""
