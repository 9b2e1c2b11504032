"""Intervals and paired tests, by resampling patients.

Every score is a formula of sums over records, so a resample is one weighted sum and nothing is
scored again. Resampling flatters small counts, so those get exact methods.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

RESAMPLES = 1000
BLOCK = 100
FEW_PATIENTS = 30
"""With fewer, a test swaps patients' answers instead, and an interval is widened."""
MIN_PATIENTS = 6
"""With fewer, even a unanimous result has p > .05, so resampling gives no 95% interval."""
FEW_EVENTS = 5
MOST_SWAPS, REGROUPINGS = 2**13, 5000
LEVEL = 0.05

Interval = tuple[float, float]


class Tally(NamedTuple):
    counts: np.ndarray
    """(record, statistic)."""
    formula: Callable[[np.ndarray], Mapping[str, np.ndarray]]
    """From sums (statistic, resample) to each score's (resample). NaN where it is undefined."""
    exact: Callable[[np.ndarray], Mapping[str, Interval | None]] | None = None
    """From the sums to exact intervals, for the scores that are shares of small counts."""

    def over(self, records: np.ndarray) -> "Tally":
        """The same tally over only the chosen records."""
        return self._replace(counts=self.counts * records[:, None])


def binomial_interval(successes: float, trials: float) -> Interval | None:
    """Clopper and Pearson's. None where the counts are large enough for resampling alone."""
    failures = trials - successes
    if not trials or (trials >= FEW_PATIENTS and min(successes, failures) >= FEW_EVENTS):
        return None
    from scipy.special import betaincinv

    low = betaincinv(successes, failures + 1, LEVEL / 2) if successes else 0
    high = betaincinv(successes + 1, failures, 1 - LEVEL / 2) if failures else 1
    return float(low), float(high)


def f1_interval(right: float, stated: float, true: float) -> Interval | None:
    """F1 is 2J / (1 + J), where J is the share that is right of all that are stated or true."""
    share = binomial_interval(right, stated + true - right)
    return share and (2 * share[0] / (1 + share[0]), 2 * share[1] / (1 + share[1]))


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole == 0, np.nan, whole)


def pooled_tally(name: str, records: Iterable[Sequence[float] | np.ndarray]) -> Tally:
    """The mean of all values, of which a record may have any number."""
    counts = np.array([[np.sum(values), len(values)] for values in records])
    return Tally(counts, lambda sums: {name: ratio(*sums)})


def mean_tally(name: str, values: Sequence[float] | np.ndarray) -> Tally:
    """Over the records whose value is not NaN."""
    return pooled_tally(name, ([] if np.isnan(value) else [value] for value in values))


@dataclass(frozen=True)
class Summary:
    value: float | None
    interval: Interval | None


@dataclass(frozen=True)
class Difference(Summary):
    p: float | None
    """The two-sided p-value."""

    def reversed(self) -> "Difference":
        interval = self.interval and (-self.interval[1], -self.interval[0])
        return Difference(self.value and -self.value, interval, self.p)

    @property
    def clearly_positive(self) -> bool:
        return bool((self.value or 0) > 0 and self.p and self.p <= LEVEL)


class _Sums(NamedTuple):
    by_patient: np.ndarray
    """(patient, statistic)."""
    score: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Estimate:
    samples: np.ndarray
    """The score of the records as they are, and then of each resample."""
    sums: tuple[_Sums, ...]
    """What it is made from: one, or one for each seed of a mean."""
    exact: Interval | None = None

    @classmethod
    def mean(cls, estimates: Sequence["Estimate"]) -> "Estimate":
        exact = [estimate.exact for estimate in estimates if estimate.exact]
        return cls(
            np.mean([estimate.samples for estimate in estimates], axis=0),
            tuple(sums for estimate in estimates for sums in estimate.sums),
            _hull(exact),
        )

    @property
    def value(self) -> float | None:
        return None if np.isnan(self.samples[0]) else float(self.samples[0])

    @property
    def interval(self) -> Interval | None:
        """The 95% interval.

        It covers the exact one too, which alone would treat a patient's eyes as independent.
        """
        return _hull([one for one in (self._resampled(), self.exact) if one])

    @property
    def patients(self) -> int:
        """How many have a part in it."""
        return int(np.any([sums.by_patient.any(axis=1) for sums in self.sums], axis=0).sum())

    def _resampled(self) -> Interval | None:
        patients = self.patients
        if patients < MIN_PATIENTS or not len(self._defined):
            return None
        tail = LEVEL / 2
        if patients < FEW_PATIENTS:  # Hesterberg's expanded percentiles
            from scipy.special import ndtr, stdtrit

            tail = ndtr(stdtrit(patients - 1, tail) * np.sqrt(patients / (patients - 1)))
        low, high = np.quantile(self._defined, [tail, 1 - tail])
        # That a few patients all agree does not show that the next one will.
        return (
            None if patients < FEW_PATIENTS and np.isclose(low, high) else (float(low), float(high))
        )

    @property
    def _defined(self) -> np.ndarray:
        return self.samples[1:][~np.isnan(self.samples[1:])]

    def summary(self) -> Summary:
        return Summary(self.value, self.interval)

    def minus(self, other: "Estimate") -> Difference:
        """Paired. Both must be from one `Bootstrap`."""
        gap = Estimate(self.samples - other.samples, self.sums + other.sums)
        if gap.value is None:
            return Difference(None, None, None)
        count = math.lcm(len(self.sums), len(other.sums))
        pairs = list(islice(zip(cycle(self.sums), cycle(other.sums)), count))
        differing = np.any([(a.by_patient != b.by_patient).any(axis=1) for a, b in pairs], axis=0)
        if differing.sum() < FEW_PATIENTS:
            p = _swapping_p(pairs, differing, gap.value)
        else:
            fewer = int(min((gap._defined <= 0).sum(), (gap._defined >= 0).sum()))
            p = min(1, 2 * (fewer + 1) / (len(gap._defined) + 1))
        interval = gap.interval
        return Difference(
            gap.value, _hull([interval, (0, 0)]) if interval and p > LEVEL else interval, p
        )

    def apart_from(self, other: "Estimate") -> Difference:
        """The same score of other records, such as another subgroup's, from one `Bootstrap`."""
        gap = Estimate(self.samples - other.samples, self.sums + other.sums)
        if gap.value is None:
            return Difference(None, None, None)
        p = _regrouping_p(self.sums[0], other.sums[0], gap.value)
        interval = gap.interval if min(self.patients, other.patients) >= MIN_PATIENTS else None
        return Difference(
            gap.value, _hull([interval, (0, 0)]) if interval and p > LEVEL else interval, p
        )


