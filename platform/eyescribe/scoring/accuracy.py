"""Diagnostic accuracy: how well one finding is told from its absence, whatever its side."""

from typing import NamedTuple

import numpy as np

from eyescribe.scoring.bootstrap import (
    FEW_EVENTS,
    Bootstrap,
    Estimates,
    Interval,
    Tally,
    binomial_interval,
    ratio,
)
from eyescribe.scoring.calibration import BINS, bins_of


class Diagnoses(NamedTuple):
    """One finding's truth and answers. Each field has an item for each record."""

    known: np.ndarray
    """Whether the truth is known. Other records count for nothing."""
    true: np.ndarray
    stated: np.ndarray
    probabilities: np.ndarray | None


def accuracy(diagnoses: Diagnoses, bootstrap: Bootstrap) -> Estimates:
    known, true, stated, probabilities = diagnoses
    cells = np.column_stack([true & stated, true & ~stated, ~true & stated, ~true & ~stated])
    estimates = bootstrap.estimate(Tally(cells * known[:, None], _shares, _exact))
    if probabilities is None:
        return estimates
    errors = probabilities - true
    by_bin = np.eye(BINS)[bins_of(probabilities)] * errors[:, None]
    counts = np.column_stack([np.ones_like(errors), errors**2, by_bin]) * known[:, None]
    ranked = bootstrap.reweigh(
        lambda weights: auroc(probabilities, true, weights * known),
        # Resamples of a few cases agree with each other far more than new cases would.
        resample=min((known & true).sum(), (known & ~true).sum()) >= FEW_EVENTS,
    )
    return estimates | bootstrap.estimate(Tally(counts, _calibration)) | {"auroc": ranked}


def _fractions(sums: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    found, missed, added, cleared = sums
    return {
        "sensitivity": (found, found + missed),
        "specificity": (cleared, cleared + added),
        "ppv": (found, found + added),
        "npv": (cleared, cleared + missed),
    }


def _shares(sums: np.ndarray) -> dict[str, np.ndarray]:
    return {key: ratio(*fraction) for key, fraction in _fractions(sums).items()}


def _exact(sums: np.ndarray) -> dict[str, Interval | None]:
    return {key: binomial_interval(*map(float, pair)) for key, pair in _fractions(sums).items()}


def _calibration(sums: np.ndarray) -> dict[str, np.ndarray]:
    records, squares, gaps = sums[0], sums[1], np.abs(sums[2:]).sum(axis=0)
    return {"brier": ratio(squares, records), "calibration_error": ratio(gaps, records)}


def auroc(values: np.ndarray, true: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The chance that a record with the finding outranks one without, where a tie is half.

    `weights` is (resample, record), since scikit-learn's would take a call for each resample.
    """
    order = np.argsort(values, kind="stable")
    ties = np.unique(values[order], return_index=True)[1]
    having, lacking = (
        np.add.reduceat((weights * kind)[:, order].astype(float), ties, axis=1)
        for kind in (true, ~true)
    )
    outranked = (having * (lacking.cumsum(axis=1) - lacking / 2)).sum(axis=1)
    return ratio(outranked, having.sum(axis=1) * lacking.sum(axis=1))
