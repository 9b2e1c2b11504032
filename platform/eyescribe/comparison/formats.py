"""A comparison as Markdown, LaTeX and CSV."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from eyescribe.comparison.grids import Grid, Text, grids, method, warnings_of
from eyescribe.comparison.results import Cell, Comparison, Line
from eyescribe.scoring.labels import SCORE_NAMES
from eyescribe_data.spreadsheets import to_csv

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | {"±": r"$\pm$", "–": "--"}
)


def markdown(comparison: Comparison) -> str:
    blocks = [_markdown(method(comparison)), _bullets(comparison.warnings)]
    for table in comparison.tables:
        blocks += [f"## {_markdown(table.title)}", _markdown(table.description)]
        for grid in grids(table, comparison.tokens):
            rows = [[_markdown(str(text)) for text in row] for row in grid.models + grid.controls]
            for row in rows[len(grid.models) :]:
                row[0] = f"*{row[0]}*"
            lines = [grid.header, ["---"] * len(grid.header), *rows]
            blocks += [f"{_markdown(grid.caption)}:"]
            blocks += ["\n".join(f"| {' | '.join(line)} |" for line in lines)]
        blocks.append(_bullets(warnings_of(table)))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_|<>\[\]&$~]", r"\\\g<0>", " ".join(text.split()))


def _bullets(warnings: Iterable[str]) -> str:
    return "\n".join(f"- Warning: {_markdown(warning)}" for warning in warnings)


def latex(comparison: Comparison) -> str:
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for table in comparison.tables:
        for warning in comparison.warnings + warnings_of(table):
            lines.append(f"% Warning: {' '.join(warning.split())}")
        for grid in grids(table, comparison.tokens):
            caption = f"{table.title}. {grid.caption}. {method(comparison)}"
            lines += [r"\begin{table*}", rf"\caption{{{_latex(caption)}}}"]
            lines += [r"\resizebox{\linewidth}{!}{%", *_tabular(grid), r"\end{table*}", ""]
    return "\n".join(lines)


def _tabular(grid: Grid) -> list[str]:
    def rows(of: Iterable[list[Text]]) -> Iterator[str]:
        for row in of:
            cells = (
                _latex(main) + (rf" {{\scriptsize {_latex(aside)}}}" if aside else "")
                for main, aside in row
            )
            yield " & ".join(cells) + r" \\"

    return [
        rf"\begin{{tabular}}{{l{'c' * (len(grid.header) - 1)}}}",
        *(r"\toprule", *rows([[*map(Text, grid.header)]])),
        *(r"\midrule", *rows(grid.models)),
        *(r"\midrule", *rows(grid.controls)),
        *(r"\bottomrule", r"\end{tabular}}"),
    ]


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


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
