"""What `evaluate` returns, and the tables in which it is shown."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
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
from eyescribe.scoring.keywords import KeywordScores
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

    def parts(self) -> list[Part]:
        synthetic = " (synthetic)" if self.synthetic else ""
        parts: list[Part] = [
            f"{self.dataset}{synthetic}, {self.split} split: {self.records} records of "
            f"{self.patients} patients. In brackets, 95% intervals."
        ]
        if self.rows:
            how = ", the model's from predicted keywords," if self.keyword_source else ""
            parts += [f"Reports{how} in {self.tokens}", score_table(self.rows, self.intervals)]
            if self.character_rows:
                parts += [
                    "In characters",
                    score_table(self.character_rows, self.character_intervals),
                ]
            gaps = [
                (name.replace("_", " "), row["bleu4"]) for name, row in self.differences.items()
            ]
            cells = [
                [name, with_interval(g.value, g.interval, "+"), number(g.p)] for name, g in gaps
            ]
            parts += [TextTable(["Model minus", "BLEU-4", "p"], cells)]
            parts += finding_tables(self.findings, self.urgent_misses, self.invented)
        if self.keyword_rows:
            scores = score_table(self.keyword_rows, self.keyword_intervals)
            parts += [f"Keywords at τ {self.threshold}", scores]
        return parts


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
        header = ["Finding", "True", "Stated", "Right", "Wrong side", "Precision", "Recall", "F1"]
        lines = [
            [
                f.finding + " (urgent)" * f.urgent,
                *(f.true, f.stated, f.right, f.wrong_side),
                *(number(f.precision), number(f.recall), with_interval(f.f1, f.f1_interval)),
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
