"""Who is one patient, what is taken out of a text, and what must stay in it."""

import csv
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont

from eyescribe import import_data
from eyescribe_data import InputError, phantoms
from eyescribe_data.archive.dicomweb import archive_url
from eyescribe_data.images import decode, encode
from eyescribe_data.privacy.burned_in import lines_in
from eyescribe_data.privacy.deidentify import Identity
from eyescribe_data.privacy.patients import Patient
from harness import shade
from pacs import Study, as_bytes


def stored(store):
    files = (store.storage / name for name in store.storage.files())
    return b"".join(file.read() for file in files).decode(errors="ignore")


@given(st.integers(1, 10**12), st.integers(0, 4))
def test_a_number_is_one_patient_however_a_spreadsheet_writes_it(number, zeros):
    spellings = str(number), "0" * zeros + str(number), f"{number}.0", f" {number} "
    assert len({*map(Patient.of, spellings)}) == 1
    others = Patient.of(f"{number}0"), Patient.of(f"{number}.1"), Patient.of(str(number), "north")
    assert Patient.of(str(number)) not in others


@pytest.mark.parametrize("cell", ["ANONYMOUS", "#REF!", "#N/A", "unknown"])
def test_what_stands_for_a_missing_id_makes_no_one_patient_of_many(run, cell):
    imported = run(f"patient_id,image\n{cell},a.png\n{cell},scans/b.png")
    assert len({entry.patient for entry in imported.dataset.entries}) == 2


def test_spellings_never_straddle_splits(run, folder):
    rows = ["patient_id,image"]
    for n in range(40):
        for m, spelling in enumerate([f"mrn{n}", f"MRN{n}", f"00{n}", f"{n}.0"]):
            (folder / f"p{n}x{m}.png").write_bytes(shade(4 * n + m))
            rows.append(f"{spelling},p{n}x{m}.png")
    entries = run("\n".join(rows)).dataset.entries
    assert len({(entry.patient_id, entry.split) for entry in entries}) == 80
    assert len({entry.split for entry in entries}) == 3


def test_a_patient_has_one_split_from_a_table_and_from_dicom(run, folder, store, tmp_path):
    (disc := tmp_path / "disc").mkdir()
    for n in range(60):
        (folder / f"p{n}.png").write_bytes(shade(n))
        (disc / f"{n}.dcm").write_bytes(as_bytes(Study(n, PatientID=f"0{n + 1}").image(shade(n))))
    run("\n".join(["patient_id,image", *(f"{n + 1},p{n}.png" for n in range(60))]), name="table")
    import_data(disc, "disc")
    splits = [
        {dataset.pictures[entry.row][0]: entry.split for entry in dataset.entries}
        for dataset in map(store.open, ("table", "disc"))
    ]
    assert splits[0] == splits[1] and len(set(splits[0].values())) == 3


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("Patient name: Zebedee Quillfeather, DOB 11/03/1947. Drusen.", "Drusen."),
        ("姓名：王小明 性别：男 年龄：61岁 住院号：5550012\n玻璃体混浊。", "玻璃体混浊。"),
        ("Drusen. Seen with her daughter Philomena Oddsworth.", "Drusen. Seen with her daughter."),
        ("Drusen. Reported by Dr Brackwater, i.b@clinic.example", "Drusen."),
        ("Drusen. Signed: A. Ledbury MD", "Drusen."),
        ("Mrs Oddsworth. Drusen, as Oddsworth was told.", "Drusen, as was told."),
        ("Name - Philomena Vexley, DOB - 01.02.1950. Drusen.", "Drusen."),
        ("Drusen. Dr. van der Merwe", "Drusen."),
        ("A 2 year old laser scar. Seen on 03/04/25.", "A 2 year old laser scar. Seen on."),
    ],
)
def test_a_tables_report_loses_people_and_dates(run, store, written, kept):
    imported = run(f'image,report\na.png,"{written}"\n')
    assert imported.dataset.entries[0].report == kept
    assert "taken out of 1 record" in " ".join(imported.warnings)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("", "IOP 18/20/19 mmHg on three readings."),
        ("", "IOP today 12/11/14."),
        ("", "Retinal tear at 10-12 2000 um from the disc."),
        ("", "VA 20/200. Axial length 23.45 mm, 2450 cells/mm2, 1200 spots."),
        (
            "",
            "Marcus Gunn pupil, Roth spots and Foster Kennedy syndrome. Mild DR. MR negative.",
        ),
        ("", "No DR. PVD OD. Mild DR. Lattice OS."),
        ("", "CC: Blurry vision. Mother: Stroke. Improved MD on the field. ANA NEGATIVE."),
        ("", "A 61-year-old man with a mass of 3.2×4.1×2.0 mm at 10:30."),
        ("Weiss^Anna", "Posterior vitreous detachment with a Weiss ring."),
        ("White^John", "White without pressure inferiorly."),
        ("高^明", "眼压升高明显，视盘水肿。"),
        ("黄^斑", "黄斑水肿。"),
    ],
)
def test_clinical_text_stays_whole(name, text):
    assert Identity.of([name]).cleaned(text) == text


