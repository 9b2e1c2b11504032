"""What the gateway sends a replica, and what the API answers. Replies are its OpenAPI schema."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import Form
from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from eyescribe.explanation.evidence import Evidence
from eyescribe.explanation.words import Explanation
from eyescribe.inference.bundle import BundleMetadata
from eyescribe.inference.prediction import FindingProbability, StatementProbability, Triage
from eyescribe.inference.statements import Chosen, Composition
from eyescribe.inference.warnings import Caveat
from eyescribe.registry.source import ModelSource
from eyescribe_data.preprocessing import Region
from eyescribe_data.record import Eye, Flow
from eyescribe_data.text import Language

Statements = Annotated[
    str,
    Form(
        max_length=100_000,
        description='Your own statement for some topics, as JSON such as {"disc": "The disc is '
        'pale"}. An empty text leaves its topic out.',
    ),
]


@dataclass(frozen=True, repr=False)  # so that no log line can show one
class DraftRequest:
    source: ModelSource
    """The gateway chooses the version, so all replicas change to a new one at the same moment."""
    pixels: np.ndarray
    keywords: list[str] | None = None
    """If None, a model that needs them predicts them."""
    flow: Flow | None = None
    threshold: float | None = None
    explain: bool = False
    keywords_only: bool = False
    anyway: bool = False
    eye: Eye | None = None
    regions: Sequence[Region] = ()
    """The part of each image that `pixels` show. It is given only when evidence is asked for."""
    statements: Chosen | None = None
    files: int | None = None
    """How many files the images came in, since a volume's slices count as one."""


class Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Refusal(Reply):
    detail: str
    """The cause, and what to do about it."""
    code: str | None = None
    """For some causes, a name by which a page can translate it."""
    items: list[str] = []


class ModelInfo(Reply):
    name: str
    version: str | None
    """In the registry. Null for a bundle folder or a run."""
    language: Language
    synthetic: bool
    """It was trained on synthetic data."""

    @staticmethod
    def of(source: ModelSource, metadata: BundleMetadata) -> "ModelInfo":
        language, synthetic = metadata.language, metadata.synthetic
        return ModelInfo(
            name=source.name, version=source.version, language=language, synthetic=synthetic
        )


class ModelDetails(ModelInfo):
    writes_reports: bool
    reads_flow: bool
    decides_findings: bool
    """Its keywords are findings, each with a calibrated probability and its own threshold."""
    known_keywords: list[str]
    """Those that it can predict. A model that writes reports reads them too."""
    threshold: float | None
    """Its own τ."""

    @staticmethod
    def of(source: ModelSource, metadata: BundleMetadata) -> "ModelDetails":
        return ModelDetails(
            **ModelInfo.of(source, metadata).model_dump(),
            writes_reports=metadata.drafts,
            reads_flow=bool(metadata.flow),
            decides_findings=bool(metadata.findings or metadata.template),
            known_keywords=metadata.keywords.phrases if metadata.keywords else [],
            threshold=metadata.keywords.threshold if metadata.keywords else None,
        )


class Models(Reply):
    models: list[ModelDetails]
    saves_corrections: bool
    has_worklist: bool
    user: str | None
    """Whose personal token asked."""
    warnings: list[str]
    """Why a version is not served, or the registry is not followed."""


class PredictedKeyword(Reply):
    keyword: str
    probability: float


class Keywords(Reply):
    model: ModelInfo
    draft: Literal[True] = True
    """A model wrote this, and a clinician must check it."""
    keywords: list[str]
    """Those that a report is written from: the request's, or else the predicted ones."""
    predicted_keywords: list[PredictedKeyword]
    """Those above τ, in falling order. There may be none."""
    threshold: float | None
    """The τ that was used."""
    findings: list[FindingProbability]
    """Every finding that the model knows, the likeliest first. The papers' models know none."""
    grades: dict[str, str]
    """The band of each grade that its dataset declared."""
    evidence: list[Evidence]
    """With `evidence`, where each finding and each likely statement was found."""
    triage: Triage | None
    """Null from the papers' models."""
    abnormal: float | None
    """From 0 to 1, by which records can be ranked. It is no calibrated probability."""
    abstained: bool
    """An image is unlike the training images, so the answer is withheld. `anyway` overrules it."""
    warnings: list[str]
    caveats: list[Caveat]
    """The same warnings, as codes."""


class Report(Keywords):
    report: str | None
    """Null from a keyword predictor, and if the model abstained."""
    blanks: list[str]
    """What the report leaves for the clinician to fill in, in order."""
    statements: list[StatementProbability]
    """Every statement of its template, in the draft's order. A decoder has none."""
    assessed: list[str]
    """The topics that it judged from the images."""
    note: str | None
    """For a decoder's draft, what must be copied with it: that its wording was not checked."""
    keyword_source: Literal["expert", "predicted"] | None
    explanation: Explanation | None
    """With `explain`."""
    handle: str | None = None
    """For a draft of statements, what `amendments` takes in place of the images."""
    composition: SkipJsonSchema[Composition | None] = Field(default=None, exclude=True)
    """What a pilot stores, so that it can offer the statements without the model."""


class Amended(Reply):
    report: str
    blanks: list[str]
    statements: list[StatementProbability]
    keywords: list[str]
    """The findings that it states."""


Ask = Callable[[DraftRequest], Coroutine[Any, Any, Report]]


class Saved(Reply):
    id: str
    """The record's. It follows from the images and the patient. An import takes its last save."""
