"""A clinical report's text to each eye's. All names and numbers here are made up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eyescribe_data.building import doppler
from eyescribe_data.building.reports import ABBREVIATIONS, Abbreviations, typed, understand
from eyescribe_data.ocr import TextLine

FORM = """\
某某医院超声检查报告单
姓名：褚珞珩  性别：女  年龄：56岁
超声号：0012  住院号：7654321  床号：12
临床诊断：视力下降
超声描述：{}
超声提示：{}
检查医师：蒋骁  报告日期：2018-03-12
"""
WORDS = Abbreviations.load(ABBREVIATIONS)


def read(finding, description=""):
    return understand(typed(FORM.format(description, finding)), WORDS)


def certain(report):
    assert report.doubts == []
    return report.texts["left"], report.texts["right"]


def test_description_and_finding_are_merged_for_each_eye():
    report = read(
        "\n1、右眼脉络膜占位\n2、左眼PVD\n3、后巩膜葡萄肿",
        "右眼球壁见实性隆起，大小约1.83×1.48×2.79mm，边界清。其内见血流信号。左眼见带状回声，动度（+）。",
    )
    assert certain(report) == (
        "见带状回声，动度(+)。玻璃体后脱离。后巩膜葡萄肿。",
        "眼球壁见实性隆起，边界清。其内见血流信号。脉络膜占位。后巩膜葡萄肿。",
    )
    assert (report.identity.patient_number, report.identity.examination_number) == (
        "7654321",
        "0012",
    )


@pytest.mark.parametrize(
    ("finding", "left", "right"),
    [
        ("双眼玻璃体混浊，左眼PVD", "玻璃体混浊，玻璃体后脱离。", "玻璃体混浊。"),
        ("右眼玻璃体混浊 左眼玻璃体积血", "玻璃体积血。", "玻璃体混浊。"),
        ("①玻璃体混浊（右眼）②网脱(OS)", "视网膜脱离。", "玻璃体混浊。"),
        ("1.右眼玻璃体混浊2.后巩膜葡萄肿", "后巩膜葡萄肿。", "玻璃体混浊。后巩膜葡萄肿。"),
        (
            "\n右眼：\n玻璃体混浊\n眼球萎缩\n左眼：\n未见异常",
            "未见异常。",
            "玻璃体混浊。眼球萎缩。",
        ),
        ("OD：玻璃体混浊。眼球萎缩。\n硅油填充", "硅油填充。", "玻璃体混浊。眼球萎缩。硅油填充。"),
        ("左、右眼玻璃体混浊", "玻璃体混浊。", "玻璃体混浊。"),
    ],
)
def test_sides_are_understood_as_people_write_them(finding, left, right):
    assert certain(read(finding)) == (left, right)


FINDINGS = ["玻璃体混浊", "玻璃体积血", "视网膜脱离", "后巩膜葡萄肿", "脉络膜占位", "眼球萎缩"]
SIDES = {"左眼": "L", "OS ": "L", "右眼": "R", "OD ": "R", "双眼": "LR", "": "LR"}


@given(
    st.permutations(FINDINGS),
    st.lists(st.sampled_from(list(SIDES)), min_size=1, max_size=6),
    st.sampled_from(["。", "；", "\n", "。\r\n"]),
    st.sampled_from(["", "{}.", "{}、", "({})"]),
    st.sampled_from(["", "，大小约3.2×1.5mm", "(范围约4mm×12mm)"]),
)
def test_each_finding_reaches_exactly_the_eyes_it_names(findings, sides, joint, number, size):
    stated = list(zip(sides, findings, strict=False))
    items = (f"{number.format(n)}{side}{name}{size}" for n, (side, name) in enumerate(stated, 1))
    assert certain(read(joint.join(items))) == tuple(
        "".join(f"{name}。" for side, name in stated if eye in SIDES[side]) for eye in "LR"
    )


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("鼻侧见一大小约1.83×1.48mm的低回声", "鼻侧见一低回声。"),
        ("眼轴长约26.5mm，后极部球壁后凹", "后极部球壁后凹。"),
        ("球壁隆起，高约3毫米左右，距视盘约2.1mm", "球壁隆起。"),
        ("3点位见强回声，范围约2*3", "3点位见强回声。"),
    ],
)
def test_sizes_are_dropped_and_the_rest_is_kept(written, kept):
    assert certain(read("", written)) == (kept, kept)


@pytest.mark.parametrize(
    "aside",
    [
        "患者褚珞珩，女，56岁，12床。",
        "褚珞珩女士，五十六岁。",
        "（电话：100 1234 5678）",
        "住院号7654321，100-1234-5678，2018年3月1日，",
    ],
)
def test_identifiers_inside_the_text_are_removed(aside):
    assert certain(read(aside + "玻璃体混浊")) == ("玻璃体混浊。", "玻璃体混浊。")


@pytest.mark.parametrize(
    ("finding", "description", "doubt"),
    [
        ("右眼较左眼玻璃体混浊明显", "", "which eye"),
        ("双眼玻璃体混浊，右眼为著", "", "which eye"),
        ("右眼玻璃体混浊，对侧未见异常", "", "which eye"),
        ("", "右眼见带状回声。球壁光滑。左眼未见异常。", "without a side"),
        (
            "右眼玻璃体混浊伴视网膜脱离及脉络膜脱离及眼球萎缩\n后巩膜葡萄肿",
            "",
            "goes on in the next",
        ),
        ("", "球壁隆起约6.2", "holds a number"),
        ("珞珩玻璃体混浊", "", "name or number"),
        ("玻璃体混浊，已告知家属", "", "may identify"),
        ("玻璃体混浊 蒋翊", "", "may identify someone, at '蒋翊'"),
        ("玻璃体混浊\n沈砚栩", "", "may be no finding"),
        ("玻璃体混浊\n备注：右眼视网膜脱离", "", "outside its sections"),
        ("玻璃体混浊\n备注：无\n玻璃体内见点状回声", "", "outside its sections"),
    ],
)
def test_what_is_uncertain_is_held(finding, description, doubt):
    assert doubt in " ".join(read(finding, description).doubts)


def test_a_report_without_headings_or_with_unclear_print_is_held():
    plain = understand(typed("双眼玻璃体混浊"), WORDS)
    assert (plain.texts["left"], "no heading" in plain.doubts[0]) == ("玻璃体混浊。", True)
    assert "unclear" in understand([TextLine("提示：玻璃体混浊", 8, 0.6)], WORDS).doubts[0]


def test_ordinary_words_are_not_taken_for_surnames():
    text = "黄斑区及周边见少许陈旧性高回声，范围较前扩张。"
    assert certain(read("", text)) == (text, text)


def test_a_wrapped_line_keeps_its_side():
    text = "超声描述：\n右眼玻璃体内可见较多点状及团状回声，后运\n动(+)\n左眼未见异常"
    assert certain(understand(typed(text), WORDS)) == (
        "未见异常。",
        "玻璃体内可见较多点状及团状回声，后运动(+)。",
    )


def test_a_size_that_is_wrapped_at_its_decimal_point_is_dropped_whole():
    report = read("", "球壁见半球形实性隆起，内为中等回声，大小约6.\n22×2.73mm，边界清。")
    assert certain(report)[0] == "球壁见半球形实性隆起，内为中等回声，边界清。"


def test_an_english_report_is_understood():
    text = """\
