"""What `evaluate` returns, and the tables in which it is shown."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import chain
from typing import Any

from eyescribe.scoring.bootstrap import Difference, Interval
from eyescribe.scoring.display import (
    SCORE_NAMES,
    Part,
    Result,
    TextTable,
    number,
    score_cell,
    with_interval,
)
from eyescribe.scoring.findings import FindingScores, Invention, Miss
from eyescribe.scoring.grades import GradeScores
from eyescribe.scoring.keywords import KeywordScores
from eyescribe.scoring.objective import OBJECTIVES
from eyescribe.scoring.scorer import Row
from eyescribe_data.record import Split

Intervals = dict[str, dict[str, Interval | None]]
"""By row and score."""

LISTED = 20


@dataclass(repr=False)
class Evaluation(Result):
    dataset: str
    split: Split
    records: int
    patients: int
    synthetic: bool
    tokens: str
    keyword_source: str | None
    """`predicted`, if the `model` row's reports were written from keywords."""
    threshold: float | None
    warnings: list[str]
    left_out: int
    """The records of the split whose patient or picture training saw."""
    chosen_by: str
    """The validation score by which the model's epoch was chosen."""
    decides_findings: bool
    """If so, `keyword_rows` score its findings head, before any text is written."""
    rows: dict[str, Row] = field(default_factory=dict)
    intervals: Intervals = field(default_factory=dict)
    differences: dict[str, dict[str, Difference]] = field(default_factory=dict)
    """The model minus each control, by score."""
    character_rows: dict[str, Row] = field(default_factory=dict)
    character_intervals: Intervals = field(default_factory=dict)
    findings: list[FindingScores] = field(default_factory=list)
    urgent_misses: list[Miss] = field(default_factory=list)
    invented: list[Invention] = field(default_factory=list)
    keyword_rows: dict[str, KeywordScores] = field(default_factory=dict)
    keyword_intervals: Intervals = field(default_factory=dict)
    grades: dict[str, GradeScores] = field(default_factory=dict)

    def parts(self) -> list[Part]:
        synthetic = " (synthetic)" if self.synthetic else ""
        parts: list[Part] = [
            f"{self.dataset}{synthetic}, {self.split} split: {self.records} records of "
            f"{self.patients} patients. In brackets, 95% intervals. The model's epoch was chosen "
            f"by validation {OBJECTIVES[self.chosen_by].label}."
        ]
        if self.rows:
            from_keywords = self.keyword_source and not self.decides_findings
            how = ", the model's from predicted keywords," if from_keywords else ""
            parts += [f"Reports{how} in {self.tokens}", score_table(self.rows, self.intervals)]
            if self.character_rows:
                parts += [
                    "In characters",
                    score_table(self.character_rows, self.character_intervals),
                ]
            parts += [self._gaps()]
            parts += finding_tables(self.findings, self.urgent_misses, self.invented)
        if self.keyword_rows:
            scores = score_table(self.keyword_rows, self.keyword_intervals)
            own = "The findings head's decisions" if self.decides_findings else ""
            parts += [own or f"Keywords at τ {self.threshold}", scores]
        for name, grade in self.grades.items():
            lines = [[band, *row] for band, row in zip(grade.bands, grade.confusion, strict=True)]
            parts += [
                f"Grade of {name}: quadratic kappa {number(grade.kappa)}, and the exact band in "
                f"{grade.accuracy:.0%} of {grade.records} records",
                TextTable(["True \\ predicted", *grade.bands], lines),
            ]
        return parts

    def _gaps(self) -> TextTable:
        keys = [key for key in ("finding_f1", "bleu4") if key in self.rows["model"]]
        lines = []
        for name, gaps in self.differences.items():
            cells = (
                (with_interval(g.value, g.interval, "+"), number(g.p))
                for g in map(gaps.__getitem__, keys)
            )
            lines.append([name.replace("_", " "), *chain(*cells)])
        return TextTable(["Model minus", *chain(*((SCORE_NAMES[key], "p") for key in keys))], lines)


def score_table(
    rows: Mapping[str, Mapping[str, Any]], intervals: Mapping[str, Mapping[str, Any]]
) -> TextTable:
    """Of reports or of keywords, with a line for each score that the rows have."""
    lines = [
        [
            label,
            *(score_cell(key, row[key], intervals[name].get(key)) for name, row in rows.items()),
        ]
        for key, label in SCORE_NAMES.items()
        if all(key in row for row in rows.values())
    ]
    lines.append(["Distinct", *(row["distinct"] for row in rows.values())])
    return TextTable(["", *(name.replace("_", " ") for name in rows)], lines)


def finding_tables(
    findings: Sequence[FindingScores], misses: Sequence[Miss], invented: Sequence[Invention]
) -> list[Part]:
    parts: list[Part] = []
    if findings:
        header = ["Finding", "True", "Stated", "Right", "No side", "Wrong side", "Precision"]
        header += ["Recall", "F1", "Sensitivity", "Specificity"]
        lines = [
            [
                f.finding + " (urgent)" * f.urgent,
                *(f.true, f.stated, f.right, f.no_side, f.wrong_side),
                *(number(f.precision), number(f.recall), with_interval(f.f1, f.f1_interval)),
                *(number(f.sensitivity), number(f.specificity)),
            ]
            for f in findings
        ]
        parts.append(TextTable(header, lines))
    # Where no finding was read, "0 missed" would be a false comfort.
    listed: dict[str, Sequence[Any]] = {"Urgent findings missed": misses} if findings else {}
    for title, items in (listed | {"Invented claims": invented}).items():
        more = f". --json lists those after the first {LISTED}." if items[LISTED:] else ""
        parts.append(f"{title}: {len(items)}{more}")
        parts += ["  {}: {} ({})".format(*asdict(item).values()) for item in items[:LISTED]]
    return parts
