from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from scipy.stats import binomtest, permutation_test

from eyescribe.evaluation.controls import constant_report, derangement
from eyescribe.evaluation.neighbours import nearest_neighbours
from eyescribe.scoring.bootstrap import Bootstrap, holm, mean_tally
from eyescribe.scoring.display import number
from eyescribe.scoring.findings import TrueFindings
from eyescribe.scoring.overlap import characters, overlap, score, tokenised
from eyescribe.scoring.report_files import read_parallel
from eyescribe.scoring.scorer import Reports, Scorer, Tokens, Truth
from eyescribe_data import InputError
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.text import Tokenizer

REFERENCE = "左眼球内见少量絮状弱回声,未与球壁相连,动度(+),后运动(+),考虑玻璃体混浊."
HYPOTHESIS = "右眼球内见大量带状强回声,与球壁相连,动度(-),后运动(-),考虑视网膜脱离."
reports = st.lists(
    st.lists(st.sampled_from("abc"), min_size=4, max_size=12).map(" ".join), min_size=2, max_size=6
)


def texts(least):
    return st.lists(st.sampled_from("abc"), min_size=least, max_size=9).map(" ".join)


def findings_of(true, language="en", eyes=()):
    lexicon = load_lexicon(None)
    return TrueFindings(lexicon, language, [*map(lexicon.reader(language), true)], eyes)


def scored(written, true, language="en"):
    tokenizer, ids = Tokenizer(language), [f"r{n}" for n in range(len(true))]
    truth = Truth(ids, ids, true, [[text] for text in true])
    tokens = Tokens.words(tokenizer), Tokens.characters_of(tokenizer)
    scorer = Scorer(truth, findings_of(true, language), *tokens, meteor=False)
    return scorer.score({"": Reports.of(written)})[""], scorer.warnings


