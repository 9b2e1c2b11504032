"""Means, paired differences and agreement, for each part of a study apart."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eyescribe.rating.store import CONDITIONS, SCALE, Condition, Design, Part, Rating
from eyescribe.scoring.bootstrap import (
    Bootstrap,
    Difference,
    Interval,
    Summary,
    Tally,
    pooled_tally,
    ratio,
)


@dataclass(frozen=True)
class Mean:
    ratings: int
    mean: float | None
    interval: Interval | None


@dataclass(frozen=True)
class Rater:
    rated: int
    of: int
    means: dict[Condition, float | None]


@dataclass(frozen=True)
class PartSummary:
    conditions: dict[Condition, Mean]
    difference: Difference
    """The second condition minus the first, where one rater rated a case in both."""
    pairs: int
    agreement: Summary
    """Krippendorff's ordinal alpha."""
    raters: dict[str, Rater]


def summarise(design: Design, ratings: Sequence[Rating], part: Part) -> PartSummary:
    """Patients are resampled and raters are not: the intervals hold for these raters."""
    conditions, ratings = CONDITIONS[part], [rating for rating in ratings if rating.part == part]
    given: dict[tuple[str, Condition], dict[str, int]] = defaultdict(dict)
    for rating in ratings:
        given[rating.case, rating.condition][rating.rater] = rating.score
    rated = {rating.case for rating in ratings}
    cases = [case for case in design.cases if case.id in rated] or design.cases
    bootstrap = Bootstrap([case.whose for case in cases])
    by_case = [[given[case.id, condition] for condition in conditions] for case in cases]

    means = {}
    for n, condition in enumerate(conditions):
        scores = [[*case[n].values()] for case in by_case]
        [mean] = bootstrap.estimate(pooled_tally("mean", scores)).values()
        means[condition] = Mean(sum(map(len, scores)), mean.value, mean.interval)
    both = [first.keys() & second for first, second in by_case]
    first, second = (
        bootstrap.estimate(
            pooled_tally(
                "mean", ([c[n][r] for r in own] for c, own in zip(by_case, both, strict=True))
            )
        )["mean"]
        for n in range(2)
    )
    coincident = [sum(coincidences([*unit.values()]) for unit in case) for case in by_case]
    [agreement] = bootstrap.estimate(Tally(np.array(coincident), ordinal_alpha)).values()

    raters = {}
    for name in sorted({rating.rater for rating in ratings}):
        own = {
            c: [r.score for r in ratings if (r.rater, r.condition) == (name, c)] for c in conditions
        }
        averages = {c: statistics.fmean(scores) if scores else None for c, scores in own.items()}
        raters[name] = Rater(sum(map(len, own.values())), 2 * len(design.cases), averages)
    return PartSummary(means, second.minus(first), sum(map(len, both)), agreement.summary(), raters)


def coincidences(scores: Sequence[int]) -> np.ndarray:
    """What the ratings of one item add to Krippendorff's matrix, flattened."""
    counts = np.array([scores.count(score) for score in SCALE])
    return (np.outer(counts, counts) - np.diag(counts)).flatten() / max(len(scores) - 1, 1)


def ordinal_alpha(sums: np.ndarray) -> dict[str, np.ndarray]:
    observed = sums.reshape(len(SCALE), len(SCALE), -1)
    totals = observed.sum(axis=0)
    ranks = totals.cumsum(axis=0) - totals / 2
    distances = (ranks[:, None] - ranks) ** 2
    disagreement = (observed * distances).sum(axis=(0, 1)) * (totals.sum(axis=0) - 1)
    by_chance = (totals[:, None] * totals * distances).sum(axis=(0, 1))
    return {"alpha": 1 - ratio(disagreement, by_chance)}
