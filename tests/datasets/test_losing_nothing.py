"""An import keeps what the user has, or refuses and says what to type."""

import io
from pathlib import Path

import openpyxl
import pytest
import xlwt
from PIL import Image

from eyescribe_data import InputError
from eyescribe_data.spec import load_spec
from harness import import_files


@pytest.fixture
def table(folder):
    """Rows that each have a picture of their own, and then `cells`."""

    def table(header, cells, numbers=range(40)):
        for n in numbers:
            Image.new("RGB", (4, 4), (n, 1, 2)).save(folder / f"{n}.png")
        return f"image,{header}\n" + "".join(f"{n}.png,{cells(n)}\n" for n in numbers)

    return table


@pytest.mark.parametrize("header", ["MRN", "Patient No.", "Hospital Number", "住院号", "门诊号"])
def test_a_patients_number_is_read_under_its_usual_names(run, table, header):
    entries = run(table(f"{header},report", lambda n: f"m{n // 2},Clear.")).dataset.entries
    assert len({(entry.patient_id, entry.split) for entry in entries}) == 20
    assert entries[0].patient_id == "m0"


@pytest.mark.parametrize(
    "header", ["findings,Impression", "report,Conclusion", "检查所见,超声提示"]
)
def test_an_impression_is_part_of_the_report(run, table, header):
    cells = ["Echoes.,Hemorrhage.", ",Detachment.", "Echoes. PVD.,PVD."]
    entries = run(table(header, cells.__getitem__, range(3))).dataset.entries
    assert [e.report for e in entries] == ["Echoes.\nHemorrhage.", "Detachment.", "Echoes. PVD."]


@pytest.mark.parametrize(
    "header", ["Chart No", "pat_code", "Name", "患者流水号", "Final diagnosis", "最终诊断"]
)
def test_a_column_that_looks_important_is_not_dropped_unasked(run, table, store, header):
    content = table(f"report,{header}", lambda n: f"Clear.,x{n // 2}")
    with pytest.raises(InputError, match=r"would be lost.*--ignore"):
        run(content)
    assert store.names() == []
    assert run(content, spec=f"ignore: [{header}]").dataset.manifest.records == 40


def test_other_columns_need_no_flag(run, table):
    header = "report,Patient Age,Patient Sex,Report Date,Reported By,diagnosis,临床诊断,Name"
    imported = run(table(header, lambda n: f"Clear.,60,F,May 3,Dr A,2,白内障,N{n}"))
    assert {entry.report for entry in imported.dataset.entries} == {"Clear."}


def test_more_than_a_few_bad_rows_refuse_the_import(run, table, store):
    def content(bad):
        return table("eye,report", lambda n: f"{'up' if n < bad else 'OS'},Clear.")

    with pytest.raises(InputError, match=r"3 of 40 rows .*--skip-bad-rows.*row 2: 'up'"):
        run(content(3))
    assert store.names() == []
    assert len(run(content(2)).rejects) == 2
    assert len(run(content(20), skip_bad_rows=True).rejects) == 20


@pytest.mark.parametrize("value", ["-9", "3000", "fast"])
def test_an_impossible_flow_value_is_dropped_alone(run, table, value):
    imported = run(table("report,oa_psv,cra_psv", lambda n: f"Clear.,30,{9 if n else value}"))
    first = imported.dataset.entries[0]
    assert (first.id, first.flow["oa_psv"], first.flow["cra_psv"]) == ("0.png", 30, None)
    assert "row 2" in imported.rejects_file.read().decode()


def test_a_column_in_another_unit_is_not_dropped_value_by_value(run, table):
    with pytest.raises(InputError, match=r"40 of 40 records have blood flow that cannot"):
        run(table("report,oa_ri", lambda n: "Clear.,70"))


def test_a_second_batch_is_appended_or_replaces_only_when_asked(run, table, store):
    def batch(numbers, report="Clear."):
        return table(
            "patient_id,report,split", lambda n: f"p{n % 12},{report},{'test' * (n < 12)}", numbers
        )

    first = run(batch(range(12))).dataset
    with pytest.raises(InputError, match=r"lack 12 of the 12 records.*--append.*--replace"):
        run(batch(range(12, 30)))
    assert store.open("eyes") == first
    both = run(batch(range(12, 30)), mode="append").dataset
    assert both.manifest.splits == {"train": 0, "val": 0, "test": 30}
    corrected = run(batch([3], "Hazy."), mode="append").dataset.entries
    assert (len(corrected), [e.id for e in corrected if e.report == "Hazy."]) == (30, ["3.png"])
    assert run(batch([50]), mode="replace").dataset.manifest.records == 1


def test_a_batch_that_numbers_its_rows_anew_replaces_nobody(run, table):
    run(table("id,report", lambda n: f"{n},Clear.", range(4)))
    second = table("id,report", lambda n: f"{n - 4},Hazy.", range(4, 8))
    with pytest.raises(InputError, match="lack 4 of the 4"):
        run(second)
    with pytest.raises(InputError, match="has a record 0 already, with other images"):
        run(second, mode="append")


