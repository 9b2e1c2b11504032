"""An explanation as a figure: a heat map for each word, and the keywords' and arteries' weights."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import font_manager, rc_context
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure, SubFigure

from eyescribe.explanation.words import Explanation, Word
from eyescribe_data.errors import InputError
from eyescribe_data.images import to_pixels
from eyescribe_data.reporting.pages import chinese_font
from eyescribe_data.text import HAN

COLUMNS, WIDTH_IN, PIXELS, LINE_IN = 8, 12, 160, 0.22
MAX_IMAGES = 4
COLOURS = "inferno"


def draw(explanation: Explanation, images: Sequence[bytes], note: str, path: Path) -> None:
    words = [word for word in explanation.words if any(map(str.isalnum, word.word))]
    chinese = bool(HAN.search(explanation.report + "".join(explanation.keywords) + note))
    heading = [note, *textwrap.wrap(explanation.report, 75 if chinese else 145)]
    weights = {
        **{k: [word.keywords[k] for word in words] for k in explanation.keyword_weights},
        **{f"{k.upper()} flow": [w.arteries[k] for w in words] for k in explanation.artery_weights},
    }
    strip = np.hstack(list(to_pixels(images[:MAX_IMAGES], PIXELS)))
    columns = COLUMNS // (strip.shape[1] // PIXELS)
    mapped = [word for word in words if word.patches]
    rows = math.ceil((1 + len(mapped)) / columns)
    heights = [LINE_IN * (len(heading) + 1), rows * (WIDTH_IN / COLUMNS + LINE_IN) + 0.6]
    heights += [LINE_IN * len(weights) + 1.4] if weights and words else []

    # Reports are text, and `$` must not start a formula.
    with rc_context({"text.parse_math": False, "font.family": _fonts(chinese), "font.size": 9}):
        figure = Figure(figsize=(WIDTH_IN, sum(heights)), dpi=110, layout="constrained")
        top, middle, *bottom = figure.subfigures(
            len(heights), squeeze=False, height_ratios=heights
        )[:, 0]
        top.text(0.005, 0.9, "\n".join(heading), va="top", fontsize=10, linespacing=1.4)
        _maps(middle, strip, mapped, rows, columns)
        for part in bottom:
            _weights(part, weights, words)
        figure.savefig(path)


def _maps(figure: SubFigure, strip: np.ndarray, words: list[Word], rows: int, columns: int) -> None:
    panels = figure.subplots(rows, columns, squeeze=False).flatten()
    extent = (0, strip.shape[1], strip.shape[0], 0)
    for panel in panels:
        panel.set_axis_off()
    panels[0].imshow(strip)
    panels[0].set_title("(input)")
    for panel, word in zip(panels[1:], words, strict=False):
        grid = np.hstack(list(np.array(word.patches)[:MAX_IMAGES]))
        panel.imshow(strip.mean(axis=-1), cmap="gray", extent=extent, vmin=0, vmax=255)
        panel.imshow(grid, COLOURS, extent=extent, alpha=0.55, vmin=0, interpolation="bilinear")
        # Each map has its own scale, so a flat one would look as sure as a sharp one.
        panel.set_title(f"{word.word}  {grid.max():.0%}")
    if words:
        label = "Attention, from none to the word's peak patch, whose share is in the title"
        scale = ScalarMappable(cmap=COLOURS)
        figure.colorbar(scale, ax=panels, location="bottom", label=label, ticks=[], aspect=60,
                        shrink=0.4, pad=0.01, fraction=0.15 / rows)  # fmt: skip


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
    if not chinese:
        return ["DejaVu Sans"]
    if not (file := chinese_font()):
        raise InputError(
            "The figure needs a Chinese font. Install one, such as WenQuanYi Micro Hei, or "
            "leave out --out and use --json."
        )
    font_manager.fontManager.addfont(file)
    return ["DejaVu Sans", font_manager.FontProperties(fname=file).get_name()]
