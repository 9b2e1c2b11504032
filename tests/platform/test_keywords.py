from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from eyescribe.inference.predictor import Vocabulary
from eyescribe.recipes.schema import Keywords
from eyescribe.scoring.keywords import KnownKeywords, score_keywords, select
from eyescribe.training.tasks import corrupt
from eyescribe_models.inputs import SEP, UNK

KNOWN = KnownKeywords(phrases=["a", "b", "c"], counts=[150, 50, 49], records=200, lexicon=None)


def test_keywords_must_pass_the_threshold_and_none_is_an_answer():
    chosen = select(np.array([[0.6, 0.5, 0.9], [0.1, 0.3, 0.2]]), 0.5)
    assert chosen.tolist() == [[True, False, True], [False, False, False]]


def test_the_scores_equal_scikit_learns():
    rng = np.random.default_rng(0)
    present = rng.random((60, 4)) < 0.4  # the fourth is a keyword that training never saw
    probabilities = (rng.random((60, 3)) * 0.7 + present[:, :3] * 0.3).round(1)  # with ties
    true = [[phrase for phrase, has in zip("abcd", row, strict=True) if has] for row in present]
    selections = {threshold: select(probabilities, threshold) for threshold in (0.2, 0.7)}
    for threshold, scores in score_keywords(probabilities, true, KNOWN, selections).items():
        chosen = np.pad(select(probabilities, threshold), [(0, 0), (0, 1)])
        expected = precision_recall_fscore_support(present, chosen, average="micro")[:3]
        assert [scores[k] for k in ("precision", "recall", "micro_f1")] == pytest.approx(expected)
        for key, n in (("mean_auroc", 2), ("mean_auroc_all", 3)):
            assert scores[key] == pytest.approx(roc_auc_score(present[:, :n], probabilities[:, :n]))


def test_noise_drops_and_swaps_at_the_stated_rates():
    rng, settings = np.random.default_rng(0), Keywords(drop=0.2, swap=0.3)
    seen = Counter("".join(corrupt(["x"], settings, KNOWN, rng)) for _ in range(4000))
    shares = {"": 0.2, "x": 0.5, "a": 0.18, "b": 0.06, "c": 0.06}
    assert {key: n / 4000 for key, n in seen.items()} == pytest.approx(shares, abs=0.02)


def test_phrases_are_joined_by_sep_in_the_reports_own_ids():
    vocabulary = Vocabulary(["hole", "macular"])
    assert vocabulary.encode_keywords([["macular", "hole"], [], ["new"]]) == [5, 4, SEP, UNK]
    assert vocabulary.encode_keywords([]) == []
