"""`dataset build` with real OCR, on a synthetic export."""

import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from eyescribe_data import DatasetStore, InputError
from eyescribe_data.building.build import Options, build_dataset
from eyescribe_data.building.frames import Scan
from eyescribe_data.images import decode
from eyescribe_data.imports import Import
from eyescribe_data.phantoms.cases import draw_patient
from pacs import typed_pdf
from raw_export import FRAME, doppler_frame, iou, scanner_frame, score_build, write_export

pytestmark = pytest.mark.usefixtures("font")
REPORT = "住院号：555001\n超声提示：双眼玻璃体混浊"


def shot(seed, shift=0):
    rng = np.random.default_rng(seed)
    return scanner_frame(draw_patient(rng)[0], "ID 0012", rng, shift)


def test_a_synthetic_export_is_built_to_its_truth(tmp_path, store):
    truth = write_export(tmp_path / "raw", patients=4, seed=0)
    options = Options(review=tmp_path / "review")
    built = build_dataset(Import(store, "raw"), tmp_path / "raw", options)
    assert +score_build(built, truth) == {
        "crops good": len(truth.globes),
        "texts exact": len(truth.cases),
        "flow values exact": 9 * len(truth.cases),
        "identifiers planted": 32,
        **{
            f"{kind} frames excluded": list(truth.unusable.values()).count(kind)
            for kind in ("colour", "off-centre", "no report")
        },
    }
    records = list(built.dataset.records())
    assert len(records) == len(truth.globes)
    assert all(len(set(decode(record.images[0]).size)) == 1 for record in records)
    assert all(
        record.blood_flow in [c.blood_flow for c in truth.cases.values()] for record in records
    )


def test_the_globe_is_found_whatever_the_frames_size_or_tint():
    for seed in range(30):
        image, globe = shot(seed)
        assert iou(Scan(image).globe().square, globe) >= 0.7
    assert iou(Scan(image.resize((1280, 960))).globe().square, [2 * n for n in globe]) >= 0.7
    sepia = ImageOps.colorize(image.convert("L"), "black", "white", mid=(190, 120, 30))
    assert Scan(sepia).colour_share() == 0
    assert Scan(Image.new("RGB", (3, 900))).globe() is None


@pytest.fixture(scope="module")
def small_export(tmp_path_factory, font):
    """Two visits of one patient, and their review folder, so that OCR runs once."""
    folder = tmp_path_factory.mktemp("small")
    raw = folder / "raw"
    raw.mkdir()
    for seed, name in enumerate(["0012_1", "0012_11", "0012_23", "0345_2"]):
        shot(seed).image.save(raw / f"{name}.png")
    labelled, (left, top, _, _) = shot(5)
    ImageDraw.Draw(labelled).text((left + 40, top + 60), "QUENNICK", "white", font_size=20)
    labelled.save(raw / "0345_21.png")
    Image.new("L", FRAME).save(raw / "0345_22.png")
    rng = np.random.default_rng(0)
    case = draw_patient(rng)[0]
    misprinted = replace(case, blood_flow=case.blood_flow | {"cra_ri": 0.2})
    doppler_frame(shot(6), misprinted, "cra", rng).save(raw / "0012_1_cra.png")
    shot(7).image.save(raw / "0678_1.png")
    (raw / "0012_2.png").write_bytes(b"cut short")
    (raw / "notes.doc").touch()
    for number, text in {
        "0012": REPORT,
        "0345": REPORT,
        "0678": "=玻璃体积血",
        "0999": REPORT,
    }.items():
        (raw / f"{number}.txt").write_text(text, encoding="utf-8")
    options = Options(review=folder / "review")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EYESCRIBE_HOME", str(folder))
        build_dataset(Import(DatasetStore(folder / "storage"), "raw"), raw, options)
    return folder


@pytest.fixture
def build(small_export, tmp_path, store):
    shutil.copy(small_export / "pseudonym.key", tmp_path)
    for part in ("raw", "review"):
        shutil.copytree(small_export / part, tmp_path / part)

    def build(skip_name_check=False, **options):
        target = Import(store, "raw", skip_name_check=skip_name_check)
        options = Options(**{"review": tmp_path / "review"} | options)
        return build_dataset(target, tmp_path / "raw", options)

    return build


def plain_ids(built):
    numbers = {case.pseudonym: case.name.number for case in built.cases}
    return {numbers[record.id[:14]] + record.id[14:]: record for record in built.dataset.records()}


def test_every_file_is_accounted_for_and_doubts_stay_out(build):
    built = build()
    assert {name: record.eye for name, record in plain_ids(built).items()} == {
        "0012_1": "left",
        "0012_11": "left",
        "0012_23": "right",
        "0345_2": "right",
    }
    assert [entry.flow for entry in built.dataset.entries] == [None] * 4
    assert built.counts == {"held": 4, "excluded": 4}
    page = built.page.read_text(encoding="utf-8")
    for reason in ("text in the crop", "No whole globe", "cra_ri is 0.2", "no heading"):
        assert reason in page
    for reason in ("0012_2.png is damaged", "colour overlay", "notes.doc", "It has no frames"):
        assert reason in page


def test_a_report_may_be_a_pdf(build, tmp_path):
    typed = {name: record.report for name, record in plain_ids(build()).items()}
    for number, content in (("0012", typed_pdf(*REPORT.splitlines())), ("0345", b"%PDF-cut")):
        (tmp_path / f"raw/{number}.txt").unlink()
        (tmp_path / f"raw/{number}.pdf").write_bytes(content)
    built = build()
    del typed["0345_2"]
    assert {name: record.report for name, record in plain_ids(built).items()} == typed
    assert "The PDF is damaged" in built.page.read_text(encoding="utf-8")


