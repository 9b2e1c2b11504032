"""The keywords that a model knows, and the scores of its predictions of them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, TypeVar

import numpy as np
from typing_extensions import TypedDict

from eyescribe.scoring.accuracy import auroc
from eyescribe.scoring.bootstrap import Interval, Tally, binomial_interval, f1_interval
from eyescribe.scoring.calibration import calibration_error
from eyescribe_data.documents import Section
from eyescribe_data.findings.lexicon import Lexicon

Key = TypeVar("Key")

FREQUENT = 50
"""Training records. A rarer keyword has a handful of test cases, and its AUROC is noise."""


class KnownKeywords(Section):
    phrases: list[str]
    """What the predictor's outputs stand for."""
    counts: list[int]
    """The number of training records with each phrase."""
    records: int
    threshold: float = 0.5
    """τ: the best of the recipe's on validation."""
    lexicon: Lexicon | None
    """The lexicon that derived them from the reports. None if they were experts'."""

    @classmethod
    def of(cls, training: Sequence[Sequence[str]], lexicon: Lexicon | None) -> "KnownKeywords":
        counts = Counter(phrase for keywords in training for phrase in set(keywords))
        phrases = sorted(counts)
        ordered = [counts[phrase] for phrase in phrases]
        return cls(phrases=phrases, counts=ordered, records=len(training), lexicon=lexicon)

    @property
    def origin(self) -> Literal["expert", "derived"]:
        return "derived" if self.lexicon else "expert"


class KeywordScores(TypedDict):
    precision: float
    recall: float
    micro_f1: float
    macro_f1: float
    mean_auroc: float | None
    """Over the frequent keywords. None if there are none."""
    mean_auroc_all: float | None
    calibration_error: float
    distinct: int
    """How many different sets of keywords were predicted."""


def select(probabilities: np.ndarray, threshold: float) -> np.ndarray:
    """(record, phrase): those above the threshold. A record may have none."""
    return probabilities > threshold


def indicators(keywords: Sequence[Sequence[str]], known: KnownKeywords) -> np.ndarray:
    """(record, phrase): whether each record has each known phrase."""
    columns = {phrase: n for n, phrase in enumerate(known.phrases)}
    present = np.zeros((len(keywords), len(columns)), dtype=bool)
    for record, phrases in zip(present, keywords, strict=True):
        record[[columns[phrase] for phrase in phrases if phrase in columns]] = True
    return present


def best_constant_keywords(true: Sequence[Sequence[str]], known: KnownKeywords) -> np.ndarray:
    """(record, phrase): the commonest training keywords, as many as score best on `true`."""
    order = np.argsort(-np.array(known.counts), kind="stable")
    right = indicators(true, known).sum(axis=0)[order].cumsum()
    given = len(true) * np.arange(1, len(order) + 1)
    best = np.argmax(right / (given + sum(len(set(phrases)) for phrases in true)))
    return np.tile(np.isin(np.arange(len(order)), order[: best + 1]), (len(true), 1))


def score_keywords(
    probabilities: np.ndarray,
    true: Sequence[Sequence[str]],
    known: KnownKeywords,
    selections: Mapping[Key, np.ndarray],
    unknown: np.ndarray | None = None,
) -> dict[Key, KeywordScores]:
    """The scores of each selection, (record, phrase), that was made from the probabilities."""
    present = indicators(true, known)
    occurs, counted = present.any(axis=0), np.ones_like(present) if unknown is None else ~unknown
    aurocs = {
        n: float(auroc(probabilities[:, n], present[:, n], counted[None, :, n])[0])
        for n in np.flatnonzero(occurs & (counted & ~present).any(axis=0))
    }
    frequent = [value for n, value in aurocs.items() if known.counts[n] >= FREQUENT]
    # Keywords that never occur would only flatter it.
    miscalibration = calibration_error(probabilities[counted & occurs], present[counted & occurs])

    def of(chosen: np.ndarray) -> KeywordScores:
        counts, formula, _ = keyword_tally(chosen, true, known)
        micro = formula(counts.sum(axis=0))
        return KeywordScores(
            precision=float(micro["precision"]),
            recall=float(micro["recall"]),
            micro_f1=float(micro["micro_f1"]),
            macro_f1=macro_f1(chosen, present),
            mean_auroc=float(np.mean(frequent)) if frequent else None,
            mean_auroc_all=float(np.mean([*aurocs.values()])) if aurocs else None,
            calibration_error=miscalibration,
            distinct=len({record.tobytes() for record in chosen}),
        )

    return {key: of(chosen) for key, chosen in selections.items()}


def macro_f1(chosen: np.ndarray, present: np.ndarray) -> float:
    """Over the phrases that are true of some record. Both are (record, phrase)."""
    occurs = present.any(axis=0)
    f1 = 2 * (chosen & present).sum(axis=0)[occurs] / (chosen.sum(0) + present.sum(0))[occurs]
    return float(f1.mean()) if occurs.any() else 0


def keyword_tally(chosen: np.ndarray, true: Sequence[Sequence[str]], known: KnownKeywords) -> Tally:
    """The tally of a (record, phrase) selection. A true keyword that training lacked is missed."""
    right = (chosen & indicators(true, known)).sum(axis=1)
    counts = np.column_stack([right, chosen.sum(axis=1), [len(set(phrases)) for phrases in true]])
    return Tally(counts, _micro_averages, _exact)


def _micro_averages(sums: np.ndarray) -> dict[str, np.ndarray]:
    """Each is 0 where it has nothing to count, as in scikit-learn."""
    right, given, wanted = sums
    return {
        "precision": right / np.maximum(given, 1),
        "recall": right / np.maximum(wanted, 1),
        "micro_f1": 2 * right / np.maximum(given + wanted, 1),
    }


def _exact(sums: np.ndarray) -> dict[str, Interval | None]:
    right, given, wanted = sums
    return {
        "precision": binomial_interval(right, given),
        "recall": binomial_interval(right, wanted),
        "micro_f1": f1_interval(right, given, wanted),
    }
