import io
import json

import openpyxl
import pytest

from eyescribe_data import InputError
from eyescribe_data.fields import check_flow
from eyescribe_data.spec import Spec
from harness import import_files

PAPER = json.dumps(
    {
        "train": [
            {"id": "0012", "report": "玻璃体混浊。", "image_path": ["0012_1.png"]},
            {"id": "0012", "report": "玻璃体混浊。", "image_path": ["0012_11.png"]},
            {"id": "0012", "report": "未见异常。", "image_path": ["0012_2.png"]},
        ],
        "test": [{"id": "0345", "report": "玻璃体积血。", "image_path": ["0345_23.png"]}],
    }
)


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


@pytest.fixture
def with_flow(run, folder):
    def with_flow(table, file="flow.csv", more=""):
        (folder / file).write_bytes(table if isinstance(table, bytes) else table.encode())
        return run(PAPER, "annotation.json", spec=f"flow: {file}\n{more}")

    return with_flow


def measured(imported):
    return {
        entry.id: {name: value for name, value in entry.flow.items() if value is not None}
        for entry in imported.dataset.entries
        if entry.flow
    }


def test_deepeyenets_folder_gives_all_three_splits(folder, store):
    def record(keywords):
        return {"keywords": keywords, "clinical-description": "Drusen."}

    files = {
        "train": [{"a.png": record("amd, Geographic Atrophy (GA)"), "0012_1.png": record("")}],
        "valid": [{"scans/b.png": record("amd")}],
        "test": [{"0012_2.png": record("amd")}, {"gone.png": record("amd")}],
    }
    for split, content in files.items():
        (folder / f"DeepEyeNet_{split}.json").write_text(json.dumps(content))
    imported = import_files(store, [folder], "deep", spec=Spec(), skip_bad_rows=True)
    assert {e.id: (e.split, e.keywords, e.report, e.eye) for e in imported.dataset.entries} == {
        "a.png": ("train", ["amd", "geographic atrophy (ga)"], "Drusen.", None),
        "0012_1.png": ("train", [], "Drusen.", None),
        "scans/b.png": ("val", ["amd"], "Drusen.", None),
        "0012_2.png": ("test", ["amd"], "Drusen.", None),
    }
    assert [reject.place for reject in imported.rejects] == ["DeepEyeNet_test.json, record 2"]

    alone = import_files(store, [folder / "DeepEyeNet_valid.json"], "alone", spec=Spec())
    assert alone.dataset.manifest.splits["val"] == 1
    assert "Name its folder" in alone.warnings[0]


def test_a_repeated_json_key_is_a_reject_and_not_a_silent_loss(run):
    imported = run(
        '[{"a.png": {"keywords": "x"}, "a.png": {"keywords": "y"}}]', "d.json", skip_bad_rows=True
    )
    assert (imported.rows, imported.dataset.entries[0].keywords) == (2, ["x"])
    assert "same id" in imported.rejects[0].reason


def test_json_lines_lose_only_their_bad_lines(run):
    lines = [
        '{"image": "a.png", "report": "A\u2028B", "blood_flow": {"OA": {"SVp": 31.5}}}',
        '{"image": "scans/b.png", "rep',
        "",
        "[1]",
        '{"image": "0012_1.png", "report": NaN}',
        '{"image": "0012_2.png", "report": "\\ud800"}',
    ]
    imported = run("\r\n".join(lines), "records.jsonl", skip_bad_rows=True)
    entry, unread = imported.dataset.entries
    assert (entry.report, entry.flow["oa_psv"], unread.report) == ("A\u2028B", 31.5, "")
    assert [reject.place[-6:] for reject in imported.rejects] == [f"line {n}" for n in (2, 4, 6)]


