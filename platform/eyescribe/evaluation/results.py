"""What `evaluate` returns, and the tables in which it is shown."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field
from itertools import chain
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, Literal

from eyescribe.evaluation.health import TriageScores
from eyescribe.scoring.bootstrap import Difference, Interval
from eyescribe.scoring.display import (
    SCORE_NAMES,
    Part,
    Result,
    TextTable,
    number,
    p_value,
    score_cell,
    score_name,
    with_interval,
)
from eyescribe.scoring.findings import ACCURACY, FindingScores, Invention, Miss
from eyescribe.scoring.grades import GradeScores
from eyescribe.scoring.keywords import KeywordScores
from eyescribe.scoring.objective import rule_name
from eyescribe.scoring.scorer import Row
from eyescribe.scoring.statements import Disagreement, TopicScores
from eyescribe_data.record import Split

Intervals = dict[str, dict[str, Interval | None]]
"""By row and score."""

LISTED = 20


@dataclass(frozen=True)
class Answered:
    """The score of the records with the most familiar images."""

    share: float
    records: int
    value: float | None
    interval: Interval | None


@dataclass(frozen=True)
class Withholding:
    score: str
    withheld: int
    """The records for which a person would get no draft. All other scores include them."""
    answered: Answered
    """The rest."""
    curve: list[Answered]


@dataclass(frozen=True)
class GroupTest:
    group: str
    score: str
    value: float | None
    interval: Interval | None
    difference: Difference | None
    """The group minus all others."""
    p_holm: float | None
    """Adjusted for the number of groups."""


@dataclass(repr=False)
class Evaluation(Result):
    dataset: str
    split: Split | Literal["all"]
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
    truth: str
    """What the findings are scored against: `report`, `keywords`, or the names of columns."""
    withholding: Withholding
    rows: dict[str, Row] = field(default_factory=dict)
    intervals: Intervals = field(default_factory=dict)
    differences: dict[str, dict[str, Difference]] = field(default_factory=dict)
    """The model minus each control, by score."""
    character_rows: dict[str, Row] = field(default_factory=dict)
    character_intervals: Intervals = field(default_factory=dict)
    findings: list[FindingScores] = field(default_factory=list)
    urgent_misses: list[Miss] = field(default_factory=list)
    invented: list[Invention] = field(default_factory=list)
    topics: list[TopicScores] = field(default_factory=list)
    disagreements: list[Disagreement] = field(default_factory=list)
    """The records on which the statements and the lexicon's findings give different verdicts."""
    keyword_rows: dict[str, KeywordScores] = field(default_factory=dict)
    keyword_intervals: Intervals = field(default_factory=dict)
    grades: dict[str, GradeScores] = field(default_factory=dict)
    triage: TriageScores | None = None
    others: dict[str, "Evaluation"] = field(default_factory=dict)
    """Further datasets, and the records that have labels but no report, each scored on its own."""
    by: str | None = None
    groups: dict[str, "Evaluation"] = field(default_factory=dict)
    group_tests: list[GroupTest] = field(default_factory=list)
    path: str | None = None
    """The folder of the study report."""
    gallery: str | None = None
    """The page of single records, in a folder of its own."""

    @property
    def protocol(self) -> str:
        return "all records" if self.split == "all" else f"{self.split} split"

    def method(self) -> str:
        return (
            f"{self.dataset}{' (synthetic)' * self.synthetic}, {self.protocol}: {self.records} "
            f"records of {self.patients} patients. In brackets, 95% intervals. The model's epoch "
            f"was chosen by validation {rule_name(self.chosen_by)}."
        )

    def parts(self) -> list[Part]:
        report = [f"Study report: {Path(self.path, 'report.html')}"] if self.path else []
        report += [f"Gallery, which shows patients: {self.gallery}"] if self.gallery else []
        others = (part for name, own in self.others.items() for part in (f"\n{name}", *own.parts()))
        return [self.method(), *self.tables(), *others, *report]

    def tables(self) -> list[Part]:
        parts: list[Part] = []
        if self.rows:
            from_keywords = self.keyword_source and not self.decides_findings
            how = ", the model's from predicted keywords," if from_keywords else ""
            parts += [f"Reports{how} in {self.tokens}", score_table(self.rows, self.intervals)]
            if self.character_rows:
                parts += [
                    "In characters",
                    score_table(self.character_rows, self.character_intervals),
                ]
            parts += [self.gaps()]
            parts += finding_tables(self.findings, self.urgent_misses, self.invented)
            parts += statement_tables(self.topics, self.disagreements)
        if self.keyword_rows:
            scores = score_table(self.keyword_rows, self.keyword_intervals)
            own = "The findings head's decisions" if self.decides_findings else ""
            if not self.rows and self.truth != "keywords":
                own = f"Labels, against the records' {self.truth}"
            parts += [own or "Keywords" + f" at τ {self.threshold}" * bool(self.threshold), scores]
        if self.findings:
            parts += ["Diagnostic accuracy, on any side", accuracy_table(self.findings)]
        for name, grade in self.grades.items():
            parts += [agreement(name, grade), confusion_table(grade)]
        if self.triage:
            parts.append(triage_summary(self.triage))
        if self.withholding.withheld:
            parts.append(self.withheld())
        if self.group_tests:
            parts += [f"Subgroups by {self.by}", self.group_table()]
        return parts

    def withheld(self) -> str:
        score, answered = score_name(self.withholding.score), self.withholding.answered
        return (
            f"In use, {self.withholding.withheld} of the {self.records} records would get no "
            "draft, as an image is poor or unlike the training images. The other scores include "
            f"them. Without them: {score} {with_interval(answered.value, answered.interval)}."
        )

    def group_table(self) -> TextTable:
        lines = [
            [
                *(score_name(test.score), test.group),
                *(self.groups[test.group].records, self.groups[test.group].patients),
                with_interval(test.value, test.interval),
                with_interval(gap.value, gap.interval, "+") if (gap := test.difference) else "",
                p_value(test.p_holm),
            ]
            for test in self.group_tests
        ]
        header = ["Score", self.by or "", "Records", "Patients", "Value", "Minus the others", "p"]
        return TextTable(header, lines)

    def gaps(self) -> TextTable:
        keys = [key for key in ("finding_f1", "statement_f1", "bleu4") if key in self.rows["model"]]
        lines = []
        for name, gaps in self.differences.items():
            cells = (
                (with_interval(g.value, g.interval, "+"), p_value(g.p))
                for g in map(gaps.__getitem__, keys)
            )
            lines.append([name.replace("_", " "), *chain(*cells)])
        return TextTable(["Model minus", *chain(*((SCORE_NAMES[key], "p") for key in keys))], lines)