@given(st.lists(st.tuples(texts(0), st.lists(texts(1), min_size=1, max_size=3)), min_size=1))
def test_point_values_are_pycocoevalcaps(records):
    written, true = zip(*records, strict=True)
    sides = dict(enumerate(true)), {n: [text] for n, text in enumerate(written)}
    bleu = Bleu(4).compute_score(*sides, verbose=0)[0]
    expected = [*bleu, np.mean(bleu), *(s.compute_score(*sides)[0] for s in (Rouge(), Cider()))]
    assert [*score(written, true, str.split).values()][:-1] == pytest.approx(expected, rel=1e-9)

    estimates = Bootstrap([n // 2 for n in range(len(records))]).estimate(
        *overlap(tokenised(written, true, str.split))
    )
    assert [estimate.value for estimate in estimates.values()] == pytest.approx(expected, rel=1e-9)


def test_perfect_reports_score_the_maximum_however_they_are_spaced():
    found = score(
        ["A b c d e.", "f g h i j ."], [["a b c d e ."], ["f g h i j."]], Tokenizer("en").split
    )
    assert (found["bleu4"], found["rouge_l"], found["cider"]) == pytest.approx((1, 1, 10))
    assert found["distinct"] == 2


def test_a_report_with_every_finding_wrong_overlaps_well_and_has_no_f1():
    result, warnings = scored([HYPOTHESIS], [REFERENCE], "zh")
    assert score([HYPOTHESIS], [[REFERENCE]], str.split)["bleu4"] == pytest.approx(0, abs=1e-3)
    assert result.character_row["bleu4"] == pytest.approx(0.459, abs=1e-3)
    assert 0.2 < result.row["bleu4"] < 0.4
    assert result.row["finding_f1"] == result.row["finding_f1_any_side"] == 0
    assert len(result.clinical.findings) == 6
    assert result.estimates["bleu4"].interval is None
    assert any("one report scores 0" in warning for warning in warnings)


def test_the_writers_segmentation_does_not_change_the_score():
    whole, _ = scored([HYPOTHESIS, REFERENCE], [REFERENCE] * 2, "zh")
    spaced = " ".join(HYPOTHESIS).replace("( - )", "（－）")
    assert scored([spaced, REFERENCE], [REFERENCE] * 2, "zh")[0].row == whole.row


@pytest.mark.parametrize("split", [Tokenizer("en").split, characters])
def test_empty_and_unknown_text_matches_nothing(split):
    found = score(["", "<unk>"], [["rare"], ["unk"]], split)
    assert (found["bleu1"], found["rouge_l"], found["cider"]) == pytest.approx((0, 0, 0), abs=1e-9)


def test_findings_count_sides_and_list_urgent_misses_and_inventions():
    pairs = [
        ("Left eye: retinal detachment.", "Left eye: retinal detachment, drusen."),
        ("Right eye: retinal detachment.", "Left eye: retinal detachment."),
        ("No retinal detachment. Drusen.", "Retinal detachment."),
        ("A woman. Drusen.", "Right eye: drusen."),
    ]
    result, _ = scored(*zip(*pairs, strict=True))
    detachment, drusen = result.clinical.findings
    assert (detachment.true, detachment.stated, detachment.wrong_side) == (3, 2, 1)
    assert (detachment.precision, detachment.recall, detachment.f1) == pytest.approx(
        (1 / 2, 1 / 3, 2 / 5)
    )
    assert (drusen.precision, drusen.recall, drusen.urgent) == (0.25, 0.25, False)
    assert (drusen.no_side, drusen.sensitivity, drusen.specificity) == (1, 0.5, 0.5)
    assert result.row["finding_macro_f1"] == pytest.approx((4 / 5 + 2 / 4) / 2)
    assert (result.row["finding_f1"], result.row["finding_f1_any_side"]) == (3 / 9, 6 / 9)
    misses = [(miss.id, miss.how) for miss in result.clinical.urgent_misses]
    assert misses == [("r1", "wrong side"), ("r2", "not stated")]
    assert [(claim.id, claim.kind) for claim in result.clinical.invented] == [("r3", "sex")]


def test_leaving_out_the_eye_earns_half_and_naming_both_earns_nothing():
    true = findings_of(["Drusen OS."])
    drafts = ["Drusen OS.", "Drusen.", "[eye]: drusen.", "Drusen OD.", "Drusen OU."]
    assert [true.scores([draft])["finding_f1"] for draft in drafts] == [1, 0.5, 0.5, 0, 0]


def test_a_record_of_one_eye_is_scored_on_that_eye():
    true = findings_of(["Drusen OU. PVD OD."], eyes=["left"])
    drafts = ["Drusen OS.", "Drusen OU. PVD OD.", "Left eye: drusen, PVD."]
    assert [true.scores([draft])["finding_f1"] for draft in drafts] == [1, 1, 2 / 3]


def test_no_blind_answer_beats_the_constant_findings():
    reports = ["PVD OS, drusen OS.", "PVD OS.", "PVD OD, drusen OS.", "Glaucoma OS.", "Clear."]
    true, names = findings_of(reports), ["PVD", "drusen", "glaucoma"]
    best = true.scores([true.best_blind()(None)] * 5)["finding_f1"]
    every = (
        f"{side} {', '.join(chosen)}."
        for side in ("", "OS:", "OD:", "OU:")
        for count in range(4)
        for chosen in combinations(names, count)
    )
    assert best == max(true.scores([text] * 5)["finding_f1"] for text in every) == 0.5
    assert true.best_blind()("right").startswith("Right eye. ")


def test_a_lexicon_for_other_reports_gives_no_score_rather_than_zero():
    result, warnings = scored(["Drusen.", "Clear."], ["Lungs clear.", "Clear."])
    assert "finding_f1" not in result.row
    assert any("--lexicon" in warning for warning in warnings)


def test_intervals_cover_the_truth_though_a_patients_eyes_are_alike():
    rng = np.random.default_rng(0)

    def coverage(bootstrap):
        draws = (np.repeat(rng.normal(size=100), 4) for _ in range(300))
        intervals = [bootstrap.estimate(mean_tally("m", draw))["m"].interval for draw in draws]
        return np.mean([low < 0 < high for low, high in intervals])

    assert 0.91 < coverage(Bootstrap([n // 4 for n in range(400)])) < 0.98
    assert coverage(Bootstrap(range(400))) < 0.8


def test_pairing_finds_a_small_steady_gain_and_not_noise():
    rng, bootstrap = np.random.default_rng(0), Bootstrap(range(100))

    def mean(values):
        return bootstrap.estimate(mean_tally("m", values))["m"]

    shared = rng.normal(size=100)
    better, worse = mean(shared + rng.normal(0.05, 0.05, 100)), mean(shared)
    assert better.interval[0] < worse.value
    assert better.minus(worse).clearly_positive
    assert better.minus(worse).p == worse.minus(better).p == 2 / 1001
    assert worse.minus(worse).p == 1
    alarms = [mean(shared + rng.normal(size=100)).minus(worse).p < 0.05 for _ in range(300)]
    assert 0.02 < np.mean(alarms) < 0.09


@pytest.mark.parametrize("cases", [1, 4, 40])
def test_a_finding_that_is_always_right_is_not_known_to_be(cases):
    reports = ["Drusen."] * cases + ["Clear."] * 60
    result, _ = scored(reports, reports)
    low = binomtest(cases, cases).proportion_ci().low
    assert result.estimates["finding_recall"].interval == pytest.approx((low, 1))
    assert result.clinical.findings[0].f1_interval == pytest.approx((2 * low / (1 + low), 1))


@pytest.mark.parametrize("patients", [3, 7, 12])
def test_among_few_patients_the_test_is_scipys_exact_one(patients):
    first, second = np.random.default_rng(patients).normal([[0.8], [0]], size=(2, patients))
    bootstrap = Bootstrap(range(patients))
    ours, theirs = (bootstrap.estimate(mean_tally("m", values))["m"] for values in (first, second))
    exact = permutation_test((first - second,), np.mean, permutation_type="samples")
    assert ours.minus(theirs).p == pytest.approx(exact.pvalue)


def test_intervals_of_eight_patients_still_cover_the_truth():
    rng, bootstrap = np.random.default_rng(0), Bootstrap(range(8))
    means = (bootstrap.estimate(mean_tally("m", rng.normal(size=8)))["m"] for _ in range(400))
    assert np.mean([mean.interval[0] < 0 < mean.interval[1] for mean in means]) > 0.91


def test_holms_adjustment():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_numbers_read_as_in_the_papers():
    values = [0.5644, 3.214, 10, 0.9999, -0.0001, None]
    assert [*map(number, values)] == [".564", "3.21", "10.00", "1.00", ".000", "–"]
    assert (number(0.05, "+"), number(-0.05, "+")) == ("+.050", "-.050")


def test_text_files_must_line_up(tmp_path):
    hypotheses, references = tmp_path / "h", tmp_path / "r"
    hypotheses.write_bytes(b"\xef\xbb\xbfa\r\n\r\nc\r\n\r\n")
    references.write_text("a\nb\nc")
    assert read_parallel(hypotheses, [references]) == (["a", "", "c"], [["a"], ["b"], ["c"]])
    references.write_text("a\nb\n")
    with pytest.raises(InputError, match="has 2 lines and another file has 3"):
        read_parallel(hypotheses, [references])


@given(reports, reports)
def test_no_training_report_is_a_better_constant(training, validation):
    def bleu4(text):
        return score([text] * len(validation), [[v] for v in validation], str.split)["bleu4"]

    chosen = constant_report(training, validation, str.split)
    assert bleu4(chosen) == pytest.approx(max(map(bleu4, training)))


def test_retrieval_goes_by_angle_not_by_size():
    candidates = np.array([[100.0, 0], [1, 1], [0, 0]])
    assert nearest_neighbours(np.array([[3, 2.5], [1, 0.1]]), candidates) == [1, 0]


@given(st.integers(2, 50))
def test_no_record_keeps_its_own_images_in_the_shuffle(count):
    order = derangement(count)
    assert sorted(order) == list(range(count))
    assert all(place != n for place, n in enumerate(order))


def test_retrieval_in_blocks_finds_what_one_product_finds(monkeypatch):
    monkeypatch.setattr("eyescribe.evaluation.neighbours.CANDIDATE_BLOCK", 7)
    rng = np.random.default_rng(0)
    queries, candidates = rng.normal(size=(40, 5)), rng.normal(size=(30, 5))
    cosines = queries @ (candidates / np.linalg.norm(candidates, axis=1, keepdims=True)).T
    assert nearest_neighbours(queries, iter(candidates)) == cosines.argmax(axis=1).tolist()


def test_many_queries_still_find_their_near_copies(monkeypatch):
    monkeypatch.setattr("eyescribe.evaluation.neighbours.MOST_EXACT", 10)
    rng = np.random.default_rng(0)
    candidates = 3 + rng.normal(size=(3000, 32))
    queries = candidates[::5] + rng.normal(0, 0.2, (600, 32))
    assert nearest_neighbours(queries, iter(candidates)) == [*range(0, 3000, 5)]