Name: Orla Quennick   Sex: F   Age: 61   MRN: 4455667
Findings: Orla Quennick, a 61-year-old woman.
Right eye: A dome-shaped mass measuring approx. 3.2 x 1.5 mm arises from the wall.
Left eye: The vitreous is clear. Axial length is 23.4 mm.
Impression: Choroidal mass, right eye. Posterior vitreous detachment (PVD) in both eyes.
Signed by Dr Varnholt
"""
    assert certain(understand(typed(text), WORDS)) == (
        "The vitreous is clear. Posterior vitreous detachment.",
        "A dome-shaped mass arises from the wall. Choroidal mass. Posterior vitreous detachment.",
    )


def test_flow_values_move_from_the_text_to_their_eye():
    flow = "OA：SVp 31.2cm/s，EDV 9.4cm/s，RI 0.70；CRA：PSV=0.1m/s，EDV=0.03m/s，RI=0.7。"
    report = read("玻璃体混浊", f"右眼：{flow}")
    assert certain(report) == ("玻璃体混浊。", "玻璃体混浊。")
    assert report.measurements == {
        "left": [],
        "right": [
            doppler.Measurement("oa", {"psv": 31.2, "edv": 9.4, "ri": 0.7}),
            doppler.Measurement("cra", {"psv": 10, "edv": 3, "ri": 0.7}),
        ],
    }
    assert "which eye" in read("玻璃体混浊", flow).measurements["left"][0].doubt


@pytest.mark.parametrize(
    ("printed", "doubt"),
    [
        ("OA\nPSV 312 cm/s\nEDV 9.4 cm/s\nRI 0.70", "peak velocity"),
        ("OA\nPSV 37.2 cm/s\nEDV 9.4 cm/s\nRI 0.70", "(PSV - EDV) / PSV is 0.75"),
        ("OA\nPSV 31.2 cm/s\nRI 0.70", "EDV could not be read"),
        ("PSV 31.2 cm/s\nEDV 9.4 cm/s\nRI 0.70", "one artery"),
        ("CRA", "could not be read"),
    ],
)
def test_a_misread_doppler_frame_is_held(printed, doubt):
    assert doubt in doppler.on_frame(printed, None).doubt
