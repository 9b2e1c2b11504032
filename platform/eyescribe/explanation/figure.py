"""An explanation as a figure: heat maps of findings and words, and the weights of keywords."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure, SubFigure

from eyescribe.explanation.evidence import Evidence
from eyescribe.explanation.words import Explanation, Word
from eyescribe_data.errors import InputError
from eyescribe_data.images import decoded
from eyescribe_data.preprocessing import prepare
from eyescribe_data.summaries.pages import font_families
from eyescribe_data.text import HAN

COLUMNS, WIDTH_IN, PIXELS, LINE_IN = 8, 12, 160, 0.22
MAX_IMAGES = 4
COLOURS = "inferno"
EVIDENCE = "Evidence, from none to the finding's peak patch. Its probability is in the title"
ATTENTION = "Attention, from none to the word's peak patch, whose share is in the title"


class _Maps(NamedTuple):
    strip: np.ndarray
    """The images, side by side."""
    panels: Sequence[tuple[str, list[list[list[float]]]]]
    """Each has a title and a map, (image, row, column)."""
    label: str
    rows: int
    columns: int


def draw(
    explanation: Explanation | None,
    evidence: Sequence[Evidence],
    images: Sequence[bytes],
    heading: Sequence[str],
    read: np.ndarray,
    path: Path,
) -> None:
    """The evidence of each finding comes first, and then the attention of each word.

    Evidence lies over the `images`, and attention over the pixels that the model `read` of them.
    """
    words = [w for w in explanation.words if any(map(str.isalnum, w.word))] if explanation else []
    weights: dict[str, list[float]] = {}
    if explanation:
        weights |= {k: [w.keywords[k] for w in words] for k in explanation.keyword_weights}
        weights |= {
            f"{k.upper()} flow": [w.arteries[k] for w in words] for k in explanation.artery_weights
        }
    chinese = bool(HAN.search("".join([*heading, *weights, *(one.finding for one in evidence)])))
    lines = [line for text in heading for line in textwrap.wrap(text, 75 if chinese else 145)]

    # Of a volume, the slices with the evidence are shown.
    shown = sorted(
        [*dict.fromkeys([*(one.peak.image for one in evidence), *range(len(read))])][:MAX_IMAGES]
    )
    frames = ((frame, None) for n, frame in enumerate(decoded(images)) if n in shown)
    whole = prepare(frames, PIXELS, trim=False).pixels
    columns, parts = COLUMNS // len(shown), []
    found = [(f"{one.finding}\n{one.probability:.0%}", one.map) for one in evidence]
    # Each map has its own scale, so without its peak a flat one would look as sure as a sharp one.
    attended = [(f"{w.word}  {np.max(w.patches):.0%}", w.patches) for w in words if w.patches]
    for panels, label, pixels in ((found, EVIDENCE, whole), (attended, ATTENTION, read[shown])):
        if panels or (label == ATTENTION and not found):  # the images are always shown
            own = [(title, [grids[n] for n in shown]) for title, grids in panels]
            rows = math.ceil((1 + len(panels)) / columns)
            parts.append(_Maps(np.hstack(list(pixels)), own, label, rows, columns))
    heights = [LINE_IN * (len(lines) + 1)]
    heights += [part.rows * (WIDTH_IN / COLUMNS + 2 * LINE_IN) + 0.6 for part in parts]
    heights += [LINE_IN * len(weights) + 1.4] if weights and words else []

    # Reports are text, and `$` must not start a formula.
    with rc_context({"text.parse_math": False, "font.family": _fonts(chinese), "font.size": 9}):
        figure = Figure(figsize=(WIDTH_IN, sum(heights)), dpi=110, layout="constrained")
        top, *below = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        top.text(0.005, 0.9, "\n".join(lines), va="top", fontsize=10, linespacing=1.4)
        for place, part in zip(below, parts, strict=False):
            _maps(place, part)
        for place in below[len(parts) :]:
            _weights(place, weights, words)
        figure.savefig(path)


def _maps(figure: SubFigure, maps: _Maps) -> None:
    strip, panels = maps.strip, figure.subplots(maps.rows, maps.columns, squeeze=False).flatten()
    extent = (0, strip.shape[1], strip.shape[0], 0)
    for panel in panels:
        panel.set_axis_off()
    panels[0].imshow(strip)
    panels[0].set_title("(input)")
    for panel, (title, grids) in zip(panels[1:], maps.panels, strict=False):
        grid = np.hstack(np.broadcast_arrays(*grids))  # a faint slice's map is one cell
        panel.imshow(strip.mean(axis=-1), cmap="gray", extent=extent, vmin=0, vmax=255)
        panel.imshow(grid, COLOURS, extent=extent, alpha=0.55, vmin=0, interpolation="bilinear")
        panel.set_title("\n".join(textwrap.fill(line, 22) for line in title.splitlines()), size=9)
    if maps.panels:
        scale = ScalarMappable(cmap=COLOURS)
        figure.colorbar(scale, ax=panels, location="bottom", label=maps.label, ticks=[], aspect=60,
                        shrink=0.4, pad=0.01, fraction=0.15 / maps.rows)  # fmt: skip


def _weights(figure: SubFigure, weights: dict[str, list[float]], words: list[Word]) -> None:
    axes = figure.subplots()
    shown = axes.imshow([*weights.values()], "Blues", aspect="auto", vmin=0)
    names = [f"{name} ({np.mean(values):.0%})" for name, values in weights.items()]
    axes.set_yticks(range(len(names)), names)
    size = min(9, 620 / len(words))
    axes.set_xticks(range(len(words)), [word.word for word in words], rotation=90, fontsize=size)
    axes.set_title("Attention to keywords and arteries, with its mean over these words")
    figure.colorbar(shown, ax=axes, pad=0.01, aspect=8)


def _fonts(chinese: bool) -> list[str]:
    if not (families := font_families(chinese)):
        raise InputError(
            "The figure needs a Chinese font. Install one, such as WenQuanYi Micro Hei, or "
            "leave out --out and use --json."
        )
    return families
