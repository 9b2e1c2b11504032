"""How scores and results are shown, in a terminal and in a notebook."""

import html
import io
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from rich.table import Table

PIPE_WIDTH = 160
SCORE_NAMES = {
    **{f"bleu{n}": f"BLEU-{n}" for n in range(1, 5)},
    "bleu_avg": "BLEU avg",
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
    "finding_precision": "Finding precision",
    "finding_recall": "Finding recall",
    "finding_f1": "Finding F1",
    "finding_f1_any_side": "Finding F1, any side",
    "finding_macro_f1": "Finding macro-F1, any side",
    "statement_precision": "Statement precision",
    "statement_recall": "Statement recall",
    "statement_f1": "Statement F1",
    "precision": "Precision",
    "recall": "Recall",
    "micro_f1": "Micro-F1",
    "macro_f1": "Macro-F1",
    "mean_auroc": "AUROC, frequent",
    "mean_auroc_all": "AUROC, all",
    "calibration_error": "Calibration error",
}


_OF_A_FINDING = {"ppv": "PPV", "npv": "NPV", "auroc": "AUROC", "brier": "Brier score"}


def score_name(key: str) -> str:
    return SCORE_NAMES.get(key) or _OF_A_FINDING.get(key) or key[0].upper() + key[1:]


def number(value: float | None, sign: str = "") -> str:
    """A score as the papers print it: .564, 3.21. `sign` may be "+"."""
    if value is None:
        return "–"
    if abs(value) >= 0.9995:
        return f"{value:{sign}.2f}"
    return f"{value:{sign}z.3f}".replace("0.", ".")


def p_value(p: float | None) -> str:
    return "<.001" if p is not None and p < 0.001 else number(p)


def bounds(interval: Sequence[float] | None, sign: str = "") -> str:
    return f"({number(interval[0], sign)}, {number(interval[1], sign)})" if interval else ""


def with_interval(value: float | None, interval: Sequence[float] | None, sign: str = "") -> str:
    return f"{number(value, sign)} {bounds(interval, sign)}".strip()


def score_cell(key: str, value: float | None, interval: Sequence[float] | None = None) -> str:
    return "unavailable" if key == "meteor" and value is None else with_interval(value, interval)


class TextTable:
    def __init__(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self.header = header
        self.rows = [[f"{c:.3g}" if isinstance(c, float) else str(c) for c in row] for row in rows]

    def __rich__(self) -> "Table":
        from rich import box
        from rich.table import Column, Table

        from eyescribe_data.errors import printable  # the package is slow to import

        columns = (Column(printable(name), overflow="fold") for name in self.header)
        table = Table(*columns, box=box.SIMPLE_HEAD)
        for row in self.rows:
            table.add_row(*map(printable, row))
        return table

    def _repr_html_(self) -> str:
        def line(cells: Sequence[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in cells) + "</tr>"

        body = "".join(line(row, "td") for row in self.rows)
        return f"<table><thead>{line(self.header, 'th')}</thead><tbody>{body}</tbody></table>"


Part = str | TextTable


def print_parts(parts: Iterable[Part], stream: TextIO) -> None:
    from rich.console import Console

    from eyescribe_data.errors import printable

    width = None if stream.isatty() else PIPE_WIDTH
    plain = Console(file=stream, width=width, markup=False, emoji=False, force_jupyter=False)
    for part in parts:
        part = printable(part) if isinstance(part, str) else part
        plain.print(part, highlight=False, soft_wrap=isinstance(part, str))


class Result(ABC):
    """What a function of the Python API returns. Its fields are the keys of its command's JSON.

    A dataclass is declared with `repr=False`, so that it shows as the command prints it.
    """

    warnings: list[str]

    @abstractmethod
    def parts(self) -> list[Part]:
        """The lines and tables in which a person reads it."""

    def as_json(self) -> dict[str, Any]:
        return asdict(self)  # type: ignore[call-overload]

    def _with_warnings(self) -> list[Part]:
        return [*self.parts(), *(f"Warning: {warning}" for warning in self.warnings)]

    def __repr__(self) -> str:
        print_parts(self._with_warnings(), text := io.StringIO())
        return text.getvalue().rstrip()

    def _repr_html_(self) -> str:
        return "\n".join(
            f"<p>{html.escape(part)}</p>" if isinstance(part, str) else part._repr_html_()
            for part in self._with_warnings()
        )


class Shown(Result):
    """A result that is given as its command's JSON. Each key of that is also an attribute."""

    def __init__(self, fields: Mapping[str, Any], *parts: Part) -> None:
        self._fields, self._parts = dict(fields), [*parts]
        self.warnings = self._fields.get("warnings", [])

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_fields", ()):
            raise AttributeError(f"This result has no field {name!r}.")
        return self._fields[name]

    def parts(self) -> list[Part]:
        return self._parts

    def as_json(self) -> dict[str, Any]:
        return self._fields
