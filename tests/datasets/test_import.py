import csv
import io
import json
import zipfile

import pytest
from PIL import Image

from eyescribe_data import InputError
from eyescribe_data.documents import to_csv
from eyescribe_data.fields import parse_flow
from eyescribe_data.imports import Candidate, batches_of, shard_rows_for
from eyescribe_data.spec import Spec, load_spec
from eyescribe_data.summaries.statistics import describe
from eyescribe_data.text import read_dictionary
from harness import import_files

CLEAN = """\
id,patient_id,eye,image,report,keywords,split,cra_psv
007,p1,left,a.png,"Clear, no mass.","pvd, floater",train,9.5
008,p2,right,scans/b.png;a.png,Hazy.,,val,
"""


def test_a_table_with_the_usual_headers_needs_no_spec(run):
    first, second = run(CLEAN).dataset.records()
    assert (first.id, first.patient_id, first.eye, first.split) == ("007", "p1", "left", "train")
    assert (first.report, first.keywords) == ("Clear, no mass.", ["pvd", "floater"])
    assert (first.blood_flow["cra_psv"], first.blood_flow["oa_ri"]) == (9.5, None)
    assert (second.blood_flow, second.images[1:]) == (None, first.images)


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Export of May\n\n" + CLEAN + ",,,\n\n",
        CLEAN.replace("Hazy.", "Hazy.\0\0"),
        CLEAN.replace("no mass", "no\xa0mass").replace(",,val,", ",nan,val,NaN"),
        CLEAN.replace("patient_id,eye", " Patient ID ,EYE"),
        CLEAN.replace("left", "OS").replace("right", "右眼").replace("val,", "Validation,"),
        CLEAN.replace("left", "左").replace("right", "OD").replace("val,", "valid,"),
        CLEAN.replace("cra_psv", "SVp (CRA)").replace("9.5", "９．５ cm/s"),
        CLEAN.replace("cra_psv", "视网膜中央动脉 PSV（cm/s）").replace("b.png;", "b.png；"),
        CLEAN.replace("scans/b.png", "D:\\Export\\Scans\\B.PNG").replace(",a.png", ",.\\a.png"),
        CLEAN.replace("scans/b.png;a.png", "\"['scans/b.png', 'a.png']\""),
        CLEAN.replace("scans/b.png;a.png", '"scans/b.png, a.png"'),
        CLEAN.replace("image,", "Image 1,Image 2,")
        .replace('a.png,"', 'a.png,,"')
        .replace(";", ","),
        CLEAN.replace(",", "\t").replace("Clear\t", "Clear,").replace("pvd\t", "pvd,"),
        CLEAN.replace("scans/", "scans\\").replace("pvd, ", "PVD，"),
        '"id";"patient_id";"eye";"image";"report";"keywords";"split";"cra_psv"\n'
        "007;p1;left;a.png;Clear, no mass.;pvd, floater;train;9,5\n"
        '008;p2;right;"scans/b.png;a.png";Hazy.;;val;\n',
    ],
)
def test_a_file_as_people_save_it_gives_the_same_records(run, variant):
    assert run(variant).dataset == run(CLEAN).dataset


