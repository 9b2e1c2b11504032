"""Making a classifier's probabilities true to their word, and choosing its thresholds.

Both are fitted on validation records, which may be few. So neither follows single labels closely.
"""

import numpy as np

SLOPE_SPREAD, OFFSET_SPREAD = 0.5, 0.3
"""The deviations of the priors: on the shared slope and offset, and on each output's own offset."""
BINS = 10
LEAST_SENSITIVE = 0.03
LEAST_THRESHOLD, ROUNDS = 0.1, 20


def calibrate(
    logits: np.ndarray, true: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Platt's slope and offset for each output, from (record, output). NaN is a label not known.

    The slope turns about the logit of each output's share in training, so that one slope suits
    the rare and the common.
    """
    from scipy.optimize import minimize
    from scipy.special import expit, logit

    centres, known = logit(shares.clip(1e-4, 1 - 1e-4)), ~np.isnan(true)
    centred, labels = logits.astype(float) - centres, np.nan_to_num(true)
    spreads = np.array([SLOPE_SPREAD, SLOPE_SPREAD, *[OFFSET_SPREAD] * len(shares)])

    def cost(free: np.ndarray) -> tuple[float, np.ndarray]:
        slope = np.exp(free[0])
        fitted = slope * centred + centres + free[1] + free[2:]
        loss = ((np.logaddexp(0, fitted) - labels * fitted) * known).sum()
        errors = (expit(fitted) - labels) * known
        gradient = [slope * (errors * centred).sum(), errors.sum(), *errors.sum(axis=0)]
        return loss + ((free / spreads) ** 2).sum() / 2, np.array(gradient) + free / spreads**2

    free = minimize(cost, np.zeros(len(spreads)), jac=True, method="L-BFGS-B").x
    slope = np.exp(free[0])
    return np.full(len(shares), slope), (1 - slope) * centres + free[1] + free[2:]


def choose_thresholds(probabilities: np.ndarray, macro: bool) -> np.ndarray:
    """The thresholds with the best expected micro-F1, or the best sum of it and macro-F1.

    The expectation is under the calibrated probabilities. A rare finding has only a few true cases
    in validation, and a threshold that was fitted to those would follow their luck.
    """
    thresholds = np.full(probabilities.shape[1], LEAST_THRESHOLD)
    for _ in range(ROUNDS):
        chosen = probabilities > thresholds
        twice_right = 2 * (probabilities * chosen).sum(axis=0)
        totals = (chosen + probabilities).sum(axis=0).clip(1e-9)
        # Stating one more case of probability p changes an F1 by about (2p - F1) / its total.
        micro, own = twice_right.sum() / totals.sum(), twice_right / totals
        weights = macro * totals.mean() / totals
        thresholds = ((micro + weights * own) / (2 + 2 * weights)).clip(LEAST_THRESHOLD)
    return thresholds


def sensitive_threshold(probabilities: np.ndarray, sensitivity: float) -> float:
    """The highest at which this share of a finding's expected cases is stated.

    It stops at `LEAST_SENSITIVE`, since a rare finding would else be stated for everybody.
    """
    falling = np.sort(probabilities)[::-1]
    last = np.searchsorted(falling.cumsum(), sensitivity * falling.sum())
    return max(LEAST_SENSITIVE, 0.99 * float(falling[min(last, len(falling) - 1)]))


def bins_of(probabilities: np.ndarray) -> np.ndarray:
    return (probabilities * BINS).astype(int).clip(max=BINS - 1)


def calibration_error(probabilities: np.ndarray, true: np.ndarray) -> float:
    """The mean gap between stated and observed chances, over equally wide bins of all values."""
    gaps = np.bincount(bins_of(probabilities.ravel()), probabilities.ravel() - true.ravel())
    return float(np.abs(gaps).sum() / max(probabilities.size, 1))
