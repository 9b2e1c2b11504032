"""DICOM studies in a folder: what becomes a record, what is held, and what is never stored."""

import csv
from datetime import date
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset, encaps, uid

import raw_export
from eyescribe import import_data
from eyescribe_data import InputError
from eyescribe_data.archive.frames import frames_of
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.images import decode, encode
from eyescribe_data.phantoms.cases import draw_patient
from harness import shade
from pacs import Study, as_bytes, code, text_item, typed_pdf

SECRETS = [b"Quillfeather", b"Zebedee", b"MRN77", b"ACC88", b"19470311", "王小明".encode()]
BOTH = "Right eye: Retinal detachment, mobile.\nLeft eye: Vitreous opacity.\nNo mass."


@pytest.fixture
def export(tmp_path, store):
    """Saves files as a disc has them, in folders that name the patient, and imports them."""
    folder = tmp_path / "disc"

    def export(*files, **options):
        for file in files:
            path = folder / f"Quillfeather {file.AccessionNumber}/{file.SOPInstanceUID[-8:]}/IM1"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(as_bytes(file))
        export.result = import_data(folder, "eyes", **options)
        for path in filter(lambda path: path.is_file(), (tmp_path / "storage").rglob("*")):
            assert not [secret for secret in SECRETS if secret in path.read_bytes()], path
        return sorted(store.open("eyes").records(), key=lambda record: record.images)

    folder.mkdir()
    (folder / "README.TXT").write_text("Open VIEWER.EXE to see the images.")
    export.folder = folder
    return export


def reasons(result):
    with open(result.rejects_file, encoding="utf-8-sig") as file:  # noqa: PTH123
        return [row["reason"] for row in csv.DictReader(file)]


def by_eye(records):
    return {record.eye: record.report for record in records}


def two_eyes(study, first=0):
    return study.image(shade(first), "L"), study.image(shade(first + 1), "R")


def test_a_record_is_one_eye_of_one_study(export, store):
    first, again, other = Study(1), Study(2, PatientID="MRN7700001"), Study(3)
    files = [*two_eyes(first), first.image(shade(2), None, Laterality="L"), first.image(shade(0))]
    files += [again.image(shade(3), None, SeriesDescription="B-scan OD"), other.image(shade(4))]
    records = {decode(r.images[0]).getpixel((0, 0))[0]: r for r in export(*files)}
    assert {n: (r.eye, len(r.images)) for n, r in records.items()} == {
        0: ("left", 2), 1: ("right", 1), 3: ("right", 1), 4: ("left", 1),
    }  # fmt: skip
    pseudonym = store.keys.first().pseudonym("patient", "MRN7700001")
    assert [records[n].patient_id == pseudonym for n in (0, 1, 3, 4)] == [True, True, True, False]
    assert export.result.rejected == 0
    export()
    assert (export.result.version, export.result.fetched) == (1, 0)


def test_days_and_a_modality_choose_studies(export):
    studies = [Study(n, day=date(2024, 3, n)) for n in (1, 2, 3, 4)]
    files = [study.image(shade(n)) for n, study in enumerate(studies)]
    files.append(studies[1].image(shade(9), modality="XC"))
    records = export(*files, since="2024-03-02", until="2024-03-03", modality="op")
    assert sorted(decode(i).getpixel((0, 0))[0] for r in records for i in r.images) == [1, 2]


def test_what_cannot_be_placed_is_held_with_its_reason(export, tmp_path):
    study, mixed = Study(1), Study(2)
    (export.folder / "Quillfeather.dcm").write_bytes(as_bytes(study.image(shade(8)))[:200])
    (export.folder / "cut").write_bytes(as_bytes(study.image(shade(7)))[:-50])
    files = [study.image(shade(0)), study.image(shade(1), None), study.image(shade(2), "B")]
    files += [study.image(shade(3), "L", Laterality="R")]
    files += [mixed.image(shade(4)), mixed.image(shade(5), PatientID="MRN7799999")]
    assert len(export(*files)) == 1
    held = " ".join(reasons(export.result))
    expected = {"No tag says": 1, "both eyes": 2, "different patients": 1, "damaged": 2}
    assert {reason: held.count(reason) for reason in expected} == expected
    with pytest.raises(InputError, match="--strict refuses the import for 6"):
        export(strict=True, rejects=tmp_path / "held.csv")
    assert "Quillfeather.dcm" in (tmp_path / "held.csv").read_text()


def test_another_key_is_refused(export, tmp_path):
    export(Study(1).image(shade(0)))
    (tmp_path / "other.key").write_text("another key, which is long enough")
    with pytest.raises(InputError, match="another pseudonym key"):
        export(key=tmp_path / "other.key")