def test_a_workbook_is_read_with_its_numbers_as_ids(run):
    cells = [["id", "image", "report"], [17, "a.png", "Clear."]]
    cell = '<table:table-cell office:value-type="{0}" office:{1}="{2}"/>'.format
    rows = "".join(
        "<table:table-row>"
        + "".join(
            cell("float", "value", v) if isinstance(v, int) else cell("string", "string-value", v)
            for v in row
        )
        + "</table:table-row>"
        for row in cells
    )
    book, space = io.BytesIO(), 'xmlns:{0}="urn:oasis:names:tc:opendocument:xmlns:{0}:1.0" '.format
    spaces = space("table") + space("office")
    with zipfile.ZipFile(book, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<table:table {spaces}>{rows}</table:table>")
    [record] = run(book.getvalue(), "reports.ods").dataset.records()
    assert (record.id, record.report) == ("17", "Clear.")


def test_r2gen_json_keeps_its_splits_and_image_lists(run):
    record = {"id": "a", "report": "玻璃体混浊。", "image_path": ["a.png", "scans/b.png"]}
    content = json.dumps({"train": [record], "test": [record | {"id": 2}]})
    dataset = run(content, "annotation.json").dataset
    assert [(r.id, r.split, len(r.images)) for r in dataset.records()] == [
        ("a", "train", 2),
        ("2", "test", 2),
    ]
    assert dataset.manifest.language == "zh"


def test_a_spec_maps_headers_and_takes_parts_of_cells(run):
    spec = """
    images: scans
    columns: {image: File, report: Text, patient_id: {column: No., pattern: '(.+)-'}}
    """
    [record] = run("No.,File,Text\n12-3,b.png,Clear.\n", spec=spec).dataset.records()
    assert (record.patient_id, record.report) == ("12", "Clear.")


def test_a_patient_stays_in_one_split(run):
    rows = [f"{n},p{n // 3},a.png,Clear.,{'test' if n == 2 else ''}" for n in range(90)]
    imported = run("\n".join(["id,patient_id,image,report,split", *rows]))
    pairs = {(record.patient_id, record.split) for record in imported.dataset.records()}
    assert len(pairs) == 30
    assert ("p0", "test") in pairs
    assert not [warning for warning in imported.warnings if "patient" in warning]


def test_records_with_keywords_alone_are_kept_and_reported(run):
    imported = run("patient_id,image,keywords\np1,a.png,pvd\n")
    assert next(imported.dataset.records()).report is None
    assert imported.warnings == ["1 record(s) have no report, so no generator trains on them."]


def test_a_patient_whom_the_file_splits_is_reported(run):
    assert "1 patient(s) in more than one split" in run(CLEAN.replace("p2", "p1")).warnings[0]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("9,p,left,broken.png,Clear.,,train,", "broken.png is damaged"),
        ("9,p,left,gone.png,Clear.,,train,", "gone.png is not in"),
        ("9,p,left,../outside.png,Clear.,,train,", "outside.png is not in"),
        ("007,p,left,a.png,Clear.,,train,", "row 2 has the same id"),
        ("9,p,up,a.png,Clear.,,train,", "not an eye"),
        ("9,p,left,a.png,Clear.,,later,", "not a split"),
        ("9,2.01803E+11,left,a.png,Clear.,,train,", "rounded the id"),
        ("9,p,left,a.png,#NAME?,,train,", "spreadsheet error"),
        ("9,p,left,link.png,Clear.,,train,", "link.png is not in"),
        ("9,p,left,/etc/hostname,Clear.,,train,", "but outside it"),
        ("9,p,left,..\\outside.png,Clear.,,train,", "but outside it"),
        pytest.param(f"9,p,left,a.png,{'x' * 20_001},,train,", "exceeds 20,000", id="long"),
        pytest.param(f"9,p,left,{'a.png;' * 1025},Clear.,,train,", "names 1025 images", id="many"),
        ("9,p,left,a.png,Clear, no mass,,train,1", "more cells than the header"),
    ],
)
def test_a_bad_row_is_set_aside_with_its_place_and_reason(run, row, reason):
    imported = run(CLEAN + row, skip_bad_rows=True)
    assert (imported.dataset.manifest.records, imported.rows) == (2, 3)
    listed = imported.rejects_file.read().decode("utf-8-sig")
    [reject] = csv.DictReader(io.StringIO(listed))
    assert reject["place"] == "reports.csv, row 4"
    assert reason in reject["reason"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("file,text\nelsewhere,Clear.\n", {}, "--spec"),
        ("image,report\ngone.png,Clear.\n", {}, "No row could be imported.*--images"),
        ("image,report,Report\na.png,a,b\n", {}, "two columns named report"),
        ('image,report\na.png,"open\nb.png,Clear.\n', {}, "quotation mark"),
        ("image,report\na.png,混浊\n".encode("gbk"), {}, "--encoding"),
        ('{"train": [', {"file": "a.json"}, "not valid JSON"),
        ("image,report\na.png,Clear.\n".encode("utf-16"), {}, "--encoding"),
        ("May\nimage;report;Report\na.png;a;b\n", {}, "two columns named report"),
        ("image,report,OA PSV,OA SVp\na.png,a,1,2\n", {}, "two columns named oa_psv"),
        ('{"image": "a.png"}\n{"image": "b.png"}', {"file": "a.json"}, "name it .jsonl"),
        (CLEAN + "9,p,up,a.png,Clear.,,,", {"strict": True}, "--strict.*row 4: 'up' is not"),
        (CLEAN + "9,p,,broken.png,Clear.,,,", {"strict": True}, "--strict.*damaged"),
        (CLEAN, {"spec": "split_shares: [0.5, 0.1, 0.1]"}, "add up to 1"),
        (CLEAN, {"spec": "colums: {}"}, "unknown key colums. Did you mean columns"),
        (CLEAN, {"spec": "columns: {report: Text}"}, "no column Text"),
    ],
)
def test_an_unusable_file_is_explained_and_stores_nothing(run, store, content, options, message):
    with pytest.raises(InputError, match=message):
        run(content, **options)
    assert store.names() == []


def test_a_refused_import_can_list_its_rejects_but_not_over_its_source(run, folder):
    with pytest.raises(InputError, match="All are listed"):
        run(CLEAN + "9,p,up,a.png,Clear.,,,\n" * 5, strict=True, rejects_file=folder / "bad.csv")
    assert (folder / "bad.csv").read_text(encoding="utf-8").count("not an eye") == 5
    with pytest.raises(InputError, match="would overwrite"):
        run(CLEAN, rejects_file=folder / "reports.csv")


def test_blood_flow_in_another_unit_is_named(run):
    imported = run("patient_id,image,report,Age,OA PSV (m/s)\np,a.png,Clear.,50,0.3\n")
    assert imported.warnings == [
        "The column oa_psv_m/s is not read as blood flow, which is in cm/s."
    ]


