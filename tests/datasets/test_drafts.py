"""What is done to a model's text: blanks, the record's eye, and stating just its findings."""

import random
import re
from statistics import mode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eyescribe_data import phantoms
from eyescribe_data.findings.blanks import guesses, unsupported_claims, with_blanks
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.findings.wording import Templates, state_exactly
from eyescribe_data.text import Tokenizer, language_of

READERS = {language: load_lexicon(None).reader(language) for language in ("en", "zh")}


@pytest.mark.parametrize(
    ("text", "eye", "draft"),
    [
        ("Right eye. PVD.", None, "[eye]. PVD."),
        ("Right eye. PVD.", "left", "Left eye. PVD."),
        ("Drusen ou.", "right", "Drusen OD."),
        ("Re: PVD.", None, "[eye]: PVD."),
        ("PVD.", "left", "Left eye. PVD."),
        ("Bilateral drusen.", None, "[side] drusen."),
        ("A 3.5 x 2 mm retinal tear at 10 o'clock.", None, "A [size] retinal tear at [position]."),
        ("Superotemporal RD, c/d 0.6.", None, "[position] RD, c/d [value]."),
        ("A 62-year-old woman, history of RD. Drusen.", None, "A [age] [sex], [history]. Drusen."),
        ("Cataract surgery. Drusen.", None, "[history]. Drusen."),
        ("S/p vitrectomy.", None, "S/p vitrectomy."),
        ("右眼：3点位见2mm渗出。", None, "[眼别]：[位置]位见[大小]渗出。"),
        ("双眼底见渗出。", "left", "左眼底见渗出。"),
        ("右眼网脱术后，玻切术后。", "right", "右眼：[病史]，玻切术后。"),
        (
            "双侧结构清晰，左侧_Loc_区见渗出，约_2DS_。",
            None,
            "双侧结构清晰，[侧别][位置]区见渗出，约[大小]。",
        ),
        ("双侧见渗出。双侧未见网脱。", None, "[侧别]见渗出。双侧未见网脱。"),
    ],
)
def test_a_draft_guesses_nothing(text, eye, draft):
    language = language_of([text])
    assert with_blanks(text, eye, language, READERS[language]) == draft
    assert all(sides == ({eye} - {None}) for sides in READERS[language](draft).values())


@pytest.mark.parametrize(
    ("draft", "findings"),
    [
        ("[eye]. PVD.", {"posterior vitreous detachment": set()}),
        ("Left eye. PVD.", {"posterior vitreous detachment": {"left"}}),
        ("[side] drusen.", {"drusen": set()}),
        ("Drusen OD.", {"drusen": {"right"}}),
        ("[position] RD, c/d [value].", {"retinal detachment": set()}),
        ("A [age] [sex], [history]. Drusen.", {"drusen": set()}),
        ("[侧别]见网脱。", {"视网膜脱离": set()}),
        ("左眼：[位置]位见网脱。", {"视网膜脱离": {"left"}}),
    ],
)
def test_a_blank_names_no_side_and_hides_no_finding(draft, findings):
    assert READERS[language_of([draft])](draft) == findings


def test_a_papers_model_is_told_apart_by_what_it_guesses():
    assert guesses("Left eye: a 3 mm tear.", None) == ["eye", "size"]
    assert guesses("Left eye: a tear.", "left") == []


@pytest.mark.parametrize("language", READERS)
@given(data=st.data())
def test_any_text_can_be_made_to_state_any_findings(language, data):
    read = READERS[language]
    text = data.draw(st.sampled_from(REPORTS[language]))
    names = data.draw(st.sets(st.sampled_from(sorted(set(read.findings.values()))), max_size=4))
    wanted = read("; ".join(names)).keys()
    assert wanted or not names
    assert read(state_exactly(text, wanted, language, read)).keys() == wanted


REPORTS = {language: [r.report for r in phantoms.generate(10, language)] for language in READERS}


@pytest.mark.parametrize(
    ("text", "findings", "mended"),
    [
        (
            "The disc is pink. No retinal detachment. PVD, drusen.",
            ["drusen", "retinal detachment"],
            "The disc is pink. Drusen. Impression: retinal detachment.",
        ),
        ("The disc is pink. Drusen.", [], "The disc is pink."),
        ("The disc is pink. Drusen.", ["drusen"], "The disc is pink. Drusen."),
        ("Drusen.", ["glaucoma"], "Impression: glaucoma."),
        ("视盘色红。未见网脱。", ["视网膜脱离"], "视盘色红。提示：视网膜脱离。"),
        ("玻璃体积血，网脱。", ["视网膜脱离"], "网脱。"),
    ],
)
def test_mending_keeps_what_is_right_and_takes_out_the_rest(text, findings, mended):
    language = language_of([text])
    assert state_exactly(text, findings, language, READERS[language]) == mended


def test_a_template_is_the_typical_report_with_those_findings():
    templates = Templates(["Some drusen.", "Drusen.", "Drusen.", "PVD."], "en", READERS["en"], mode)
    assert templates.fill({"drusen"}) == "Drusen."
    assert templates.fill({"drusen", "glaucoma"}) == "Drusen. Impression: glaucoma."


@pytest.mark.parametrize(
    ("generated", "true", "invented"),
    [
        ("62 year old male with PED.", "PED.", [("age", "62 year old"), ("sex", "male")]),
        ("A 62-year-old woman.", "Female, aged 62.", []),
        ("A 29 year old male.", "A 62 year old female.", [("age", "29 year old"), ("sex", "male")]),
        ("History of diabetes.", "History of trauma.", [("history", "history of diabetes")]),
        ("History of trauma.", "Long history of trauma.", []),
        ("Age-related macular degeneration in many areas.", "Drusen.", []),
        (
            "女，45岁，玻璃体切割术后。",
            "男，45岁。",
            [("sex", "女"), ("history", "玻璃体切割术后")],
        ),
    ],
)
def test_age_sex_and_history_need_the_true_reports_support(generated, true, invented):
    assert unsupported_claims(generated, true) == invented


@pytest.mark.parametrize(
    ("report", "draft"),
    [
        ("A mass, 4 millimetres thick.", "A mass, [size] thick."),
        ("Known diabetic. Drusen.", "[history]. Drusen."),
    ],
)
def test_no_measurement_or_history_is_guessed(report, draft):
    assert with_blanks(report, None, "en", READERS["en"]) == draft


@pytest.mark.timeout(60)
@pytest.mark.parametrize("language", READERS)
def test_a_barely_trained_decoders_babble_is_read_to_its_end(language):
    """A rule that tried every way to cut a long list into items would never end."""
    tokenizer, rng = Tokenizer(language), random.Random(0)
    words = [word for report in REPORTS[language] for word in tokenizer.split(report)]
    words = [word for word in words if word not in ".。"] + [",", "and", "、", "no", "in", "1"] * 9
    for _ in range(100):
        text = tokenizer.join(rng.choices(rng.sample(words, 12), k=150))
        draft = with_blanks(text, "left", language, READERS[language])
        assert not re.search(r"\bright eye|右", draft.lower())
