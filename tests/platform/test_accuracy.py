"""Each statistic of a study against scikit-learn's or SciPy's."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

from eyescribe.scoring.accuracy import Diagnoses, accuracy
from eyescribe.scoring.bootstrap import Bootstrap, mean_tally
from eyescribe.scoring.grades import GradeScores

REFERENCES = {
    "sensitivity": lambda true, stated, _: metrics.recall_score(true, stated),
    "specificity": lambda true, stated, _: metrics.recall_score(true, stated, pos_label=0),
    "ppv": lambda true, stated, _: metrics.precision_score(true, stated),
    "npv": lambda true, stated, _: metrics.precision_score(true, stated, pos_label=0),
    "auroc": lambda true, _, chances: metrics.roc_auc_score(true, chances),
    "brier": lambda true, _, chances: metrics.brier_score_loss(true, chances),
}


def drawn(records, seed=0):
    """The probabilities have ties, and none is on the edge of a bin."""
    rng = np.random.default_rng(seed)
    chances = rng.integers(20, size=records) / 20 + 0.025
    return rng.random(records) < chances**2, chances > 0.6, chances


@pytest.mark.parametrize("seed", range(3))
def test_values_are_scikit_learns_over_the_records_whose_truth_is_known(seed):
    every, known = drawn(150, seed), np.arange(150) % 7 > 0
    estimates = accuracy(Diagnoses(known, *every), Bootstrap(range(150)))
    true, _, chances = own = [part[known] for part in every]
    for key, reference in REFERENCES.items():
        assert estimates[key].value == pytest.approx(reference(*own))
    observed, stated = calibration_curve(true, chances, n_bins=10)
    error = np.average(abs(observed - stated), weights=np.histogram(chances, 10, (0, 1))[0])
    assert estimates["calibration_error"].value == pytest.approx(error)


@pytest.mark.parametrize("key", REFERENCES)
def test_intervals_are_scipys_over_patients_however_many_eyes_each_has(key):
    every = drawn(200)
    expected = stats.bootstrap(
        every, REFERENCES[key], paired=True, method="percentile", n_resamples=300, rng=0
    ).confidence_interval
    copies = [np.repeat(part, 4) for part in every]
    estimates = accuracy(Diagnoses(np.ones(800, bool), *copies), Bootstrap(np.arange(800) // 4))
    width = expected.high - expected.low  # by record, it would be half as wide
    assert estimates[key].interval == pytest.approx(tuple(expected), abs=width / 6)


def test_a_few_cases_get_an_exact_interval_and_their_auroc_gets_none():
    true = np.arange(60) < 3
    estimates = accuracy(Diagnoses(np.ones(60, bool), true, true, true * 1.0), Bootstrap(range(60)))
    assert estimates["sensitivity"].interval == pytest.approx(stats.binomtest(3, 3).proportion_ci())
    assert estimates["specificity"].interval == pytest.approx(
        stats.binomtest(57, 57).proportion_ci()
    )
    assert (estimates["auroc"].value, estimates["auroc"].interval) == (1, None)


def test_grades_are_scikit_learns_even_with_a_band_that_nobody_has():
    rng = np.random.default_rng(0)
    true = rng.choice([0, 1, 3, 4], 120)
    given = np.where(rng.random(120) < 0.6, true, rng.choice([0, 1, 3, 4], 120))
    scores = GradeScores.of("abcde", [*zip(true, given, strict=True), None], Bootstrap(range(121)))

    def kappa(true, given):
        return metrics.cohen_kappa_score(true, given, labels=range(5), weights="quadratic")

    assert scores.confusion == metrics.confusion_matrix(true, given, labels=range(5)).tolist()
    assert (scores.kappa, scores.records) == (pytest.approx(kappa(true, given)), 120)
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(true, given))
    expected = stats.bootstrap(
        (true, given), kappa, paired=True, method="percentile", n_resamples=300, rng=0
    )
    assert scores.kappa_interval == pytest.approx(tuple(expected.confidence_interval), abs=0.03)
    assert GradeScores.of("ab", [(1, 1)], Bootstrap([0])).kappa is None


@pytest.mark.parametrize(
    ("kind", "sizes"), [("independent", (12, 40)), ("samples", (25, 25))], ids=["sex", "eye"]
)
@pytest.mark.parametrize("shift", [0, 0.6])
def test_two_subgroups_are_compared_as_by_scipys_permutation_test(kind, sizes, shift):
    rng = np.random.default_rng(1)
    first, second = rng.normal(shift, size=sizes[0]), rng.normal(size=sizes[1])
    records = np.arange(sum(sizes))
    patients = records % sizes[0] if kind == "samples" else records
    # Each record is there twice, which must not make the test any surer.
    tally, bootstrap = mean_tally("m", np.tile([*first, *second], 2)), Bootstrap([*patients] * 2)
    inside = np.tile(records < sizes[0], 2)
    ours, theirs = (bootstrap.estimate(tally.over(part))["m"] for part in (inside, ~inside))
    expected = stats.permutation_test(
        (first, second),
        lambda a, b, axis: a.mean(axis) - b.mean(axis),
        permutation_type=kind,
        rng=0,
    )
    gap = ours.apart_from(theirs)
    assert gap.value == pytest.approx(expected.statistic)
    assert gap.p == pytest.approx(expected.pvalue, rel=0.1, abs=0.01)
    assert gap.interval[0] < gap.value < gap.interval[1]
