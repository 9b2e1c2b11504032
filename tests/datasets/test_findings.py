from pathlib import Path

import pytest
import yaml

from eyescribe_data import InputError, phantoms
from eyescribe_data.findings.lexicon import load_lexicon

BUILT_IN = load_lexicon(None)
SENTENCES = yaml.safe_load(Path(__file__).with_name("sentences.yaml").read_bytes())


@pytest.mark.parametrize("language", SENTENCES)
def test_hard_sentences(language):
    def stated(text):
        found = BUILT_IN.reader(language)(text).items()
        return {
            name: "both" if len(sides) > 1 else next(iter(sides), None) for name, sides in found
        }

    assert {text: stated(text) for text in SENTENCES[language]} == SENTENCES[language]


@pytest.mark.parametrize(
    ("language", "report", "statuses"),
    [
        ("en", "PVD. Possible RD. No VH. History of CRVO.", "present doubt absent past"),
        (
            "en",
            "RD: none. Drusen: yes. ERM? Macular edema has resolved.",
            "absent present doubt past",
        ),
        ("en", "No exudates, neovascularization, retinal detachment.", "absent absent absent"),
        ("en", "No diabetic or hypertensive retinopathy, retinal tear, and RD.", "absent " * 4),
        ("en", "No change in the RD. No view due to VH.", "present present"),
        ("en", "Seen by Dr. Li on the 3rd. DR OU.", "present"),
        ("zh", "玻璃体积血，网脱待排，未见球内异物，白内障术后。", "present doubt absent past"),
        ("zh", "视网膜未见脱离", "absent"),
    ],
)
def test_each_mention_has_a_status(language, report, statuses):
    assert [m.status for m in BUILT_IN.reader(language).mentions(report)] == statuses.split()


def test_a_grade_stands_for_its_finding_and_grades_have_an_order(tmp_path):
    assert [*BUILT_IN.reader("en")("There is a cataract. The cataract is severe.")] == [
        "severe cataract"
    ]
    assert [*BUILT_IN.reader("en")("Mild blurring suggests cataract.")] == ["cataract"]
    assert BUILT_IN.scales("zh")["玻璃体混浊"] == ["玻璃体轻度混浊", "玻璃体混浊"]
    (tmp_path / "mine.yaml").write_text("findings:\n  - {en: [mild haze], grade_of: haze}\n")
    with pytest.raises(InputError, match="haze, which is no finding"):
        load_lexicon(str(tmp_path / "mine.yaml"))


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "part", ["no RD, ", "RD in the ", "RD and a b ", "网脱、", "RD, a, ", "OD ", "RD is "]
)
def test_the_longest_report_is_read_to_its_end(part):
    report = part * (20_000 // len(part)) + ". Drusen. 玻璃膜疣"
    assert {*BUILT_IN.reader("en")(report), *BUILT_IN.reader("zh")(report)} >= {
        "drusen",
        "玻璃膜疣",
    }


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
        ("OD玻璃体积血2mm", ["玻璃体积血"]),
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
    assert BUILT_IN.synonyms("Posterior Vitreous Detachment", "zh")[:2] == ["玻璃体后脱离", "PVD"]
