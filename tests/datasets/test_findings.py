import pytest

from eyescribe_data import InputError, phantoms
from eyescribe_data.findings import load_lexicon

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