@dataclass(frozen=True)
class Fold:
    fold: int
    run_id: str
    model: str
    best_epoch: int
    records: int
    """Those that it held out, of which the rest are the scores."""
    patients: int
    scores: dict[str, float | None]
    """The main ones."""
    rows: dict[str, Row]
    keyword_rows: dict[str, KeywordScores]
    grades: dict[str, GradeScores]

    @classmethod
    def of(
        cls,
        result: Evaluation,
        fold: int,
        run_id: str,
        model: str,
        epoch: int,
        scores: dict[str, float | None],
    ) -> "Fold":
        sizes = result.records, result.patients
        return cls(
            fold,
            run_id,
            model,
            epoch,
            *sizes,
            scores,
            result.rows,
            result.keyword_rows,
            result.grades,
        )


@dataclass(frozen=True)
class Spread:
    pooled: float | None
    mean: float | None
    sd: float | None
    """Over the folds in which the score is defined."""


@dataclass(frozen=True)
class CurvePoint:
    """The pooled score of folds that learned from only some of their training patients."""

    records: int
    """The mean number of training records in a fold."""
    score: float | None
    interval: Interval | None
    metric: str
    gain: Difference | None
    """Its score minus that of the point before."""


def curve_summary(curve: Sequence[CurvePoint]) -> list[Part]:
    lines = [
        [
            point.records,
            with_interval(point.score, point.interval),
            with_interval(point.gain.value, point.gain.interval, "+") if point.gain else "",
        ]
        for point in curve
    ]
    rises = curve[-1].gain and curve[-1].gain.clearly_positive
    return [
        "Learning curve",
        TextTable(["Training records", score_name(curve[0].metric), "Gain"], lines),
        "The last doubling of the records clearly helped, so more data is likely to help too."
        if rises
        else "The last doubling of the records brought no clear gain, so more may not help.",
    ]