@pytest.mark.parametrize(
    ("written", "left", "right"),
    [
        ("Mild haze, 2 mm.  The disc is left of centre.",) * 3,
        (BOTH, "Vitreous opacity. No mass.", "Retinal detachment, mobile."),
        ("RE: drusen. LE: macular hole.", "Macular hole.", "Drusen."),
        ("Left eye: drusen. The disc is pale.", "Left eye: drusen. The disc is pale.", None),
        ("右眼出血，左眼混浊。双眼白内障。", "混浊。白内障。", "出血。白内障。"),
    ],
)  # fmt: skip
def test_each_eye_gets_its_part_of_a_structured_report(export, written, left, right):
    study = Study(1)
    context = text_item("Dr Who", "Observer", "HAS OBS CONTEXT"), text_item("Diabetes", "History")
    note = study.report("For teaching")
    note.SOPClassUID, note.Modality = uid.KeyObjectSelectionDocumentStorage, "KO"
    report = study.report(*context, text_item(written, "Procedure Findings"))
    records = export(*two_eyes(study), report, note)
    assert by_eye(records) == {"left": left, "right": right}


@pytest.mark.parametrize(
    ("name", "written", "kept"),
    [
        ("Quillfeather^Zebedee", "Zebedee Quillfeather (MRN7700001) has drusen.", "has drusen."),
        ("Quillfeather^Zebedee", "Mr Quillfeather, 11 March 1947, ACC8800001.\nDrusen.", "Drusen."),
        ("Quillfeather^Zebedee", "Drusen. Reported by Dr Ann Other", "Drusen."),
        ("Ma^Li", "No abnormality.", "No abnormality."),
        ("White^Zebedee", "Some white spots.", "Some white spots."),
        ("Wang^Xiaoming=王^小明", "患者王小明，男，78岁。\n玻璃体混浊。", "玻璃体混浊。"),
    ],
)
def test_a_report_loses_the_patient_and_nothing_else(export, name, written, kept):
    study = Study(1, name)
    [record] = export(study.image(shade(0)), study.report(written))
    assert record.report == kept


def test_a_report_in_doubt_holds_its_study(export):
    named, twice, other, garbled, fine = map(Study, range(5))
    undeclared = garbled.report("玻璃体混浊".encode("gbk").decode("latin-1"))
    del undeclared.SpecificCharacterSet
    files = [study.image(shade(n)) for n, study in enumerate([named, twice, other, garbled, fine])]
    files += [named.report("Zebedee has drusen."), other.report("Right eye: drusen."), undeclared]
    assert len(export(*files, twice.report("Drusen."), twice.report("Addendum: a tear."))) == 1
    held = " ".join(reasons(export.result))
    for reason in ("name remains", "several reports", "the other eye", "Character Set"):
        assert held.count(reason) == 1


def test_a_scanners_measurements_are_no_report(export):
    measured, reported, length = Study(1), Study(2), Dataset()
    length.RelationshipType, length.ValueType = "CONTAINS", "NUM"
    files = [measured.image(shade(0)), measured.report(length, text_item("Caliper 1", "Label"))]
    files += [reported.image(shade(1)), reported.report(length, "Drusen.")]
    assert {record.report for record in export(*files)} == {None, "Drusen."}


def test_an_amendment_and_a_coded_side_are_heeded(export):
    study, side, section = Study(1), Dataset(), Dataset()
    side.RelationshipType, side.ValueType = "HAS CONCEPT MOD", "CODE"
    side.ConceptNameCodeSequence = [code("G-C171", "SRT", "Laterality")]
    side.ConceptCodeSequence = [code("G-A100", "SRT", "Right")]
    section.RelationshipType, section.ValueType = "CONTAINS", "CONTAINER"
    section.ContentSequence = [side, text_item("A tear.")]
    first, named = study.report("Normal."), Dataset()
    named.ReferencedSOPInstanceUID = first.SOPInstanceUID
    amendment = study.report(section, "Drusen.", PredecessorDocumentsSequence=[named])
    records = export(*two_eyes(study), first, amendment, study.pdf(b"%PDF-damaged"))
    assert by_eye(records) == {"left": "Drusen.", "right": "A tear.\nDrusen."}


