import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eyescribe.evaluation.controls import constant_report, derangement, nearest_neighbours
from eyescribe.scoring.overlap import characters, read_parallel, score
from eyescribe_data import InputError
from eyescribe_data.text import Tokenizer

REFERENCE = "左眼球内见少量絮状弱回声,未与球壁相连,动度(+),后运动(+),考虑玻璃体混浊."
HYPOTHESIS = "右眼球内见大量带状强回声,与球壁相连,动度(-),后运动(-),考虑视网膜脱离."
reports = st.lists(
    st.lists(st.sampled_from("abc"), min_size=4, max_size=12).map(" ".join), min_size=2, max_size=6
)


def test_the_published_example_is_reproduced(public_data):
    folder = public_data / "metric-example"
    texts = read_parallel(folder / "hyp.txt", [folder / "ref1.txt", folder / "ref2.txt"])
    found = score(*texts, str.split)
    assert [found[key] for key in ("bleu1", "bleu2", "bleu3", "bleu4", "rouge_l", "cider")] == (
        pytest.approx([0.55, 0.428174, 0.284043, 0.201143, 0.522104, 1.242192], abs=1e-6)
    )


def test_perfect_reports_score_the_maximum_however_they_are_spaced():
    found = score(
        ["A b c d e.", "f g h i j ."], [["a b c d e ."], ["f g h i j."]], Tokenizer("en").split
    )
    assert (found["bleu4"], found["rouge_l"], found["cider"]) == pytest.approx((1, 1, 10))
    assert found["distinct"] == 2


def test_chinese_by_character_and_the_warning_for_one_report(caplog):
    assert score([HYPOTHESIS], [[REFERENCE]], characters)["bleu4"] == pytest.approx(0.459, abs=1e-3)
    assert "one report scores 0" in caplog.text


def test_empty_and_unknown_text_matches_nothing():
    found = score(["", "<unk>"], [["rare"], ["unk"]], Tokenizer("en").split)
    assert (found["bleu1"], found["rouge_l"], found["cider"]) == pytest.approx((0, 0, 0), abs=1e-9)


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