def test_among_labels_none_is_an_answer(run, table):
    imported = run(table("keywords,split", lambda n: f"{'drusen' * (n % 2)},train"))
    assert len(imported.dataset.labelled("train")) == 40


def test_a_report_with_findings_and_no_keywords_is_not_taken_for_healthy(run, table):
    cells = ["Drusen.,drusen,train", "No drusen.,,train", "Drusen.,,train"]
    dataset = run(table("report,keywords,split", cells.__getitem__, range(3))).dataset
    assert [entry.id for entry in dataset.labelled("train")] == ["0.png", "1.png"]


@pytest.mark.parametrize("eye", ["OI", "O.S.", "Left eye", "LE", "左眼(OS)", "左侧"])
def test_the_left_eye_has_many_names(run, eye):
    assert run(f"image,eye,report\na.png,{eye},Clear.\n").dataset.entries[0].eye == "left"


@pytest.mark.parametrize(
    "path",
    ["/content/drive/eyes/scans/b.png", "../input/eyes/scans/b.png", "scans/b", "export/scans/B"],
)
def test_a_path_from_another_machine_or_without_its_suffix_is_found(run, path):
    assert run(f"image,report\n{path},Clear.\n").dataset.entries[0].id == "scans/b.png"


def test_a_path_is_never_matched_to_another_patients_file(run, folder):
    Image.new("L", (2, 2)).save(folder / "a.jpg")
    for rows, reason in {
        "1,/p1/a.png,Clear.\n2,/p2/a.png,Hazy.": "would both be",
        "1,p2/a.png,Clear.": "is not in",
        "1,a,Clear.": r"could be a\.jpg or a\.png",
    }.items():
        with pytest.raises(InputError, match=reason):
            run(f"id,image,report\n{rows}\n")


@pytest.mark.parametrize("suffix", ["xlsx", "xls"])
def test_a_workbooks_ids_keep_the_zeros_that_it_shows(run, suffix):
    rows, file = [["patient_id", "image", "report"], [17, "a.png", "混浊"]], io.BytesIO()
    if suffix == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.active["A2"].number_format = "000000"
    else:
        sheet = (book := xlwt.Workbook()).add_sheet("s")
        for n, row in enumerate(rows):
            for column, value in enumerate(row):
                sheet.write(n, column, value, xlwt.easyxf(num_format_str="000000"))
    book.save(file)
    [entry] = run(file.getvalue(), f"reports.{suffix}").dataset.entries
    assert (entry.patient_id, entry.report) == ("000017", "混浊")


@pytest.mark.parametrize("spec", [None, "datasets/specs/odir.yaml"])
def test_odirs_own_workbook_imports(folder, store, checkout, spec):
    book = openpyxl.Workbook()
    book.active.append(
        ["ID", "Patient Age", "Left-Fundus", "Right-Fundus"]
        + [f"{eye}-Diagnostic Keywords" for eye in ("Left", "Right")]
    )
    book.active.append([7, 60, "a.png", "scans/b.png", "cataract，drusen", "normal fundus"])
    book.save(folder / "odir.xlsx")
    loaded = load_spec(spec and checkout / spec).model_copy(update={"images": Path()})
    entries = import_files(store, [folder / "odir.xlsx"], "odir", spec=loaded).dataset.entries
    assert [(e.patient_id, e.eye, e.keywords) for e in entries] == [
        ("7", "left", ["cataract", "drusen"]),
        ("7", "right", ["normal fundus"]),
    ]


@pytest.mark.parametrize("damage", ["a changed byte", "cut short", "missing"])
def test_a_damaged_shard_is_named_and_importing_again_repairs_it(run, store, damage):
    content = "image,report\na.png,Right eye: clear.\n"
    shard = Path(run(content).dataset.shards.file(0).path)
    whole = shard.read_bytes()
    shard.write_bytes(whole[:-40] if damage == "cut short" else whole.replace(b"Right", b"Left "))
    if damage == "missing":
        shard.unlink()
    with pytest.raises(InputError, match=r"part-00000\.parquet is damaged.*Import the same files"):
        list(store.open("eyes").records())
    assert run(content).dataset.manifest.version == 1
    assert store.open("eyes").entries[0].report == "Right eye: clear."


def test_no_changed_byte_of_a_shard_gives_another_record(run, store):
    dataset = run("image,eye,report,keywords\na.png,OD,Clear.,pvd\n").dataset
    shard, expected = Path(dataset.shards.file(0).path), list(dataset.records())
    whole, refused = shard.read_bytes(), 0
    for place in range(0, len(whole), 7):
        shard.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            assert list(store.open("eyes").records()) == expected, place
        except InputError:
            refused += 1
    assert refused > 50