def test_a_typed_or_scanned_pdf_gives_what_stands_under_its_headings(export, font):
    typed, scanned, letter = Study(1), Study(2, "王^小明"), Study(3)
    lines = ["St Elsewhere", "Patient: Zebedee Quillfeather", "Findings:", *BOTH.splitlines()]
    page = raw_export.report_page(
        ["姓名：王小明", "超声提示：", "左眼玻璃体混浊。", "报告医师：赵岚"],
        np.random.default_rng(0),
    )
    files = [*two_eyes(typed), typed.pdf(typed_pdf(*lines, "Reported by Dr Ann Other"))]
    files += [scanned.image(shade(2)), scanned.pdf(encode(page, "PDF"))]
    files += [letter.image(shade(3)), letter.pdf(typed_pdf("12 High Street", "Drusen."))]
    assert {record.report for record in export(*files)} == {
        "Vitreous opacity. No mass.", "Retinal detachment, mobile.", "左眼玻璃体混浊。",
    }  # fmt: skip
    assert "no heading" in reasons(export.result)[0]


def test_a_table_is_joined_by_accession_number(export, tmp_path):
    studies = [Study(0, AccessionNumber="00071"), *map(Study, (1, 2, 3))]
    files = [file for n, study in enumerate(studies) for file in two_eyes(study, 2 * n)]
    (export.folder / "reports.csv").write_text(
        "Accession No.;MRN;Name;Eye;Report;Score;Device\n"
        "71;MRN7700000;Zebedee Quillfeather;OS;Zebedee Quillfeather has drusen.;4;a\n"
        "ACC8800001;MRN7700001;Ann Other;;OD: a tear. OS: a hole.;1;b\n"
        "ACC8800002;MRN7700009;Bo Other;OD;Drusen.;1;a\n"
        "ACC8800077;MRN7700077;Cy Other;OD;Drusen.;1;a\n"
    )
    (tmp_path / "spec.yaml").write_text("grades: {haze: {column: score, bands: {low: 0, high: 3}}}")
    records = export(*files, studies[1].report("Overruled."), spec=tmp_path / "spec.yaml")
    reported = {r.report: (r.eye, r.grades[0]["band"]) for r in records if r.report}
    assert reported == {
        "has drusen.": ("left", "high"), "A tear.": ("right", "low"), "A hole.": ("left", "low"),
    }  # fmt: skip
    assert (len(records), export.result.columns) == (7, ["device", "image_kind", "score"])
    assert "row 4 names another patient" in reasons(export.result)[0]
    assert "1 row(s) have no study's accession number" in " ".join(export.result.warnings)


def test_a_table_that_lists_dicom_files_is_imported_as_before(export):
    (export.folder / "README.TXT").unlink()
    (export.folder / "a.dcm").write_bytes(as_bytes(Study(1).image(shade(0), None)))
    (export.folder / "reports.csv").write_text("image,report\na.dcm,Drusen.\n")
    assert [(record.id, record.report) for record in export()] == [("a.dcm", "Drusen.")]
    with pytest.raises(InputError, match="--since is only for DICOM studies"):
        export(since="2024-01-01")


def test_print_is_cropped_away_or_holds_its_image(export, font):
    rng, study = np.random.default_rng(0), Study(1)
    frame = raw_export.scanner_frame(draw_patient(rng)[0], "Quillfeather Zebedee", rng).image
    photograph = Image.new("RGB", (320, 240), (150, 60, 20))
    named = photograph.copy()
    ImageDraw.Draw(named).text((20, 20), "QUILLFEATHER", "white", ImageFont.truetype(font, 28))
    scan = {"kind": uid.UltrasoundImageStorage, "modality": "US", "BurnedInAnnotation": "NO"}
    records = export(
        study.image(frame.convert("RGB"), "L", **scan),
        study.image(photograph, "R", BurnedInAnnotation="YES"),
        study.image(named, "R", BurnedInAnnotation="YES"),
        study.image(named, "R", uid.SecondaryCaptureImageStorage),
    )
    sizes = {record.eye: [decode(image).size for image in record.images] for record in records}
    assert sizes["right"] == [photograph.size]
    assert sizes["left"][0][0] == sizes["left"][0][1] < frame.height
    assert (
        reasons(export.result) == ["There is text in the picture, which may name the patient."] * 2
    )


def test_without_ocr_such_an_image_is_held_until_it_can_be_checked(export, monkeypatch):
    study = Study(1)
    with monkeypatch.context() as patch:
        patch.setattr("eyescribe_data.privacy.burned_in.has_ocr", lambda: False)
        assert len(export(study.image(shade(0)), study.image(shade(1), "R", modality="US"))) == 1
    assert "`ocr` extra" in reasons(export.result)[0]
    assert (len(export()), export.result.fetched) == (2, 1)