def _hull(intervals: Sequence[Interval]) -> Interval | None:
    return (
        (min(low for low, _ in intervals), max(high for _, high in intervals))
        if intervals
        else None
    )


def _swapping_p(pairs: Sequence[tuple[_Sums, _Sums]], differing: np.ndarray, gap: float) -> float:
    """The share of the ways to swap patients' two answers that give at least as large a gap."""
    count = int(differing.sum())
    if 2**count <= MOST_SWAPS:
        swaps = np.arange(2**count)[:, None] >> np.arange(count) & 1
    else:
        swaps = np.random.default_rng(0).integers(2, size=(MOST_SWAPS, count))
        swaps[0] = 0  # the records as they are count as one way
    gaps = []
    for (ours, score), (theirs, their_score) in pairs:
        moved = swaps @ (theirs - ours)[differing]
        gaps.append(score((ours.sum(0) + moved).T) - their_score((theirs.sum(0) - moved).T))
    # A swap that leaves a score undefined counts against the gap.
    return float(np.mean(~(np.abs(np.mean(gaps, axis=0)) < abs(gap) - 1e-12)))


def _regrouping_p(ours: _Sums, theirs: _Sums, gap: float) -> float:
    """A two-sided permutation test, in which each group keeps its number of patients.

    A patient who is in both, as with a left and a right eye, has their two parts swapped instead.
    """
    here, there = (np.abs(sums.by_patient).sum(axis=1) > 0 for sums in (ours, theirs))
    rng, single, gaps = np.random.default_rng(0), here ^ there, []
    for _ in range(REGROUPINGS // BLOCK):
        swaps = rng.integers(2, size=(BLOCK, len(here))) * (here & there)
        swaps[:, single] = rng.permuted(np.tile(here[single], (BLOCK, 1)), axis=1) != here[single]
        moved = swaps @ (theirs.by_patient - ours.by_patient)
        first, second = ours.by_patient.sum(axis=0) + moved, theirs.by_patient.sum(axis=0) - moved
        gaps.append(ours.score(first.T) - theirs.score(second.T))
    # A regrouping that leaves a score undefined counts against the gap.
    drawn = np.concatenate(gaps)
    fewer = min(np.sum(~(drawn > gap + 1e-12)), np.sum(~(drawn < gap - 1e-12)))
    return min(1, 2 * (int(fewer) + 1) / (len(drawn) + 1))


Estimates = dict[str, Estimate]


class Bootstrap:
    """Seeded draws of patients, each with all their records: two eyes are not independent."""

    def __init__(self, patients: Sequence[Hashable]) -> None:
        """`patients` has one for each record."""
        numbers: dict[Hashable, int] = {}
        self._patient_of = [numbers.setdefault(patient, len(numbers)) for patient in patients]
        self.patients = count = len(numbers)
        rng = np.random.default_rng(0)
        self._weights = np.ones((1 + RESAMPLES, count), np.uint8)
        for weights in self._weights[1:]:
            weights[:] = np.bincount(rng.integers(count, size=count), minlength=count)

    def estimate(self, *tallies: Tally) -> Estimates:
        estimates: Estimates = {}
        for counts, formula, exact in tallies:
            by_patient = np.zeros((self.patients, counts.shape[1]))
            np.add.at(by_patient, self._patient_of, counts)
            blocks = np.split(self._weights, range(BLOCK, len(self._weights), BLOCK))
            sums = np.vstack([weights @ by_patient for weights in blocks])
            intervals = exact(sums[0]) if exact else {}
            for name, values in formula(sums.T).items():
                own = _Sums(by_patient, partial(_one_score, formula, name))
                estimates[name] = Estimate(values, (own,), intervals.get(name))
        return estimates

    def reweigh(self, score: Callable[[np.ndarray], np.ndarray], resample: bool) -> Estimate:
        """Estimate a score that is no formula of sums. It is given weights, (resample, record)."""
        every = self._weights if resample else self._weights[:1]
        blocks = np.split(every, range(BLOCK, len(every), BLOCK))
        samples = np.concatenate([score(weights[:, self._patient_of]) for weights in blocks])
        if np.ptp(samples[~np.isnan(samples)] if resample else 0) == 0:  # that is no interval
            samples = samples[:1]
        return Estimate(samples, (_Sums(np.ones((self.patients, 1)), score),))


def _one_score(
    formula: Callable[[np.ndarray], Mapping[str, np.ndarray]], name: str, sums: np.ndarray
) -> np.ndarray:
    return formula(sums)[name]


def few_patients(count: int) -> list[str]:
    """A warning, if it is due."""
    if count >= FEW_PATIENTS:
        return []
    return [f"With only {count} patient(s), intervals are wide or missing, and tests are weak."]


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted for there being several tests, by Holm's method."""
    order = np.argsort(p_values)
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[order.argsort()].tolist()