@pytest.mark.parametrize(
    ("header", "spec"),
    [
        ("ID,Left Image,Right Image,Left Report,Right Report,OD CRA PSV", None),
        ("id,image (OS),image (OD),report_os,report_od,cra_psv_right", None),
        ("id,左眼图像,右眼图像,左眼报告,右眼报告,右眼CRA SVp", None),
        (
            "id,A,B,C,D,right_cra_psv",
            "columns: {image: {left: A, right: B}, report: {left: C, right: D}}",
        ),
    ],
)
def test_a_row_per_patient_gives_a_record_per_eye(run, header, spec):
    rows = "07,a.png,scans/b.png,Hazy.,Clear.,9.5\n08,,0012_2.png,,Mass.,\n"
    rows += "09,,0012_1.png,Lost.,Fine.,\n"
    imported = run(f"{header}\n{rows}", spec=spec, skip_bad_rows=True)
    assert [(e.id, e.patient_id, e.eye, e.report) for e in imported.dataset.entries] == [
        ("07-left", "07", "left", "Hazy."),
        ("07-right", "07", "right", "Clear."),
        ("08-right", "08", "right", "Mass."),
        ("09-right", "09", "right", "Fine."),
    ]
    assert measured(imported) == {"07-right": {"cra_psv": 9.5}}
    assert (imported.rows, imported.rejects[0].place) == (5, "reports.csv, row 4, left eye")


def test_the_eyes_of_a_row_without_an_id_are_still_one_patients(run):
    entries = run("left_image,right_image,report\na.png,scans/b.png,Clear.\n").dataset.entries
    assert [(entry.patient_id, entry.report) for entry in entries] == [("a.png", "Clear.")] * 2


def test_an_excel_file_with_a_title_and_a_second_sheet_is_read(run):
    rows = [["May"], [], ["Patient ID", "Image", "Report", "CRA RI"], ["007", "a.png", "混浊", 0.7]]
    [entry] = run(workbook([["notes"]], rows), "r.xlsx").dataset.entries
    assert (entry.patient_id, entry.report, entry.flow["cra_ri"]) == ("007", "混浊", 0.7)
    with pytest.raises(InputError, match="sheet Sheet1 and with sheet Sheet2"):
        run(workbook(rows, rows), "r.xlsx")


def test_a_spec_can_join_description_and_finding(run):
    imported = run(
        "image,描述,提示\na.png,点状回声。,混浊。\n", spec="columns: {report: [描述, 提示]}"
    )
    assert imported.dataset.entries[0].report == "点状回声。\n混浊。"


def test_paper_2s_file_names_give_the_eye_and_the_patient(with_flow):
    imported = with_flow("number,eye,oa_psv\n0012,OS,30\n")
    assert [(e.id, e.patient_id, e.eye) for e in imported.dataset.entries] == [
        ("0012_1", "0012", "left"),
        ("0012_11", "0012", "left"),
        ("0012_2", "0012", "right"),
        ("0345_23", "0345", "right"),
    ]
    assert "--no-eye-from-name" in imported.warnings[0]
    assert "ultrasound number stands in" in imported.warnings[1]


def test_elsewhere_1_and_2_are_eyes_only_when_asked(run):
    views = json.dumps([{"report": "Clear.", "image_path": [f"0012_{n}.png"]} for n in (1, 2)])
    imported = run(views, "annotation.json")
    assert [entry.eye for entry in imported.dataset.entries] == [None, None]
    assert "pass --eye-from-name" in imported.warnings[0]
    asked = run(views, "annotation.json", spec="eye_from_name: true")
    assert [entry.eye for entry in asked.dataset.entries] == ["left", "right"]