def test_a_word_that_may_be_the_name_rejects_its_record_and_is_never_cut():
    with pytest.raises(InputError, match="Part of a name"):
        Identity.of(["White^John"]).cleaned("Drusen were explained to White.")


def test_real_clean_reports_are_unchanged(public_data):
    with (public_data / "csdi/CSDI_annotations.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    reports = [row[f"{language}_diagnosis"] for row in rows for language in ("English", "Chinese")]
    assert [Identity().cleaned(report) for report in reports] == reports


def test_no_name_or_number_is_stored_by_way_of_an_id_a_file_or_a_column(run, folder, store):
    rows = ["patient_id,image,report,chart,b,iop"]
    for n, name in enumerate(["Mary Oddsworth", "Zebedee Quillfeather", "王小明"] * 2):
        (folder / f"{name} {n}.png").write_bytes(shade(n))
        rows.append(f"{name},{name} {n}.png,Drusen.,48120{n},1826{n},1{n}")
    (folder / "John Vexley.png").write_bytes(b"cut short")
    rows.append("John Vexley,John Vexley.png,Drusen.,481209,18269,19")
    entries = run("\n".join(rows), skip_bad_rows=True).dataset.entries
    assert (len(entries), len({entry.patient_id for entry in entries})) == (6, 3)
    assert {cell["name"] for entry in entries for cell in entry.columns} == {"iop"}
    assert not re.search("Oddsworth|Quillfeather|王小明|Vexley|48120", stored(store))


@pytest.mark.parametrize("banner", ["Quillfeather, Zebedee", "DOE^JANE", "王小明 男 61岁"])
def test_every_photograph_is_searched_for_a_printed_name(run, folder, public_data, font, banner):
    photograph = min((public_data / "odir/preprocessed_images").iterdir())
    for name, text in (("named", banner), ("marked", "OD  45 deg"), ("bare", "")):
        image = Image.open(photograph)
        ImageDraw.Draw(image).text((8, 8), text, "white", ImageFont.truetype(font, 16))
        (folder / f"{name}.png").write_bytes(encode(image))
    table = "image\nnamed.png\nmarked.png\nbare.png"
    imported = run(table, skip_bad_rows=True)
    assert [entry.id for entry in imported.dataset.entries] == ["marked.png", "bare.png"]
    assert "text in the picture" in imported.rejects[0].reason
    assert run(table, skip_name_check=True).dataset.manifest.records == 3


def test_speckle_is_seldom_taken_for_print():
    scans = (decode(record.images[0]) for record in phantoms.generate(60, "en"))
    assert sum(bool(lines_in(scan)) for scan in scans) <= 3


def test_an_archive_beyond_this_machine_needs_tls_or_a_proxy_that_has_it(monkeypatch):
    with pytest.raises(InputError, match=r"unencrypted.*EYESCRIBE_ARCHIVE_BEHIND_PROXY"):
        archive_url("dicomweb+http://pacs.example/dicom-web")
    assert archive_url("dicomweb+http://localhost:8042/dicom-web").startswith("http://")
    monkeypatch.setenv("EYESCRIBE_ARCHIVE_BEHIND_PROXY", "true")
    assert archive_url("dicomweb+http://pacs.example/dicom-web").startswith("http://")
