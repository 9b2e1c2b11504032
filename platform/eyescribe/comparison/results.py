"""A comparison's figures: what --json prints, and what every format is made from."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from eyescribe.evaluation.health import TriageScores
from eyescribe.scoring.bootstrap import Difference, Estimate, Estimates, Interval
from eyescribe.scoring.findings import FindingScores, Invention, Miss
from eyescribe.scoring.scorer import Row, Scored
from eyescribe_data.record import Split
from eyescribe_data.text import Language

TESTED = ("finding_f1", "statement_f1", "bleu4")


@dataclass(frozen=True)
class Cell:
    value: float | None
    """The mean over seeds."""
    interval: Interval | None
    """The interval of that mean, from resampling patients."""
    sd: float | None
    """Over seeds. None for one."""


@dataclass(frozen=True)
class Seed:
    seed: int | None
    """None for the constant report and retrieval, as are the next two."""
    run_id: str | None
    model: str | None
    scores: Row
    character_scores: Row | None
    findings: list[FindingScores]
    urgent_misses: list[Miss]
    invented: list[Invention]
    triage: TriageScores | None


@dataclass(frozen=True)
class Line:
    name: str
    control: bool
    scores: dict[str, Cell]
    character_scores: dict[str, Cell]
    distinct: float
    seeds: list[Seed]
    behind: dict[str, Difference]
    """The table's subject minus this row, by score. Empty for the subject."""
    p_holm: float | None = None
    """Of that difference in BLEU-4, adjusted for the table's other models."""
    adjusted: dict[str, float] = field(default_factory=dict)
    """The same for each of the `TESTED` scores."""
    triage: dict[str, float | None] | None = None
    """Its sensitivity, specificity and AUROC, as means over seeds. The papers' models have none."""
    shuffled_bleu4: float | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Table:
    title: str
    description: str
    subject: str
    rows: list[Line]


@dataclass(frozen=True)
class Comparison:
    dataset: str
    synthetic: bool
    language: Language
    split: Split | Literal["all"]
    folds: int | None
    records: int
    patients: int
    tokens: str
    tables: list[Table]
    warnings: list[str]


def pooled(seeds: Sequence[Scored]) -> Estimates:
    return {key: Estimate.mean([s.estimates[key] for s in seeds]) for key in seeds[0].estimates}


def cells(seeds: Sequence[Estimates]) -> dict[str, Cell]:
    def cell(estimates: list[Estimate]) -> Cell:
        mean, values = Estimate.mean(estimates), [estimate.samples[0] for estimate in estimates]
        sd = statistics.stdev(values) if len(values) > 1 and mean.value is not None else None
        return Cell(mean.value, mean.interval, sd)

    return {key: cell([estimates[key] for estimates in seeds]) for key in seeds[0]}
