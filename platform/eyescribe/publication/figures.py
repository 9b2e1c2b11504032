"""The figures of a study, as PDF and SVG."""

import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from eyescribe.evaluation.results import Withholding
from eyescribe.publication.cohort import Stage
from eyescribe.scoring.accuracy import Diagnoses
from eyescribe.scoring.bootstrap import Interval
from eyescribe.scoring.display import number, score_name
from eyescribe.scoring.findings import FindingScores
from eyescribe.scoring.grades import GradeScores
from eyescribe_data.errors import printable, shortened
from eyescribe_data.summaries.pages import font_families

WIDTH = 7.2
"""Inches: both columns of a journal's page."""
LABEL_CHARACTERS = 44
RECORDS_A_BIN = 20
# Okabe and Ito's, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_STYLE = {
    "font.size": 8,
    "text.parse_math": False,  # a dollar sign in a label is text
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.hashsalt": "",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
}

Point = tuple[float | None, Interval | None]


class Drawn(NamedTuple):
    svg: bytes
    pdf: bytes | None
    """None for Chinese on a machine with no font for it."""


def draw(make: Callable[[], Figure], chinese: bool) -> Drawn:
    """Draw a figure in its file formats.

    With no font here, an SVG keeps its text as text, for the reader's own fonts.
    """
    families = font_families(chinese)
    style: Any = _STYLE | {"font.family": families or ["sans-serif"]}
    style["svg.fonttype"] = "path" if families else "none"

    def saved(figure: Figure, kind: str, date: str) -> bytes:
        figure.savefig(content := io.BytesIO(), format=kind, metadata={date: None})
        return content.getvalue()

    with matplotlib.rc_context(style), warnings.catch_warnings():
        if not families:
            warnings.filterwarnings("ignore", "Glyph")
        svg = saved(figure := make(), "svg", "Date")
        return Drawn(svg, saved(figure, "pdf", "CreationDate") if families else None)


def _label(text: str) -> str:
    return shortened(printable(" ".join(text.split())), LABEL_CHARACTERS)


def forest(labels: Sequence[str], panels: Mapping[str, Sequence[Point]]) -> Figure:
    """A line for each label, with its value and interval in each panel."""
    figure = Figure((WIDTH, 0.7 + 0.24 * len(labels)))
    every = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, points) in zip(every, panels.items(), strict=True):
        for row, (value, interval) in enumerate(points):
            if interval:
                axes.plot(interval, [row, row], color=COLOURS[0], linewidth=1.2)
            if value is not None:
                axes.plot(value, row, "s", color=COLOURS[0], markersize=4)
        lowest = min([0, *(interval[0] if interval else value or 0 for value, interval in points)])
        axes.set(xlabel=_label(title), xlim=(lowest - 0.03, 1.03))
        axes.grid(axis="x", alpha=0.3)
    every[0].set_yticks(range(len(labels)), [*map(_label, labels)])
    every[0].set_ylim(len(labels) - 0.5, -0.5)
    return figure


def _square(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH, 3.6))
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey", linewidth=0.8)
    axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    return figure, axes


def _legend(axes: Axes, lines: Sequence[Any], labels: Sequence[str]) -> None:
    axes.legend(lines, labels, loc="center left", bbox_to_anchor=(1.02, 0.5), frameon=False)


def roc(findings: Sequence[tuple[FindingScores, Diagnoses]]) -> Figure:
    figure, axes = _square("1 − specificity", "Sensitivity")
    lines = []
    for (scores, (known, true, _, chances)), colour in zip(findings, COLOURS, strict=False):
        assert chances is not None and scores.specificity is not None
        lines += axes.plot(*roc_curve(true[known], chances[known])[:2], color=colour, linewidth=1.2)
        axes.plot(1 - scores.specificity, scores.sensitivity or 0, "o", color=colour, markersize=4)
    _legend(axes, lines, [f"{number(f.auroc)}  {_label(f.finding)}" for f, _ in findings])
    axes.get_legend().set_title("AUROC")  # type: ignore[union-attr]
    return figure