def test_one_picture_in_two_splits_is_reported_whatever_its_format(run, folder):
    Image.open(folder / "a.png").save(folder / "copy.bmp")
    table = "patient_id,image,report,split\np,a.png,Clear.,train\nq,{},Hazy.,test\n".format
    [warning] = run(table("copy.bmp")).warnings
    assert "1 identical image(s)" in warning and "Scores leave out" in warning
    assert "a.png (train) and copy.bmp (test)" in warning
    assert run(table("scans/b.png")).warnings == []


def test_a_placeholder_is_no_patient_id(run):
    imported = run("patient_id,image,report\nN/A,a.png,Clear.\n")
    assert imported.dataset.entries[0].patient_id is None
    assert "1 record(s) have no patient id" in imported.warnings[0]


def test_splits_can_be_redone_by_patient_or_at_random(run):
    rows = "".join(f"{n},p{n // 2},a.png,Clear.,{('train', 'test')[n % 2]}\n" for n in range(1000))
    table = "id,patient_id,image,report,split\n" + rows
    by_patient = run(table, spec="split: patient").dataset
    assert len({(entry.patient_id, entry.split) for entry in by_patient.entries}) == 500
    at_random = run(table, spec="{split: random, split_shares: [0.6, 0.2, 0.2]}")
    assert 550 < at_random.dataset.manifest.splits["train"] < 650
    assert "patient(s) in more than one split" in at_random.warnings[0]


def test_large_images_get_smaller_batches_and_shards():
    batches = batches_of([Candidate("", None, None, [10 * 2**20])] * 200)
    shard_rows = shard_rows_for([10 * 2**20] * 200)
    assert (len(batches[0]), sum(map(len, batches)), shard_rows) == (3, 200, 8)


def test_another_encoding_can_be_named(run):
    imported = run("image,report\na.png,混浊\n".encode("gbk"), encoding="gbk")
    assert imported.dataset.entries[0].report == "混浊"


def test_flow_is_read_by_position_or_by_name():
    assert parse_flow(",,,9.8,,,,,") == parse_flow('{"cra_psv": 9.8, "oa_ri": null}')
    assert parse_flow(",,,9.8,,,,,")["cra_psv"] == 9.8
    for bad in ("1,2", "nan,,,,,,,,", '{"cra": 1}', "{"):
        with pytest.raises(InputError):
            parse_flow(bad)


def test_a_formula_stays_text_in_a_csv():
    assert to_csv(["a"], [["=1+1"], ["ok"]]).decode("utf-8-sig").split() == ["a", "'=1+1", "ok"]


@pytest.mark.parametrize("language", ["en", "zh"])
def test_csdi_imports_with_its_spec(public_data, checkout, store, language):
    spec = load_spec(checkout / f"datasets/specs/csdi-{language}.yaml")
    imported = import_files(store, [public_data / "csdi/CSDI_annotations.csv"], "csdi", spec=spec)
    records = {record.id: record for record in imported.dataset.records()}
    assert (len(records), imported.rejects) == (187, [])
    assert records["QAX2.jpg"].patient_id == records["QAX-OD.jpg"].patient_id == "QAX"
    assert (records["QAX-OD.jpg"].eye, records["NL_022.png"].patient_id) == ("right", None)
    assert records["NL_022.png"].report.isascii() == (language == "en")


def test_breast_ultrasound_imports_without_a_spec(public_data, store):
    folder = public_data / "breast-ultrasound"
    words = read_dictionary(folder / "key_technical_words.txt")
    spec = Spec(images="Mammary_report", dictionary=words)
    dataset = import_files(store, [folder / "new_Mammary2.json"], "breast", spec=spec).dataset
    assert dataset.manifest.splits == {"train": 2458, "val": 352, "test": 703}
    assert {entry.eye for entry in dataset.entries} == {None}  # its _1 and _2 are views
    assert describe(dataset).test_reports_in_train == 361


def test_a_field_with_a_column_for_each_eye_follows_the_rows_eye(run):
    imported = run(
        "image,eye,L,R\na.png,OS,drusen,glaucoma\nscans/b.png,OD,drusen,glaucoma\nc.png,,x,y\n",
        spec="columns: {keywords: {left: L, right: R}}",
        skip_bad_rows=True,
    )
    assert [record.keywords for record in imported.dataset.records()] == [["drusen"], ["glaucoma"]]
    assert "row 4: there are columns for each eye" in str(imported.rejects[0])


def test_odir_imports_with_its_spec(public_data, checkout, store):
    spec = load_spec(checkout / "datasets/specs/odir.yaml")
    dataset = import_files(store, [public_data / "odir/full_df.csv"], "odir", spec=spec).dataset
    assert dataset.manifest.splits == {"train": 3200, "val": 637, "test": 963}
    counts = {entry.id: len(entry.keywords) for entry in dataset.entries}
    assert len({entry.patient_id for entry in dataset.entries}) == 2521
    assert counts["2_right.jpg"] == 1  # its left eye has two
