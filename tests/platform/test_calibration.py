from itertools import product

import numpy as np
import pytest
from scipy.special import expit, logit

from eyescribe.scoring.calibration import (
    calibrate,
    calibration_error,
    choose_thresholds,
    sensitive_threshold,
)

SHARES = np.array([0.4, 0.1, 0.02])


def overconfident(records, seed):
    rng = np.random.default_rng(seed)
    honest = logit(SHARES) + rng.normal(size=(records, 3))
    return 3 * honest - 2 * logit(SHARES) + 1, (rng.random((records, 3)) < expit(honest)) * 1.0


def test_calibration_carries_over_to_new_records():
    slopes, offsets = calibrate(*overconfident(600, 0), SHARES)
    logits, true = overconfident(20_000, 1)
    assert calibration_error(expit(logits), true) > 0.1
    assert calibration_error(expit(logits * slopes + offsets), true) < 0.02


def test_few_records_move_it_little_and_unknown_labels_not_at_all():
    logits = np.array([[4.0, -4, -4], [-4, 4, -4]])
    slopes, offsets = calibrate(logits, (logits > 0) * 1.0, SHARES)
    assert 1 < slopes[0] < 1.2 and np.abs(offsets).max() < 0.5
    slopes, offsets = calibrate(logits, np.full((2, 3), np.nan), SHARES)
    assert (slopes.tolist(), offsets.tolist()) == ([1] * 3, [0] * 3)


def test_the_calibration_error_weighs_each_bin_by_its_cases():
    chances, true = np.array([0.95, 0.95, 0.25, 0.25]), np.array([1, 0, 0, 0])
    assert calibration_error(chances, true) == pytest.approx((0.45 + 0.25) / 2)


def test_no_other_thresholds_have_a_better_expected_f1():
    chances = expit(logit(SHARES) + 1.5 * np.random.default_rng(0).normal(size=(4000, 3)))

    def f1(thresholds, macro):
        chosen = chances > np.array(thresholds)
        right, totals = (chances * chosen).sum(axis=0), (chances + chosen).sum(axis=0)
        return 2 * right.sum() / totals.sum() + macro * (2 * right / totals).mean()

    for macro in (False, True):
        best = max(f1(tried, macro) for tried in product(np.arange(0.1, 0.5, 0.04), repeat=3))
        assert f1(choose_thresholds(chances, macro), macro) > best - 1e-3
    assert choose_thresholds(np.eye(3), macro=True) == pytest.approx([0.5] * 3)


def test_a_sensitive_threshold_states_that_share_of_the_expected_cases():
    chances = np.array([0.9, 0.6, 0.3, 0.1, 0.05, 0.05])
    assert (chances > sensitive_threshold(chances, 0.7)).sum() == 2
    assert (chances > sensitive_threshold(chances, 0.94)).sum() == 4
    assert sensitive_threshold(np.full(100, 0.001), 0.95) == 0.03