@pytest.mark.parametrize(
    "table",
    [
        "Ultrasound Number,Eye,OA PSV,OA RI,CRA EDV\n0012,OS,31.5,0.7,\n0345,OD,,,3\n",
        "id;oa_svp;oa_ri;cra_edv\n0012_1;31,5;0,7;-\n0345_2;;;3\n",
        "超声号,眼别,血管,SVp,EDV,RI\n12,左,眼动脉,31.5,,0.7\n345,右,CRA,,3,\n",
        "number,左眼OA PSV,左眼OA RI,右眼CRA EDV\n0012,31.5,0.7,\n0345,,,3\n",
        workbook(
            [
                ["超声号", "眼别", "OA", None, None, "CRA"],
                [None, None, "SVp", "EDV", "RI", "SVp", "EDV", "RI"],
                [12, "左", 31.5, None, 0.7],
                [345, "右", None, None, None, None, 3],
            ]
        ),
    ],
    ids=["by eye", "by name", "by artery", "eyes side by side", "merged header"],
)
def test_a_flow_table_is_joined_on_the_ultrasound_number(with_flow, table):
    imported = with_flow(table, "flow.xlsx" if isinstance(table, bytes) else "flow.csv")
    left = {"oa_psv": 31.5, "oa_ri": 0.7}
    assert measured(imported) == {"0012_1": left, "0012_11": left, "0345_23": {"cra_edv": 3}}
    assert not [warning for warning in imported.warnings if "flow" in warning]


def test_flow_that_names_no_eye_goes_to_both_only_when_asked(with_flow, run):
    table = "number,oa_psv\n0012,30\n0999,31\n"
    with pytest.raises(InputError, match=r"flow\.csv, row 2: .*names no eye.*--flow-for-both-eyes"):
        with_flow(table)
    with pytest.raises(InputError, match="names no eye"):
        run("left_image,right_image,report,oa_psv\na.png,scans/b.png,Clear.,30\n")
    imported = with_flow(table, more="flow_for_both_eyes: true")
    assert len(measured(imported)) == 3
    assert imported.warnings[2:] == ["1 blood-flow row(s) match no record, first flow.csv, row 3."]


@pytest.mark.parametrize("header", ["patient_id", "ultrasound_number"])
@pytest.mark.parametrize(("ours", "theirs"), [("0101", "101.0"), ("mrn9", "MRN9")])
def test_a_flow_table_may_spell_an_id_in_another_way(run, folder, header, ours, theirs):
    (folder / "flow.csv").write_text(f"{header},oa_psv\n{theirs},30\n")
    imported = run(f"{header},image\n{ours},a.png\n", spec="flow: flow.csv")
    assert imported.dataset.entries[0].flow["oa_psv"] == 30


def test_a_flow_table_that_matches_nothing_is_refused(with_flow):
    with pytest.raises(InputError, match=r"No row of flow\.csv matches a record"):
        with_flow("number,oa_psv\n0999,31\n")


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ("0345,30,10,0.3", "flow.csv, row 2: oa_ri is 0.3, but (PSV - EDV) / PSV is 0.67"),
        ("0345,30,10,\n0345,40,,", "flow.csv, row 3: an earlier row has another oa_psv"),
    ],
)
def test_a_faulty_flow_row_loses_only_its_faulty_value(with_flow, rows, reason):
    imported = with_flow(f"number,oa_psv,oa_edv,oa_ri\n{rows}\n")
    [dropped] = imported.dropped_values
    assert (dropped.place, imported.rejects) == ("annotation.json, test record 1", [])
    assert reason in dropped.reason
    assert measured(imported)["0345_23"]["oa_edv"] == 10


@pytest.mark.parametrize(
    ("values", "possible"),
    [
        ((30.4, 9.1, 0.7), True),
        ((9, 3, 0.72), True),  # velocities rounded to whole numbers
        ((20, -4, 1.2), True),  # reversed in diastole
        ((0, 0, None), True),
        ((-30.4, None, None), False),
        ((9.1, 30.4, None), False),
        ((None, None, 70), False),
        ((30.4, 9.1, 0.6), False),
    ],
)
def test_impossible_flow_is_told_from_unusual_flow(values, possible):
    flow = dict(zip(("pca_psv", "pca_edv", "pca_ri"), values, strict=True))
    if possible:
        assert check_flow(flow) is None
    else:
        with pytest.raises(InputError, match="pca_"):
            check_flow(flow)
