"""A comparison as grids of text, and those as Markdown, LaTeX and CSV."""

import statistics
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from eyescribe.comparison.results import Cell, Comparison, Line, Table
from eyescribe.publication.grids import (
    Grid,
    Text,
    as_markdown,
    latex_file,
    latex_table,
    markdown_table,
)
from eyescribe.scoring.bootstrap import RESAMPLES, Difference
from eyescribe.scoring.display import SCORE_NAMES, bounds, number, p_value, score_cell
from eyescribe_data.documents import to_csv

OVERLAP = ("bleu1", "bleu2", "bleu3", "bleu4", "bleu_avg", "meteor", "rouge_l", "cider")
FINDINGS = ("finding_f1", "finding_f1_any_side", "finding_macro_f1")
STATEMENTS = ("statement_precision", "statement_recall", "statement_f1")


def method(comparison: Comparison) -> str:
    c, synthetic = comparison, " (synthetic)" * comparison.synthetic
    protocol = f"{c.folds}-fold cross-validation by patient" if c.folds else f"{c.split} split"
    seeded = any(row.seeds[1:] for table in c.tables for row in table.rows)
    return (
        f"{c.dataset}{synthetic}, {protocol}: {c.records} records of {c.patients} patients. "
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
        ["Finding F1", "Any side", "Macro-F1", "Urgent missed"]
        if "finding_f1" in table.rows[0].scores
        else []
    )
    header += [SCORE_NAMES[key] for key in STATEMENTS if key in table.rows[0].scores]
    header += ["Invented", "Distinct", "BLEU-4, shuffled", "BLEU-4 gap", "p"]
    caption = (
        f"Findings and checks. The gap is the row minus {table.subject}, and p is Holm-adjusted "
        "over the models"
    )
    return [*made, grid(caption, header, {row.name: _checks(row) for row in table.rows})]


def digest(table: Table) -> tuple[list[str], list[list[str]]]:
    """The header and rows that fit a terminal."""
    shown = "bleu4", "meteor", "cider", "finding_f1", "statement_f1"
    keys = [key for key in shown if key in table.rows[0].scores]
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
    gap = row.behind.get("bleu4", Difference(None, None, None)).reversed()
    return [
        *([*findings, _count(misses)] if findings else []),
        *(_cell(row.scores[key]) for key in STATEMENTS if key in row.scores),
        _count(invented),
        _count(row.distinct),
        Text(number(row.shuffled_bleu4)),
        Text(number(gap.value, "+"), bounds(gap.interval, "+")),
        Text(p_value(row.p_holm or gap.p)),
    ]


def _count(mean: float) -> Text:
    return Text(f"{round(mean, 1):g}")


def markdown(comparison: Comparison) -> str:
    blocks = [as_markdown(method(comparison)), _bullets(comparison.warnings)]
    for table in comparison.tables:
        blocks += [f"## {as_markdown(table.title)}", as_markdown(table.description)]
        for grid in grids(table, comparison.tokens):
            blocks += [f"{as_markdown(grid.caption)}:", markdown_table(grid)]
        blocks.append(_bullets(warnings_of(table)))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _bullets(warnings: Iterable[str]) -> str:
    return "\n".join(f"- Warning: {as_markdown(warning)}" for warning in warnings)


def latex(comparison: Comparison) -> str:
    lines = []
    for table in comparison.tables:
        for warning in comparison.warnings + warnings_of(table):
            lines.append(f"% Warning: {' '.join(warning.split())}")
        for grid in grids(table, comparison.tokens):
            caption = f"{table.title}. {grid.caption}. {method(comparison)}"
            lines += latex_table(grid._replace(caption=caption))
    return latex_file(lines)


def csv(comparison: Comparison) -> bytes:
    """A line for each row and tokenisation, and where there are several seeds for each of those."""
    lines = []
    for table in comparison.tables:
        for row in table.rows:
            about = {"dataset": comparison.dataset, "split": comparison.split}
            about |= {"table": table.title, "row": row.name, "control": str(row.control).lower()}
            lines += [about | line for line in _csv_lines(row, comparison.tokens)]
    header = list(dict.fromkeys(key for line in lines for key in line))
    return to_csv(header, ([line.get(key) for key in header] for line in lines))


def _csv_lines(row: Line, tokens: str) -> Iterator[dict[str, Any]]:
    several, first = len(row.seeds) > 1, row.seeds[0]
    which = (
        {"seed": "mean", "run_id": None}
        if several
        else {"seed": first.seed, "run_id": first.run_id}
    )
    for name, cells in ((tokens, row.scores), ("characters", row.character_scores)):
        if not cells:
            continue
        yield {"tokens": name, **which, "distinct": row.distinct, **_columns(cells)}
        for seed in row.seeds if several else ():
            scores = seed.scores if cells is row.scores else seed.character_scores
            yield {"tokens": name, "seed": seed.seed, "run_id": seed.run_id, **(scores or {})}


def _columns(cells: Mapping[str, Cell]) -> dict[str, float | None]:
    columns: dict[str, float | None] = {}
    for key in (key for key in SCORE_NAMES if key in cells or key == "meteor"):
        cell = cells.get(key, Cell(None, None, None))
        low, high = cell.interval or (None, None)
        columns |= {key: cell.value, f"{key}_low": low, f"{key}_high": high, f"{key}_sd": cell.sd}
    return columns