@dataclass(repr=False)
class CrossValidation(Evaluation):
    """The scores of all folds' held-out records together."""

    run_id: str = ""
    folds: list[Fold] = field(default_factory=list)
    spread: dict[str, Spread] = field(default_factory=dict)
    learning_curve: list[CurvePoint] = field(default_factory=list)

    @classmethod
    def of(
        cls, pooled: Evaluation, run_id: str, folds: list[Fold], scores: dict[str, float | None]
    ) -> "CrossValidation":
        spread = {}
        for key, value in scores.items():
            own = [one for fold in folds if (one := fold.scores.get(key)) is not None]
            spread[key] = Spread(
                value, fmean(own) if own else None, stdev(own) if own[1:] else None
            )
        fields: dict[str, Any] = vars(pooled) | {"split": "all", "threshold": None}
        return cls(**fields, run_id=run_id, folds=folds, spread=spread)

    def method(self) -> str:
        return (
            f"{self.dataset}{' (synthetic)' * self.synthetic}, {len(self.folds)}-fold "
            f"cross-validation by patient: {self.records} records of {self.patients} patients, "
            "pooled out of fold. In brackets, 95% intervals. Each fold chose its epoch by "
            f"{rule_name(self.chosen_by)} on validation records of its own."
        )

    def tables(self) -> list[Part]:
        curve = curve_summary(self.learning_curve) if self.learning_curve else []
        folds: list[Part] = [f"The folds of MLflow run {self.run_id}", self.fold_table()]
        return [*super().tables(), *folds, *curve]

    def fold_table(self) -> TextTable:
        lines: list[list[object]] = [
            [
                f.fold,
                f.records,
                f.patients,
                f.best_epoch,
                *(number(f.scores.get(k)) for k in self.spread),
            ]
            for f in self.folds
        ]
        spreads = self.spread.values()
        lines.append(
            ["Mean ± SD", "", "", "", *(f"{number(s.mean)} ± {number(s.sd)}" for s in spreads)]
        )
        lines.append(
            ["Pooled", self.records, self.patients, "", *(number(s.pooled) for s in spreads)]
        )
        return TextTable(
            ["Fold", "Records", "Patients", "Epoch", *map(score_name, self.spread)], lines
        )


def triage_summary(scores: TriageScores) -> str:
    shown = (
        f"{score_name(key)} {with_interval(getattr(scores, key), interval)}"
        for key, interval in scores.intervals.items()
    )
    return (
        f"Triage: {scores.false_all_clears} of {scores.diseased} diseased records got an "
        f"all-clear, and {scores.ungradable} record(s) were ungradable. {', '.join(shown)}."
    )


def agreement(name: str, grade: GradeScores) -> str:
    return (
        f"Grade of {name}: quadratic kappa {with_interval(grade.kappa, grade.kappa_interval)}, and "
        f"the exact band in {grade.accuracy:.0%} of {grade.records} records"
    )


def confusion_table(grade: GradeScores) -> TextTable:
    lines = [[band, *row] for band, row in zip(grade.bands, grade.confusion, strict=True)]
    return TextTable(["True \\ predicted", *grade.bands], lines)


def accuracy_table(
    findings: Sequence[FindingScores], keys: Sequence[str] = ACCURACY[:5]
) -> TextTable:
    """The findings' diagnostic accuracy, without the columns that have no value."""
    keys = [key for key in keys if any(getattr(f, key) is not None for f in findings)]
    lines = [
        [f.finding, f.true, *(with_interval(getattr(f, k), f.intervals.get(k)) for k in keys)]
        for f in findings
    ]
    return TextTable(["Finding", "True", *map(score_name, keys)], lines)


def score_table(
    rows: Mapping[str, Mapping[str, Any]], intervals: Mapping[str, Mapping[str, Any]]
) -> TextTable:
    """A table with a line for each score that the rows have."""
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
        header += ["Recall", "F1"]
        lines = [
            [
                f.finding + " (urgent)" * f.urgent,
                *(f.true, f.stated, f.right, f.no_side, f.wrong_side),
                *(number(f.precision), number(f.recall), with_interval(f.f1, f.f1_interval)),
            ]
            for f in findings
        ]
        parts.append(TextTable(header, lines))
    # Where no finding was read, "0 missed" would be a false comfort.
    listed: dict[str, Sequence[Any]] = (
        {"Urgent findings missed": misses} if findings or misses else {}
    )
    for title, items in (listed | {"Invented ages, sexes and histories": invented}).items():
        more = f". --json lists those after the first {LISTED}." if items[LISTED:] else ""
        parts.append(f"{title}: {len(items)}{more}")
        parts += ["  {}: {} ({})".format(*asdict(item).values()) for item in items[:LISTED]]
    return parts


def topic_table(topics: Sequence[TopicScores]) -> TextTable:
    header = ["Topic", "True", "Stated", "Right", "Contradicted"]
    return TextTable(header, (astuple(topic) for topic in topics))


def statement_tables(
    topics: Sequence[TopicScores], disagreements: Sequence[Disagreement]
) -> list[Part]:
    if not topics:
        return []
    more = f" --json has the {len(topics) - LISTED} rarer topics." if topics[LISTED:] else ""
    parts: list[Part] = [
        "Statements that the true report contradicts: "
        f"{sum(topic.contradicted for topic in topics)}.{more}",
        topic_table(topics[:LISTED]),
    ]
    titles = {
        "statements": "The lexicon finds the draft right, but a statement is contradicted",
        "lexicon": "No statement is contradicted, but the lexicon finds the draft wrong",
    }
    for measure, title in titles.items():
        if own := [one for one in disagreements if one.wrong_by == measure]:
            parts.append(f"{title}: {len(own)} record(s)")
            parts += [f"  {d.id}: draft {d.draft or '–'}; true {d.true or '–'}" for d in own[:5]]
    return parts
