"""A model's answer for one record, as data. The service's gateway reads this without torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

Triage = Literal["refer", "nothing found", "ungradable"]


@dataclass(frozen=True)
class FindingProbability:
    finding: str
    probability: float
    """Calibrated on the validation records."""
    stated: bool
    check: bool
    """It is near its threshold, so a clinician should look for it."""
    scale: str | None = None
    """Findings of one scale are grades, of which at most one is stated."""


@dataclass(frozen=True)
class StatementProbability:
    topic: str
    text: str
    probability: float
    """That the true report has it, calibrated on the validation records."""
    stated: bool
    """The draft says it. At most one statement of a topic is stated."""
    basis: Literal["image", "routine"]
    """`routine` is usual wording that the model cannot judge, and so never states by itself."""
    offered: bool
    """The draft has a blank for its topic, and this is the usual wording for that blank."""
    urgent: bool


@dataclass(frozen=True)
class Decision:
    """What a labeller makes of one record, before anything is written."""

    keywords: list[str]
    probabilities: np.ndarray
    """One for every phrase that the model knows."""
    findings: Sequence[FindingProbability] = ()
    grades: tuple[tuple[str, str], ...] = ()
    """The name and the band of each declared grade."""
    statements: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The probability of each statement of its template."""
    found: Sequence[Sequence[int]] = ()
    """The template's findings that are above their thresholds, the furthest first."""
    health: float = 0
    """The probability that the record has none of the findings that the model knows."""
    has_finding: bool = False


@dataclass(frozen=True)
class Prediction:
    report: str | None
    """None from a keyword predictor, and if the model abstained."""
    keywords: list[str] = field(default_factory=list)
    """The keywords or findings that the report was written from. A model may read none."""
    keyword_source: Literal["expert", "predicted"] | None = None
    abstained: bool = False
    """An image is unlike the training images, so the answer is withheld."""
    warnings: list[str] = field(default_factory=list)
    findings: list[FindingProbability] = field(default_factory=list)
    """Every finding that the model knows, the likeliest first. The papers' models know none."""
    grades: dict[str, str] = field(default_factory=dict)
    """The band of each grade that its dataset declared."""
    blanks: list[str] = field(default_factory=list)
    """What the report leaves for the clinician to fill in, in order."""
    statements: list[StatementProbability] = field(default_factory=list)
    """Every statement of its template, in the draft's order. A decoder has none."""
    assessed: list[str] = field(default_factory=list)
    """The topics that it judged from the images."""
    triage: Triage | None = None
    """None from the papers' models."""
    abnormal: float | None = None
    """From 0 to 1, by which records can be ranked. It is no calibrated probability."""

    @property
    def text(self) -> str:
        """The report, or a keyword predictor's phrases."""
        return ", ".join(self.keywords) if self.report is None else self.report
