import pytest

from eyescribe_data import InputError, phantoms
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.findings.reader import unsupported_claims

BUILT_IN = load_lexicon(None)


@pytest.mark.parametrize(
    ("report", "findings"),
    [
        ("Vitreous hemorrhage and PVD.", ["posterior vitreous detachment", "vitreous haemorrhage"]),
        ("Mild to moderate cataracts.", ["mild to moderate cataract"]),
        ("Cotton-wool  spots", ["cotton wool spot"]),
        ("Amdahl saw a cataractous lens.", []),
        ("No retinal detachment. Drusen.", ["drusen"]),
        ("No retinal detachment, mild cataract.", ["mild cataract"]),
        ("No exudates, drusen, or macular hole", []),
        ("No exudates, drusen or macular hole, but glaucoma", ["glaucoma"]),
        ("Drusen without exudates", ["drusen"]),
        ("No history\nGlaucoma", ["glaucoma"]),
        ("Retinal detachment is not seen; PVD (-), drusen (+)", ["drusen"]),
        ("Retinal detachment cannot be ruled out.", ["retinal detachment"]),
        ("Cannot exclude retinal detachment.", ["retinal detachment"]),
    ],
)
def test_english_findings(report, findings):
    assert BUILT_IN.finder("en")(report) == findings


@pytest.mark.parametrize(
    ("report", "findings"),
    [
        ("左眼玻璃体轻度混浊，ＰＶＤ", ["玻璃体后脱离", "玻璃体轻度混浊"]),
        ("未见视网膜脱离、脉络膜脱离，玻璃体积血。", ["玻璃体积血"]),
        ("网脱（－）", []),
        ("不排除视网膜脱离", ["视网膜脱离"]),
        ("眼底无法窥清考虑白内障", ["白内障"]),
    ],
)
def test_chinese_findings(report, findings):
    assert BUILT_IN.finder("zh")(report) == findings


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_phantoms_reports_give_back_their_keywords(language):
    find = BUILT_IN.finder(language)
    for record in phantoms.generate(40, language):
        assert find(record.report) == sorted(
            {*record.keywords} - {"no abnormality", "未见明显异常"}
        )


def test_a_lexicon_of_ones_own_is_text_and_not_a_pattern(tmp_path):
    (tmp_path / "mine.yaml").write_text("findings:\n  - en: [Large Cup, 'C/D > 0.6 (a|b)']\n")
    lexicon = load_lexicon(str(tmp_path / "mine.yaml"))
    assert lexicon.finder("en")("c/d > 0.6 (A|B)") == ["large cup"]
    assert lexicon.finder("en")("c/d > 0x6 a") == []
    with pytest.raises(InputError, match="no wording under `zh`"):
        lexicon.finder("zh")
    with pytest.raises(InputError, match="Did you mean fundus"):
        load_lexicon("fundos")


def test_wordings_between_chinese_commas_are_refused(tmp_path):
    (tmp_path / "mine.yaml").write_text("findings:\n  - zh: [视网膜脱离，网脱]\n", encoding="utf-8")
    with pytest.raises(InputError, match="Put a plain comma"):
        load_lexicon(str(tmp_path / "mine.yaml"))


L, R, BOTH, NONE = {"left"}, {"right"}, {"left", "right"}, set()
RD, PVD = "retinal detachment", "posterior vitreous detachment"


@pytest.mark.parametrize(
    ("language", "report", "stated"),
    [
        ("en", "Left eye. Impression: PVD. Right eye: drusen.", {PVD: L, "drusen": R}),
        ("en", "PVD in the left eye and drusen in the right eye", {PVD: L, "drusen": R}),
        ("en", "Left eye PVD and right eye drusen", {PVD: L, "drusen": R}),
        ("en", "In the right eye there is PVD. Drusen.", {PVD: R, "drusen": R}),
        ("en", "PVD OS, drusen (OU). Glaucoma.", {PVD: L, "drusen": BOTH, "glaucoma": NONE}),
        ("en", "Bilateral drusen. Right-sided retinal detachment", {"drusen": BOTH, RD: R}),
        ("en", "OD: PVD. OS: no PVD.", {PVD: R}),
        ("en", "OD: PVD. OS: PVD.", {PVD: BOTH}),
        ("en", "Drusen lie left of the disc. PVD", {"drusen": NONE, PVD: NONE}),
        ("en", "PVD: (-), mobility (-), aftermovement(++), flow signal",
         {"mobility (-)": NONE, "aftermovement (++)": NONE}),
        ("zh", "左眼玻璃体混浊，右眼网脱", {"玻璃体混浊": L, "视网膜脱离": R}),
        ("zh", "双眼白内障。玻璃体积血（右眼）", {"白内障": BOTH, "玻璃体积血": R}),
        ("zh", "左上方2mm左右渗出", {"渗出": NONE}),
        ("zh", "无回声区内见球内异物", {"球内异物": NONE}),
        ("zh", "右眼：未与球壁相连，动度（＋），后运动(-)", {"动度 (+)": R, "后运动 (-)": R}),
    ],
)  # fmt: skip
def test_sides_and_signs(language, report, stated):
    assert BUILT_IN.reader(language)(report) == stated


def test_urgent_findings_and_synonyms_across_languages():
    for name in ("fundus", "ultrasound"):
        assert RD in load_lexicon(name).urgent("en")
    assert "视网膜脱离" in BUILT_IN.urgent("zh") - {"玻璃体混浊"}
    assert BUILT_IN.synonyms("Posterior Vitreous Detachment", "zh") == ["玻璃体后脱离", "PVD"]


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