@pytest.mark.parametrize("compressed", [False, True])
def test_a_cine_loop_keeps_a_brief_lesion_and_loses_only_frames_off_the_eye(compressed):
    loop = np.zeros((36, 32, 48), np.uint8)  # the probe is off the eye for the first six
    loop[6:, :, :16], loop[20, 8:16, 32:40] = 200, 255
    file = Study(1).image(loop, kind=uid.UltrasoundMultiFrameImageStorage, modality="US")
    if compressed:
        file.PixelData = encaps.encapsulate([encode(Image.fromarray(f), "JPEG") for f in loop])
        file.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    frames = np.array([frame.whole for frame in frames_of(file)], int)
    assert abs(frames - loop[6:]).max() < 3


def test_every_b_scan_of_a_volume_is_stored_in_order_by_each_door(export, store, tmp_path):
    volume = np.arange(40, dtype=np.uint8)[:, None, None] * np.ones((1, 16, 24), np.uint8)
    file = Study(1).image(volume, kind=uid.OphthalmicTomographyImageStorage, modality="OPT")
    (table := tmp_path / "table").mkdir()
    (table / "a.dcm").write_bytes(as_bytes(file))
    first, *others = map(Image.fromarray, volume + 100)
    first.save(table / "b.tif", save_all=True, append_images=others)
    (table / "reports.csv").write_text("image,report\na.dcm,Drusen.\nb.tif,Oedema.\n")
    import_data(table, "listed")
    records = [*export(file), *store.open("listed").records()]
    shades = [[decode(image).getpixel((0, 0))[0] for image in r.images] for r in records]
    assert sorted(shades) == [[*range(40)], [*range(40)], [*range(100, 140)]]


def test_only_a_finished_clinical_report_counts(export):
    printout, partial, preliminary, final = map(Study, range(4))
    files = [s.image(shade(n)) for n, s in enumerate([printout, partial, preliminary, final])]
    files += [
        printout.pdf(typed_pdf("Macular Cube 512x128", "Signal Strength: 9/10", "Thickness 251")),
        partial.report("Drusen.", CompletionFlag="PARTIAL"),
        preliminary.report("Drusen.", PreliminaryFlag="PRELIMINARY"),
        final.report("A tear.", CompletionFlag="COMPLETE", PreliminaryFlag="FINAL"),
    ]
    reports = sorted(record.report or "" for record in export(*files))
    assert (reports, export.result.rejected) == (["", "", "", "A tear."], 0)


def test_each_kind_of_photograph_is_a_record_of_its_own(export):
    study = Study(1)
    records = export(
        study.image(shade(0)),
        study.image(shade(1), SeriesDescription="IR 30°"),
        study.image(shade(2), ImageType=["ORIGINAL", "PRIMARY", "", "FA"]),
        study.image(shade(3)),
    )
    assert {record.columns[0]["text"]: len(record.images) for record in records} == {
        "colour photograph": 2, "infrared": 1, "angiography": 1,
    }  # fmt: skip


def test_htj2k_and_iso_2022_ir_58_are_decoded(export):
    pixels, study = np.random.default_rng(0).integers(255, size=(64, 64), dtype=np.uint8), Study(1)
    file = study.image(pixels)
    file.PixelData = encaps.encapsulate([imagecodecs.htj2k_encode(pixels, reversible=True)])
    file.file_meta.TransferSyntaxUID = uid.HTJ2KLossless
    escaped = b"\x1b$)A" + "玻璃体混浊。".encode("gb2312")
    report = study.report("x" * len(escaped), SpecificCharacterSet=["", "ISO 2022 IR 58"])
    (export.folder / "report").write_bytes(as_bytes(report).replace(b"x" * len(escaped), escaped))
    [record] = export(file)
    assert record.report == "玻璃体混浊。"
    assert np.array_equal(decode(record.images[0]).convert("L"), pixels)


def test_a_report_loses_relatives_and_doctors_and_a_name_in_undeclared_gbk(export):
    first, second = Study(1), Study(2, "王小明".encode("gbk"))
    del second.tags["SpecificCharacterSet"]
    named = "Drusen. Discussed with Dr Brackwater (ib@clinic.example) and her son Ignatz Vexley."
    files = first.image(shade(1)), first.report(named), second.image(shade(2))
    garbled = second.report("王小明，玻璃体混浊。".encode("gbk").decode("latin-1"))
    records = export(*files, garbled)
    assert [r.report for r in records] == ["Drusen. Discussed with and her son."]
    assert len(reasons(export.result)) == 1


