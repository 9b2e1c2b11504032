"""BLEU, ROUGE-L and CIDEr as pycocoevalcap defines them, on tokens that we choose.

The tests hold the values to that library's. It is not called, because it keeps every record's
n-grams at once, which is 40 kB a record.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from eyescribe.scoring.bootstrap import Tally, mean_tally
from eyescribe_data.text import UNKNOWN, normalise

ORDERS = 1, 2, 3, 4
ROUGE_BETA, CIDER_SIGMA = 1.2, 6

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
    numbers: dict[Pair, int] = {}
    which = [numbers.setdefault(pair, len(numbers)) for pair in pairs]
    weights = _rarities(Counter(pair.references for pair in pairs))
    counts, rouge, cider = np.zeros((len(numbers), 10), int), [], []
    for row, pair in zip(counts, numbers, strict=True):
        written, true = _Text.of(pair.hypothesis), [*map(_Text.of, pair.references)]
        row[:] = _bleu_counts(written, true)
        rouge.append(_rouge_l(written, true))
        cider.append(_cider(written, true, weights, math.log(len(pairs))))
    return Overlap(
        Tally(counts[which], _bleu),
        mean_tally("rouge_l", np.array(rouge)[which]),
        mean_tally("cider", np.array(cider)[which]),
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


class _Text(NamedTuple):
    tokens: list[str]
    grams: list[Counter[str]]
    """For each order from 1 to 4."""

    @classmethod
    def of(cls, text: str) -> "_Text":
        tokens = text.split()
        return cls(tokens, [Counter(_grams(tokens, order)) for order in ORDERS])


def _grams(tokens: list[str], order: int) -> Iterator[str]:
    return map(" ".join, zip(*(tokens[start:] for start in range(order)), strict=False))


def _bleu_counts(written: _Text, true: Sequence[_Text]) -> list[int]:
    """The lengths of the text and of the closest reference, matches by order, and n-grams."""
    length = len(written.tokens)
    closest = min((len(text.tokens) for text in true), key=lambda n: (abs(n - length), n))
    right = []
    for n, own in enumerate(written.grams):
        most = reduce(or_, (text.grams[n] for text in true))
        right.append(sum(min(own[gram], most[gram]) for gram in own.keys() & most.keys()))
    return [length, closest, *right, *(max(0, length - order + 1) for order in ORDERS)]


def _rouge_l(written: _Text, true: Sequence[_Text]) -> float:
    common = [_longest_common(written.tokens, text.tokens) for text in true]
    if not any(common):
        return 0
    precision = max(common) / len(written.tokens)
    recall = max(n / len(text.tokens) for n, text in zip(common, true, strict=True) if n)
    return (1 + ROUGE_BETA**2) * precision * recall / (recall + ROUGE_BETA**2 * precision)


def _longest_common(one: list[str], other: list[str]) -> int:
    """The length of their longest common subsequence, with a row of its table as bits (Hyyrö)."""
    places: dict[str, int] = {}
    for n, token in enumerate(one):
        places[token] = places.get(token, 0) | 1 << n
    row = every = (1 << len(one)) - 1
    for token in other:
        matched = row & places.get(token, 0)
        row = (row + matched | row - matched) & every
    return len(one) - row.bit_count()


def _rarities(references: Counter[tuple[str, ...]]) -> dict[str, float]:
    """CIDEr's weight of each n-gram that the references of several records have."""
    holders: Counter[str] = Counter()
    for texts, records in references.items():
        grams = {g for text in map(str.split, texts) for n in ORDERS for g in _grams(text, n)}
        holders.update(grams if records == 1 else dict.fromkeys(grams, records))
    total = references.total()
    return {gram: math.log(total / count) for gram, count in holders.items() if count > 1}


def _cider(written: _Text, true: Sequence[_Text], weights: dict[str, float], rare: float) -> float:
    """CIDEr-D. An n-gram that is not among the `weights` has the weight `rare`."""

    def vectors(text: _Text) -> list[dict[str, float]]:
        return [{g: n * weights.get(g, rare) for g, n in grams.items()} for grams in text.grams]

    total, ours = 0.0, vectors(written)
    for text in true:
        longer = written.grams[1].total() - text.grams[1].total()  # pycocoevalcap counts bigrams
        penalty = math.exp(-(longer**2) / (2 * CIDER_SIGMA**2))
        for own, theirs in zip(ours, vectors(text), strict=True):
            if shared := sum(min(w, theirs[g]) * theirs[g] for g, w in own.items() if g in theirs):
                total += penalty * shared / math.hypot(*own.values()) / math.hypot(*theirs.values())
    return 10 * total / len(ORDERS) / len(true)


def _bleu(sums: np.ndarray) -> dict[str, np.ndarray]:
    """With pycocoevalcap's two small constants, and no other smoothing."""
    (written, true), right, guessed = sums[:2], sums[2:6], sums[6:]
    brevity = np.exp(np.minimum(0, 1 - (true + 1e-9) / (written + 1e-15)))
    products = np.cumprod((right + 1e-15) / (guessed + 1e-9), axis=0)
    scores = {f"bleu{n}": brevity * product ** (1 / n) for n, product in enumerate(products, 1)}
    return scores | {"bleu_avg": np.mean([*scores.values()], axis=0)}
