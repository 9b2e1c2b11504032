"""BLEU, ROUGE-L and CIDEr, from pycocoevalcap's statistics on tokens that we choose."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from eyescribe.scoring.bootstrap import Tally, mean_tally
from eyescribe_data.text import UNKNOWN, normalise

Tokenize = Callable[[str], list[str]]


class Pair(NamedTuple):
    """One record's texts, as tokens between spaces."""

    hypothesis: str
    references: tuple[str, ...]


class Overlap(NamedTuple):
    bleu: Tally
    rouge_l: Tally
    cider: Tally


def characters(text: str) -> list[str]:
    return re.findall(rf"{UNKNOWN}|\S", normalise(text))


def tokenised(
    hypotheses: Sequence[str], references: Sequence[Sequence[str]], split: Tokenize
) -> list[Pair]:
    """Both sides are plain text, tokenised here and alike. A record may have several references."""

    @cache
    def tokens(text: str) -> str:
        return " ".join(split(text))

    records = zip(hypotheses, references, strict=True)
    return [Pair(tokens(written), tuple(map(tokens, true))) for written, true in records]


def overlap(pairs: Sequence[Pair]) -> Overlap:
    counts = {pair: _bleu_counts(pair) for pair in set(pairs)}
    rouge = {pair: Rouge().calc_score([pair.hypothesis], pair.references) for pair in counts}
    _, cider = Cider().compute_score(
        {n: list(pair.references) for n, pair in enumerate(pairs)},
        {n: [pair.hypothesis] for n, pair in enumerate(pairs)},
    )
    return Overlap(
        Tally(np.array([counts[pair] for pair in pairs]), _bleu),
        mean_tally("rouge_l", [rouge[pair] for pair in pairs]),
        mean_tally("cider", cider),
    )


def distinct(pairs: Sequence[Pair]) -> int:
    return len({pair.hypothesis for pair in pairs})


def score(
    hypotheses: Sequence[str], references: Sequence[Sequence[str]], split: Tokenize
) -> dict[str, float]:
    """The scores that are quick enough for every epoch, without intervals."""
    pairs = tokenised(hypotheses, references, split)
    scores: dict[str, float] = {}
    for counts, formula, _ in overlap(pairs):
        scores |= {name: float(v[0]) for name, v in formula(counts.sum(axis=0)[:, None]).items()}
    return scores | {"distinct": distinct(pairs)}


def _bleu_counts(pair: Pair) -> list[int]:
    cooked = cook_test(pair.hypothesis, cook_refs(pair.references), eff="closest")
    return [cooked["testlen"], cooked["reflen"], *cooked["correct"], *cooked["guess"]]


def _bleu(sums: np.ndarray) -> dict[str, np.ndarray]:
    """With pycocoevalcap's two small constants, and no other smoothing."""
    (written, true), right, guessed = sums[:2], sums[2:6], sums[6:]
    brevity = np.exp(np.minimum(0, 1 - (true + 1e-9) / (written + 1e-15)))
    products = np.cumprod((right + 1e-15) / (guessed + 1e-9), axis=0)
    scores = {f"bleu{n}": brevity * product ** (1 / n) for n, product in enumerate(products, 1)}
    return scores | {"bleu_avg": np.mean([*scores.values()], axis=0)}
