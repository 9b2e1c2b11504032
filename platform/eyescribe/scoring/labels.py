"""How scores are named and printed."""

from collections.abc import Sequence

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
    "precision": "Precision",
    "recall": "Recall",
    "micro_f1": "Micro-F1",
    "mean_auroc": "AUROC, frequent",
    "mean_auroc_all": "AUROC, all",
}


def number(value: float | None, sign: str = "") -> str:
    """As the papers print it: .564, 3.21. `sign` may be "+"."""
    if value is None:
        return "–"
    if abs(value) >= 0.9995:
        return f"{value:{sign}.2f}"
    return f"{value:{sign}z.3f}".replace("0.", ".")


def bounds(interval: Sequence[float] | None, sign: str = "") -> str:
    return f"({number(interval[0], sign)}, {number(interval[1], sign)})" if interval else ""


def with_interval(value: float | None, interval: Sequence[float] | None, sign: str = "") -> str:
    return f"{number(value, sign)} {bounds(interval, sign)}".strip()


def score_cell(key: str, value: float | None, interval: Sequence[float] | None = None) -> str:
    return "unavailable" if key == "meteor" and value is None else with_interval(value, interval)