def test_coded_findings_and_a_forms_titles_are_part_of_the_report(export):
    coded, form, item = Study(1), Study(2), Dataset()
    item.RelationshipType, item.ValueType = "CONTAINS", "CODE"
    item.ConceptNameCodeSequence = [code("121071", "DCM", "Finding")]
    item.ConceptCodeSequence = [code("42059000", "SCT", "Retinal detachment")]
    answers = {"Retinal detachment": "Present", "Macular edema": "Absent", "Cataract": "Moderate"}
    files = [coded.image(shade(1)), coded.report(item, "The lens is clear."), form.image(shade(2))]
    files.append(form.report(*(text_item(text, title) for title, text in answers.items())))
    read = load_lexicon(None).reader("en")
    assert {frozenset(read(record.report)) for record in export(*files)} == {
        frozenset({"retinal detachment"}),
        frozenset({"retinal detachment", "moderate cataract"}),
    }


def test_a_segmentation_is_no_picture_of_the_eye(export):
    study = Study(1)
    mask = study.image(shade(2), kind=uid.SegmentationStorage, modality="SEG")
    [record] = export(study.image(shade(1)), mask)
    assert len(record.images) == 1


def test_one_id_is_not_made_one_patient_of_several_people(export):
    def study(n, name, **tags):
        return Study(n, name, PatientBirthDate=f"195{n}0101", **tags).image(shade(n))

    files = [study(n, "Anonymous", PatientID="ANONYMOUS") for n in range(3)]
    files += (study(n, f"Vex{n}", PatientID="1001", IssuerOfPatientID=f"H{n}") for n in (3, 4))
    files += (study(n, name, PatientID="1002") for n, name in ((5, "Oddsworth"), (6, "Brack")))
    assert len({record.patient_id for record in export(*files)}) == 5
    assert ["Patient ID" in reason for reason in reasons(export.result)] == [True, True]
    assert "3 studies have no Patient ID" in " ".join(export.result.warnings)


@pytest.mark.parametrize("undefined_length", [False, True])
def test_a_file_that_is_cut_anywhere_never_gives_a_part_of_its_report(export, undefined_length):
    study, whole = Study(1), "Vitreous is clear.\nTotal retinal detachment."
    report = study.report(*whole.splitlines())
    report["ContentSequence"].is_undefined_length = undefined_length
    for item in report.ContentSequence:
        item.is_undefined_length_sequence_item = undefined_length
    content, file = as_bytes(report), export.folder / "report.dcm"
    export(study.image(shade(1)), Study(2).image(shade(2)))
    first = content.index(b"\x40\x00\x30\xa7") + 12  # after the content's tag and length
    for length in range(first, len(content), 11):
        file.write_bytes(content[:length])
        assert [record.report for record in export(replace=True)] == [None]
        assert "damaged" in reasons(export.result)[0]
    with pytest.raises(InputError, match=r"--strict.*damaged"):
        export(strict=True)
    file.write_bytes(content)
    assert whole in [record.report for record in export()]


def test_a_jpeg_that_is_cut_short_is_rejected_as_damaged(export):
    noise = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    file = Study(1).image(noise, PhotometricInterpretation="YBR_FULL_422")
    file.PixelData = encaps.encapsulate([encode(Image.fromarray(noise), "JPEG")])
    file.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    for cut in (4, 300, 1500):
        (export.folder / "photo.dcm").write_bytes(as_bytes(file)[:-cut])
        assert len(export(Study(2).image(shade(2)))) == 1
        assert ["damaged" in reason for reason in reasons(export.result)] == [True]


def test_a_link_out_of_the_folder_is_rejected_with_its_remedy(export, tmp_path):
    (other := tmp_path / "other disc").mkdir()
    (other / "IM1").write_bytes(as_bytes(Study(1).image(shade(1))))
    (export.folder / "linked").symlink_to(other)
    (other / "loop").symlink_to(export.folder)
    assert len(export(Study(2).image(shade(2)))) == 1
    assert ["Copy what it points to" in reason for reason in reasons(export.result)] == [True]


@pytest.mark.parametrize("harm", [lambda file: file.write_bytes(shade(9)), Path.unlink])
def test_a_copy_that_is_damaged_or_missing_is_fetched_again(export, tmp_path, harm):
    first = export(Study(1).image(shade(1)))
    [copy] = (tmp_path / "storage/datasets/eyes/fetched").rglob("*.png")
    harm(copy)
    assert (export(), export.result.fetched) == (first, 1)


def test_narrower_dates_lose_no_records_unasked(export):
    export(*(Study(n, day=date(2024, 3, n)).image(shade(n)) for n in range(1, 5)))
    with pytest.raises(InputError, match=r"lack 2 of the 4 records.*--append"):
        export(since=date(2024, 3, 3))
    assert len(export(since=date(2024, 3, 3), append=True)) == 4
