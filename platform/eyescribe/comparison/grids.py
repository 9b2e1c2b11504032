"""A comparison as grids of text, which each format only has to draw."""

import statistics
from collections.abc import Mapping
from typing import NamedTuple

from eyescribe.comparison.results import Cell, Comparison, Line, Table
from eyescribe.scoring.bootstrap import RESAMPLES, Difference
from eyescribe.scoring.labels import SCORE_NAMES, bounds, number, score_cell

OVERLAP = ("bleu1", "bleu2", "bleu3", "bleu4", "bleu_avg", "meteor", "rouge_l", "cider")
FINDINGS = ("finding_f1", "finding_f1_any_side")


class Text(NamedTuple):
    main: str
    aside: str = ""
    """An interval, in smaller type where a format has that."""

    def __str__(self) -> str:
        return f"{self.main} {self.aside}".strip()


class Grid(NamedTuple):
    caption: str
    header: list[str]
    models: list[list[Text]]
    controls: list[list[Text]]


def method(comparison: Comparison) -> str:
    c, synthetic = comparison, " (synthetic)" * comparison.synthetic
    seeded = any(row.seeds[1:] for table in c.tables for row in table.rows)
    return (
        f"{c.dataset}{synthetic}, {c.split} split: {c.records} records of {c.patients} patients. "
        f"In brackets are 95% intervals, from {RESAMPLES:,} resamples of the patients. "
        + ("A score is the mean over seeds ± their standard deviation. " if seeded else "")
        + "Intervals and tests hold the trained models fixed: another seed may differ by more."
    )


def warnings_of(table: Table) -> list[str]:
    return [f"{row.name}: {warning}" for row in table.rows for warning in row.warnings]


def grids(table: Table, tokens: str) -> list[Grid]:
    def grid(caption: str, header: list[str], cells: Mapping[str, list[Text]]) -> Grid:
        rows = [(row.control, [Text(row.name), *cells[row.name]]) for row in table.rows]
        models, controls = ([r for kind, r in rows if kind is wanted] for wanted in (False, True))
        return Grid(caption, ["", *header], models, controls)

    names = [SCORE_NAMES[key] for key in OVERLAP]
    words = {row.name: _overlap(row.scores) for row in table.rows}
    made = [grid(f"Overlap in {tokens}", names, words)]
    if table.rows[0].character_scores:
        characters = {row.name: _overlap(row.character_scores) for row in table.rows}
        made.append(grid("Overlap in characters", names, characters))

    header = (
        ["Finding F1", "Any side", "Urgent missed"] if "finding_f1" in table.rows[0].scores else []
    )
    header += ["Invented", "Distinct", "BLEU-4, shuffled", "BLEU-4 gap", "p"]
    caption = (
        f"Findings and checks. The gap is {table.subject} minus the row, and p is Holm-adjusted "
        "over the models"
    )
    return [*made, grid(caption, header, {row.name: _checks(row) for row in table.rows})]


def digest(table: Table) -> tuple[list[str], list[list[str]]]:
    """The header and rows that fit a terminal."""
    keys = [
        key for key in ("bleu4", "meteor", "cider", "finding_f1") if key in table.rows[0].scores
    ]
    rows = []
    for row in table.rows:
        bleu4, *others = (_cell(row.scores[key]) for key in keys)
        *_, gap, p = _checks(row)
        cells = [str(bleu4), *(text.main for text in (*others, _count(row.distinct), gap, p))]
        rows.append([row.name, *cells])
    return ["", *(SCORE_NAMES[key] for key in keys), "Distinct", "Gap", "p"], rows


def _overlap(scores: Mapping[str, Cell]) -> list[Text]:
    return [_cell(scores[key]) if key in scores else Text(score_cell(key, None)) for key in OVERLAP]


def _cell(cell: Cell) -> Text:
    spread = "" if cell.sd is None else f" ± {number(cell.sd)}"
    return Text(number(cell.value) + spread, bounds(cell.interval))


def _checks(row: Line) -> list[Text]:
    misses = statistics.mean(len(seed.urgent_misses) for seed in row.seeds)
    invented = statistics.mean(len(seed.invented) for seed in row.seeds)
    findings = [_cell(row.scores[key]) for key in FINDINGS if key in row.scores]
    gap = row.behind.get("bleu4", Difference(None, None, None))
    return [
        *([*findings, _count(misses)] if findings else []),
        _count(invented),
        _count(row.distinct),
        Text(number(row.shuffled_bleu4)),
        Text(number(gap.value, "+"), bounds(gap.interval, "+")),
        Text(number(row.p_holm or gap.p)),
    ]


def _count(mean: float) -> Text:
    return Text(f"{round(mean, 1):g}")
