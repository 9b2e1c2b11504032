import pytest
from hypothesis import given
from hypothesis import strategies as st

from eyescribe_data import phantoms
from eyescribe_data.phantoms.reports import DICTIONARY
from eyescribe_data.text import Tokenizer, language_of, read_dictionary

ENGLISH, CHINESE = Tokenizer("en"), Tokenizer("zh", ("动度", "弱回声", "C/D比"))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("动度(+)", ["动度", "(+)"]),
        ("动度（＋）", ["动度", "(+)"]),
        ("动度( - )", ["动度", "(-)"]),
        ("动度（—）", ["动度", "(-)"]),
        ("动度(++)，弱回声", ["动度", "(++)", ",", "弱回声"]),
        ("约_2DS_，深１．５mm", ["约", "_2DS_", ",", "深", "1.5", "mm"]),
        ("_Loc__SCM_", ["_Loc_", "_SCM_"]),
        ("C/D比0.3", ["C/D比", "0.3"]),
    ],
)
def test_chinese_keeps_signs_decimals_placeholders_and_terms(text, tokens):
    assert CHINESE.split(text) == tokens


def test_one_dictionary_does_not_reach_another_tokenizer():
    assert "弱回声" in CHINESE.split("见絮状弱回声")
    assert "弱回声" not in Tokenizer("zh").split("见絮状弱回声")


def test_english_keeps_what_carries_meaning():
    tokens = ENGLISH.split("Nodule at T11. Size 1.5 mm, _2DS_; well-defined (+)\r\nflow (-).")
    assert " ".join(tokens) == "nodule at t11 . size 1.5 mm , _2DS_ ; well-defined (+) flow (-) ."
    assert ENGLISH.split("Clear.") == ENGLISH.split("clear .")


def test_tokens_join_into_readable_text():
    text = "Left eye: mobility (+), 1.5 mm (nasal). No mass."
    assert ENGLISH.join(ENGLISH.split(text)) == text
    text = "左眼：动度(+)，大小约_2DS_，CDFI OK。"
    assert CHINESE.join(CHINESE.split(text)) == text


@pytest.mark.parametrize("language", ["en", "zh"])
def test_joining_loses_no_token_of_a_report(language):
    tokenizer = Tokenizer(language, DICTIONARY[language])
    for record in phantoms.generate(12, language):
        tokens = tokenizer.split(record.report)
        assert tokenizer.split(tokenizer.join(tokens)) == tokens
        assert language_of([record.report]) == language


@given(st.text("ab1 .,()+-_\n动度（）。", max_size=30))
def test_splitting_drops_nothing_but_spaces(text):
    expected = "".join(text.split()).replace("（", "(").replace("）", ")")
    for tokenizer in (ENGLISH, CHINESE):
        tokens = tokenizer.split(text)
        assert "".join(tokens) == expected
        assert all(tokens)


def test_a_dictionary_may_have_a_bom_and_frequencies(tmp_path):
    (tmp_path / "terms.txt").write_text("\ufeff视盘 10 n\r\n\r\n黄斑\r\n", encoding="utf-8")
    assert read_dictionary(tmp_path / "terms.txt") == ["视盘", "黄斑"]


def test_a_tokenizer_can_keep_only_letters():
    text = "62-year-old, PED (+)."
    assert Tokenizer("en", keep="letters").split(text) == ["year", "old", "ped", "(+)"]
    assert Tokenizer("en", keep="alphanumeric").split(text) == ["62", "year", "old", "ped", "(+)"]


@pytest.mark.parametrize("keep", ["letters", "alphanumeric"])
@pytest.mark.parametrize("sign", [" (-)", "(－)", " ( - ).", ": -", " -ve", " (-ve),", " −."])
def test_a_denial_is_never_dropped(keep, sign):
    assert Tokenizer("en", keep=keep).split(f"Retinal detachment{sign}")[-1] == "(-)"
    assert Tokenizer("zh", keep=keep).split(f"视网膜脱离{sign}")[-1] == "(-)"
    assert Tokenizer("en", keep=keep).split("B-scan - mild") == ["b", "scan", "mild"]
