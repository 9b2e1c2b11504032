"""Intervals and paired tests, by resampling patients.

Every score is a formula of sums over records, so a resample is one weighted sum and nothing is
scored again.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

RESAMPLES = 1000
BLOCK = 100
FEW_PATIENTS = 30

Interval = tuple[float, float]


class Tally(NamedTuple):
    counts: np.ndarray
    """(record, statistic)."""
    formula: Callable[[np.ndarray], Mapping[str, np.ndarray]]
    """From sums (statistic, resample) to each score's (resample). NaN where it is undefined."""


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

    @property
    def clearly_positive(self) -> bool:
        return bool(self.interval and self.interval[0] > 0)


@dataclass(frozen=True)
class Estimate:
    samples: np.ndarray
    """The score of the records as they are, and then of each resample."""

    @classmethod
    def mean(cls, estimates: Sequence["Estimate"]) -> "Estimate":
        return cls(np.mean([estimate.samples for estimate in estimates], axis=0))

    @property
    def value(self) -> float | None:
        return None if np.isnan(self.samples[0]) else float(self.samples[0])

    @property
    def interval(self) -> Interval | None:
        """The middle 95% of the resamples."""
        if not len(self._defined):
            return None
        low, high = np.percentile(self._defined, [2.5, 97.5])
        return float(low), float(high)

    @property
    def _defined(self) -> np.ndarray:
        return self.samples[1:][~np.isnan(self.samples[1:])]

    def summary(self) -> Summary:
        return Summary(self.value, self.interval)

    def against_zero(self) -> Difference:
        gaps = self._defined
        fewer = int(min((gaps <= 0).sum(), (gaps >= 0).sum()))
        p = min(1, 2 * (fewer + 1) / (len(gaps) + 1)) if len(gaps) else None
        return Difference(self.value, self.interval, p)

    def minus(self, other: "Estimate") -> Difference:
        """Paired, if both are from one `Bootstrap`."""
        return Estimate(self.samples - other.samples).against_zero()


Estimates = dict[str, Estimate]


class Bootstrap:
    """Seeded draws of patients, each with all their records: two eyes are not independent."""

    def __init__(self, patients: Sequence[Hashable]) -> None:
        """`patients` has one for each record."""
        numbers: dict[Hashable, int] = {}
        self._patient_of = [numbers.setdefault(patient, len(numbers)) for patient in patients]
        self.patients = count = len(numbers)
        rng = np.random.default_rng(0)
        # One patient says nothing of the spread. Then there are no resamples, and no interval.
        self._weights = np.ones((1 + RESAMPLES * (count > 1), count), np.uint8)
        for weights in self._weights[1:]:
            weights[:] = np.bincount(rng.integers(count, size=count), minlength=count)

    def estimate(self, *tallies: Tally) -> Estimates:
        estimates: Estimates = {}
        for counts, formula in tallies:
            by_patient = np.zeros((self.patients, counts.shape[1]))
            np.add.at(by_patient, self._patient_of, counts)
            blocks = np.split(self._weights, range(BLOCK, len(self._weights), BLOCK))
            sums = np.vstack([weights @ by_patient for weights in blocks])
            estimates |= {name: Estimate(values) for name, values in formula(sums.T).items()}
        return estimates


def few_patients(count: int) -> list[str]:
    """A warning, if it is due."""
    if count >= FEW_PATIENTS:
        return []
    return [f"With only {count} patient(s), intervals and tests are unreliable."]


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted for there being several tests, by Holm's method."""
    order = np.argsort(p_values)
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[order.argsort()].tolist()