def test_records_can_be_one_per_eye(build):
    images = {name: len(record.images) for name, record in plain_ids(build(per="eye")).items()}
    assert images == {"0012_1": 2, "0012_2": 1, "0345_2": 1}


def test_pseudonyms_link_a_patients_visits_and_depend_on_the_key(build, tmp_path, store):
    first = build().dataset
    assert len({entry.patient_id for entry in first.entries}) == 1
    assert build().dataset == first
    (tmp_path / "pseudonym.key").unlink()
    options = Options(review=tmp_path / "review")
    other = build_dataset(Import(store, "other"), tmp_path / "raw", options).dataset
    assert not {entry.id for entry in other.entries} & {entry.id for entry in first.entries}
    assert (tmp_path / "pseudonym.key").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("noted", [True, False], ids=["today", "format 1"])
def test_a_dataset_refuses_another_key(build, tmp_path, store, noted, monkeypatch):
    first, key = build().dataset, (tmp_path / "pseudonym.key").read_text()
    (tmp_path / "pseudonym.key").unlink()
    if not noted:
        (first.home / "builds.json").delete_file()
    with pytest.raises(InputError, match=r"another pseudonym key.*--key"):
        build()
    assert store.versions("raw") == [1]
    monkeypatch.setenv("EYESCRIBE_PSEUDONYM_KEY", key)
    assert build().dataset == first


def edit(file, old, new):
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new), encoding="utf-8")
    return file.read_bytes()


def test_corrections_settle_what_was_held_and_are_never_overwritten(build, tmp_path, site_at):
    review = tmp_path / "review"
    edits = {
        "texts.csv": edit(review / "texts.csv", "'=玻璃体积血。,held", "VH。,use"),
        "flow.csv": edit(review / "flow.csv", "0.2,held", ",use"),
        "boxes.csv": edit(review / "boxes.csv", ",held,", ",exclude,"),
        "abbreviations.yaml": edit(review / "abbreviations.yaml", "玻血: 玻璃体积血", "混浊: 浑浊"),
    }
    (tmp_path / "mine.csv").write_text(
        "File;Left;Top;Right;Bottom\n0012_11.png;200;100;300;180\n0012_9.png;1;1;9;9\n"
    )
    (tmp_path / "raw/0345.txt").write_text("玻璃体混浊", encoding="utf-8")
    built = build(boxes=tmp_path / "mine.csv")
    records = plain_ids(built)
    assert (records["0678_1"].report, records["0012_1"].report) == ("VH。", "玻璃体浑浊。")
    assert records["0012_1"].blood_flow["cra_psv"] > 5
    crop = Image.open(tmp_path / "raw/0012_11.png").crop((200, 100, 300, 180))
    assert decode(records["0012_11"].images[0]).tobytes() == crop.tobytes()
    assert "mine.csv, row 3: the export has no 0012_9.png." in built.warnings
    assert built.counts["held"] == 1
    assert "0345_2" in (review / "texts-2.csv").read_text(encoding="utf-8")
    assert {name: (review / name).read_bytes() for name in edits} == edits

    site, patient = site_at(tmp_path), records["0678_1"].patient_id
    site.environment |= {"EYESCRIBE_HOME": str(tmp_path)}
    site.json("dataset", "withdraw", "raw", "--patient", patient)
    pictures = len(list(review.rglob("*.jpg")))
    for _ in ("as withdrawn", "as built again"):
        texts = [file.read_bytes() for file in review.iterdir() if file.is_file()]
        assert not any(b"0678" in text or patient.encode() in text for text in texts)
        assert len(list(review.rglob("*.jpg"))) == pictures == 7
        assert "0678_1" not in plain_ids(build(boxes=tmp_path / "mine.csv"))


def test_without_ocr_typed_reports_are_built_and_pictures_are_held(build, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    (tmp_path / "raw/0345.txt").unlink()
    Image.new("L", (99, 99)).save(tmp_path / "raw/0345_report.png")
    with pytest.raises(InputError, match=r"checked for a printed name.*--skip-name-check"):
        build()
    built = build(skip_name_check=True)
    assert set(plain_ids(built)) == {"0012_1", "0012_11", "0012_23"}
    assert "`ocr` extra" in (tmp_path / "review/texts-2.csv").read_text(encoding="utf-8")
    assert "No crop was checked" in " ".join(built.warnings)


def test_reports_in_another_encoding_name_the_option(build, tmp_path, store):
    for report in (tmp_path / "raw").glob("*.txt"):
        report.write_bytes(REPORT.encode("gbk"))
    with pytest.raises(InputError, match=r"No record could be built.*--encoding"):
        build()
    assert store.names() == []


def test_a_misfiled_report_is_held(build, tmp_path):
    (tmp_path / "raw/0345.txt").write_text(f"超声号：0346\n{REPORT}", encoding="utf-8")
    assert "0345_2" not in plain_ids(build())


def test_a_faulty_correction_or_a_folder_of_the_users_is_refused(build, tmp_path):
    with pytest.raises(InputError, match="holds other files"):
        build(review=tmp_path)
    edit(tmp_path / "review/flow.csv", ",held,", ",use,")
    with pytest.raises(InputError, match=r"flow\.csv, row 2: cra_ri is 0\.2"):
        build()
