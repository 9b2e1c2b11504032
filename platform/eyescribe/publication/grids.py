"""A table as a grid of text, and that as Markdown and LaTeX. Users' text stays text in both."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from eyescribe.scoring.display import TextTable
from eyescribe_data.text import HAN

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | {"±": r"$\pm$", "–": "--", "τ": r"$\tau$", "≥": r"$\geq$", "≤": r"$\leq$"}
)


class Text(NamedTuple):
    main: str
    aside: str = ""
    """An interval, in smaller type where a format has that."""

    def __str__(self) -> str:
        return f"{self.main} {self.aside}".strip()


class Grid(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[Text]]
    controls: list[list[Text]]
    """Rows that are set apart, below the others."""

    @classmethod
    def of(cls, caption: str, table: TextTable) -> "Grid":
        def cell(text: str) -> Text:
            match = re.fullmatch(r"([-+\d.]+) (\([-+\d., ]+\))", text)
            return Text(*match.groups()) if match else Text(text)

        return cls(caption, list(table.header), [[*map(cell, row)] for row in table.rows], [])


def as_markdown(text: str) -> str:
    return re.sub(r"[\\`*_|<>\[\]&$~]", r"\\\g<0>", " ".join(text.split()))


def markdown_table(grid: Grid) -> str:
    rows = [[as_markdown(str(text)) for text in row] for row in grid.rows + grid.controls]
    for row in rows[len(grid.rows) :]:
        row[0] = f"*{row[0]}*"
    lines = [[*map(as_markdown, grid.header)], ["---"] * len(grid.header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def as_latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def latex_file(lines: Iterable[str]) -> str:
    text = "\n".join(lines)
    chinese = r", and for Chinese \usepackage{ctex} with XeLaTeX" if HAN.search(text) else ""
    return rf"% Needs \usepackage{{booktabs,graphicx}}{chinese}." + f"\n{text}"


def latex_table(grid: Grid) -> list[str]:
    """A table that is too wide shrinks to the line."""

    def rows(of: Iterable[list[Text]]) -> Iterator[str]:
        for row in of:
            cells = (
                as_latex(main) + (rf" {{\scriptsize {as_latex(aside)}}}" if aside else "")
                for main, aside in row
            )
            yield " & ".join(cells) + r" \\"

    return [
        *(r"\begin{table*}", rf"\caption{{{as_latex(grid.caption)}}}"),
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'c' * (len(grid.header) - 1)}}}",
        *(r"\toprule", *rows([[*map(Text, grid.header)]])),
        *(r"\midrule", *rows(grid.rows)),
        *([r"\midrule", *rows(grid.controls)] if grid.controls else []),
        *(r"\bottomrule", r"\end{tabular}}", r"\end{table*}", ""),
    ]


_SIGNED = re.compile(r"([-+][\d.]+)(?: \(([-+][\d.]+), ([-+][\d.]+)\))?")


def with_numbers(table: TextTable) -> tuple[list[str], list[list[Any]]]:
    """A table for a spreadsheet, where a difference and its interval become three numbers.

    As one cell it would begin with a sign, and so be taken for a formula.
    """
    header, columns = list[str](), list[Sequence[Any]]()
    for name, *cells in zip(table.header, *table.rows, strict=True):
        signed = [_SIGNED.fullmatch(str(cell)) for cell in cells]
        if not (columns and any(own and own[2] for own in signed)):
            header.append(name)
            columns.append(cells)
            continue
        header += [name, f"{name}, low", f"{name}, high"]
        columns += ([own and own[n] and float(own[n]) for own in signed] for n in (1, 2, 3))
    return header, [list(row) for row in zip(*columns, strict=True)]
