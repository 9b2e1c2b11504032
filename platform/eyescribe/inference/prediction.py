"""A model's answer for one record, as data. The service's gateway reads this without torch."""

from dataclasses import dataclass, field
from typing import Literal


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

    @property
    def text(self) -> str:
        """The report, or a keyword predictor's phrases."""
        return ", ".join(self.keywords) if self.report is None else self.report
