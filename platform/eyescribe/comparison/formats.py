"""A comparison as grids of text, and those as Markdown, LaTeX and CSV."""

import statistics
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from eyescribe.comparison.results import TESTED, Cell, Comparison, Line, Table
from eyescribe.publication.grids import (
    Grid,
    Text,
    as_markdown,
    latex_file,
    latex_table,
    markdown_table,
)
from eyescribe.scoring.bootstrap import RESAMPLES, Difference
from eyescribe.scoring.display import SCORE_NAMES, bounds, number, p_value, score_cell, score_name
from eyescribe_data.documents import to_csv

OVERLAP = ("bleu1", "bleu2", "bleu3", "bleu4", "bleu_avg", "meteor", "rouge_l", "cider")
FINDINGS = ("finding_f1", "finding_f1_any_side", "finding_macro_f1")
STATEMENTS = ("statement_precision", "statement_recall", "statement_f1")
TRIAGE = ("sensitivity", "specificity", "auroc")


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
    header += ["Invented", "Distinct", "BLEU-4, shuffled"]
    made.append(grid("Findings and checks", header, {r.name: _checks(r) for r in table.rows}))
    if any(row.triage for row in table.rows):
        triage = {
            r.name: [Text(number((r.triage or {}).get(k))) for k in TRIAGE] for r in table.rows
        }
        made.append(grid("Triage", [*map(score_name, TRIAGE)], triage))
    tested = [key for key in TESTED if key in table.rows[0].scores]
    header = [name for key in tested for name in (f"{SCORE_NAMES[key]} gap", "p")]
    gaps = {row.name: [text for key in tested for text in _gap(row, key)] for row in table.rows}
    caption = f"Each row minus {table.subject}, with p Holm-adjusted over the models"
    return [*made, grid(caption, header, gaps)]


def digest(table: Table) -> tuple[list[str], list[list[str]]]:
    """The header and rows that fit a terminal."""
    shown = "bleu4", "meteor", "cider", "finding_f1", "statement_f1"
    keys = [key for key in shown if key in table.rows[0].scores]
    tested, rows = [key for key in ("finding_f1", "bleu4") if key in keys], []
    for row in table.rows:
        bleu4, *others = (_cell(row.scores[key]) for key in keys)
        gaps = (text for key in tested for text in _gap(row, key))
        cells = [str(bleu4), *(text.main for text in (*others, _count(row.distinct), *gaps))]
        rows.append([row.name, *cells])
    tests = (name for key in tested for name in (f"{SCORE_NAMES[key]} gap", "p"))
    return ["", *(SCORE_NAMES[key] for key in keys), "Distinct", *tests], rows


def _overlap(scores: Mapping[str, Cell]) -> list[Text]:
    return [_cell(scores[key]) if key in scores else Text(score_cell(key, None)) for key in OVERLAP]


def _cell(cell: Cell) -> Text:
    spread = "" if cell.sd is None else f" ± {number(cell.sd)}"
    return Text(number(cell.value) + spread, bounds(cell.interval))


def _checks(row: Line) -> list[Text]:
    misses = statistics.mean(len(seed.urgent_misses) for seed in row.seeds)
    invented = statistics.mean(len(seed.invented) for seed in row.seeds)
    findings = [_cell(row.scores[key]) for key in FINDINGS if key in row.scores]
    return [
        *([*findings, _count(misses)] if findings else []),
        *(_cell(row.scores[key]) for key in STATEMENTS if key in row.scores),
        _count(invented),
        _count(row.distinct),
        Text(number(row.shuffled_bleu4)),
    ]


def _gap(row: Line, key: str) -> tuple[Text, Text]:
    gap = row.behind.get(key, Difference(None, None, None)).reversed()
    p = row.adjusted.get(key, gap.p)
    return Text(number(gap.value, "+"), bounds(gap.interval, "+")), Text(p_value(p))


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