def calibration(findings: Sequence[tuple[FindingScores, Diagnoses]]) -> Figure:
    figure, axes = _square("Stated probability", "Share that have the finding")
    lines = []
    for (_, (known, true, _, chances)), colour in zip(findings, COLOURS, strict=False):
        assert chances is not None
        bins = int(np.clip(known.sum() // RECORDS_A_BIN, 2, 10))
        observed, stated = calibration_curve(
            true[known], chances[known].clip(0, 1), n_bins=bins, strategy="quantile"
        )
        lines += axes.plot(stated, observed, "o-", color=colour, linewidth=1, markersize=3)
    _legend(
        axes, lines, [f"{number(f.calibration_error)}  {_label(f.finding)}" for f, _ in findings]
    )
    axes.get_legend().set_title("Calibration error")  # type: ignore[union-attr]
    return figure


def confusion(grades: Mapping[str, GradeScores]) -> Figure:
    rows = math.ceil(len(grades) / 2)
    figure = Figure((WIDTH if len(grades) > 1 else WIDTH / 1.8, 3.4 * rows))
    for place, (name, grade) in enumerate(grades.items(), 1):
        axes, counts = (
            figure.add_subplot(rows, min(2, len(grades)), place),
            np.array(grade.confusion),
        )
        axes.pcolormesh(counts, cmap="Blues", vmin=0)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if count > counts.max() / 2 else "black"
            axes.text(column + 0.5, row + 0.5, str(count), ha="center", va="center", color=colour)
        ticks, bands = np.arange(len(counts)) + 0.5, [*map(_label, grade.bands)]
        axes.set_xticks(ticks, bands, rotation=30, ha="right")
        axes.set_yticks(ticks, bands)
        axes.set(xlabel="Predicted", ylabel="True", ylim=(len(counts), 0), aspect="equal")
        axes.set_title(f"{_label(name)}, kappa {number(grade.kappa)}")
    return figure


def withholding(result: Withholding) -> Figure:
    figure = Figure((WIDTH / 1.8, 2.8))
    axes, curve = figure.subplots(), [point for point in result.curve if point.value is not None]
    shares = [point.share for point in curve]
    low, high = np.array([p.interval or (np.nan, np.nan) for p in curve]).reshape(-1, 2).T
    axes.fill_between(shares, low, high, color=COLOURS[0], alpha=0.15, linewidth=0)
    axes.plot(
        shares, np.array([point.value for point in curve]), "o-", color=COLOURS[0], markersize=3
    )
    axes.axvline(result.answered.share, color="grey", linestyle=":")
    axes.set(xlabel="Share of the records that is answered", xlim=(0, 1.02), ylim=(0, 1.02))
    axes.set_ylabel(_label(score_name(result.score)))
    return figure


def flow(stages: Sequence[Stage]) -> Figure:
    figure = Figure((WIDTH / 1.3, 0.8 * len(stages)))
    axes = figure.subplots()
    axes.set(xlim=(0, 1), ylim=(len(stages) - 0.6, -0.4))
    axes.axis("off")
    box = {"boxstyle": "square,pad=0.5", "facecolor": "white", "linewidth": 0.8}
    arrow = {"arrowstyle": "-|>", "color": "black", "linewidth": 0.8}
    for row, stage in enumerate(stages):
        text = f"{_label(stage.name)}\n{stage.records:,} records"
        axes.text(0.2, row, text, ha="center", va="center", bbox=box)
        if stages[row + 1 :]:
            axes.annotate("", (0.2, row + 0.72), (0.2, row + 0.26), arrowprops=arrow)
        if stage.left:
            axes.annotate("", (0.45, row + 0.48), (0.2, row + 0.48), arrowprops=arrow)
            text = "\n".join(f"{why}: {count:,}" for why, count in stage.left.items())
            axes.text(0.46, row + 0.48, text, va="center", bbox=box)
    return figure
