"""The user's own columns, label columns, and images that have nothing else."""

import pyarrow.parquet as pq
import pytest

from eyescribe_data import InputError
from eyescribe_data.importers.tables import spec_for
from eyescribe_data.privacy.columns import reason_to_leave_out
from eyescribe_data.spec import Spec, header_key
from eyescribe_data.summaries.export import export
from harness import import_files

TABLE = """patient_id,image,report,Age,Sex,IOP (mmHg),Site code,Patient name,DOB,Tel
p,a.png,Clear.,0,F,"12,5",007,Ann Example,1950-02-03,020 7946 0001
q,scans/b.png,Hazy.,N/A,M,14,12,Bob Example,1961-04-05,020 7946 0002
"""


def values(imported):
    return [entry.values for entry in imported.dataset.entries]


def test_columns_are_kept_with_their_types_and_personal_ones_are_not(run):
    imported = run(TABLE)
    assert values(imported) == [
        {"age": 0, "sex": "F", "iop_mmhg": 12.5, "site_code": "007"},
        {"sex": "M", "iop_mmhg": 14, "site_code": "12"},
    ]
    [warning] = imported.warnings
    assert "patient_name (like a name), dob (like a birth date), tel (like a phone" in warning
    stored = str(pq.read_table(imported.dataset.shards.file(0).path).to_pylist())
    assert not any(text in stored for text in ("Example", "1950", "7946"))


@pytest.mark.parametrize("cell", ["1,200", "1.200", "1 200", "about 12", "#DIV/0!"])
def test_a_number_that_could_be_misread_stays_text_and_is_named(run, cell):
    imported = run(f"image;iop;cells\na.png;12,5;{cell}\nscans/b.png;9;800\n")
    assert values(imported)[0] == {"iop": 12.5, "cells": cell}
    assert f"cells is kept as text, because {cell} is" in imported.warnings[0]


def test_a_personal_column_is_kept_on_request_and_any_is_left_out_likewise(run):
    first, _ = values(run(TABLE, spec="keep: [DOB]\nignore: [Sex]"))
    assert (first["dob"], "sex" in first) == ("1950-02-03", False)


@pytest.mark.parametrize(
    ("header", "cells", "kept"),
    [
        ("Surname", ["Li"] * 9, False),
        ("患者姓名", ["张三"] * 9, False),
        ("出生日期", ["1950"] * 9, False),
        ("Referring doctor", ["X"] * 5 + ["Z"] * 4, False),
        ("Accession", ["12"] * 9, False),
        ("Who", [f"Ann {letter}xample" for letter in "ABCDEFGHI"], False),
        ("备注", [f"张{letter}" for letter in "一二三四五六七八九"], False),
        ("Date", ["03/02/1950"] * 9, False),
        ("Extra", ["1950-02-03 00:00:00"] * 9, False),
        ("Extra", ["13800138000"] * 9, False),
        ("Extra", ["a@example.org"] * 9, False),
        ("Notes", ["Lives alone with a dog, next door to her daughter."] * 9, False),
        ("Notes", [f"x{n}" for n in range(40)], False),
        ("Device name", ["Topcon Maestro", "Zeiss Cirrus", "Canon CR", "Nidek AFC"], True),
        ("Exam date", ["2020-02-03"] * 9, True),
        ("Birth weight", ["1200", "980"], True),
        ("Patient Age", [str(n) for n in range(90)], True),
        ("Contact lens", ["yes", "no"], True),
        ("性别", ["男", "女"], True),
        ("诊断分组", ["青光眼", "白内障", "正常"] * 9, True),
    ],
)
def test_what_could_identify_a_patient_is_known_by_its_header_or_its_cells(header, cells, kept):
    assert (reason_to_leave_out(header_key(header), cells) is None) == kept


def test_a_spec_maps_values_and_reads_columns_of_ones_and_zeros(run):
    spec = """
columns: {eye: {column: Which, values: {1: left, 2: right}}}
labels: {glaucoma: G, drusen: Ticked}
keep: {sex: {column: Gender, values: {f: female, m: male}}}
"""
    table = "image,Which,G,Ticked,Gender\na.png,1.0,1,x,F\nscans/b.png,2,No,,other\n"
    imported = run(table, spec=spec)
    assert [entry.keywords for entry in imported.dataset.entries] == [["glaucoma", "drusen"], []]
    assert values(imported) == [
        {"eye": "left", "glaucoma": 1, "drusen": 1, "sex": "female"},
        {"eye": "right", "glaucoma": 0, "drusen": 0, "sex": "other"},
    ]
    assert all(map(imported.dataset.is_labelled, imported.dataset.entries))


@pytest.mark.parametrize("cell", ["", "2"])
def test_a_label_that_is_not_known_is_never_taken_for_absent(run, cell):
    with pytest.raises(InputError, match=f"row 3: its label G is {cell or 'empty'}. Write 1 or 0"):
        run(f"image,G\na.png,0\nscans/b.png,{cell}\n", spec="labels: [G]")


def test_an_image_that_nobody_has_read_is_stored_but_is_no_normal_case(run):
    dataset = run("image,report,keywords\na.png,Drusen.,drusen\nscans/b.png,,\n").dataset
    assert [*map(dataset.is_labelled, dataset.entries)] == [True, False]


def test_images_import_with_nothing_else_from_a_table_or_a_folder(run, store, folder):
    assert values(run("image,age\na.png,61\n")) == [{"age": 61}]
    imported = import_files(store, [folder / "scans"], "loose", spec=Spec(split="test"))
    assert [(e.id, e.split) for e in imported.dataset.entries] == [("b.png", "test")]


@pytest.mark.parametrize(
    ("header", "reason"),
    [("Bild,report,Alter", "needs an `image` column"), ("image,Befund,Alter", "like the report")],
)
def test_a_refusal_lists_the_headers_that_it_saw(run, header, reason):
    with pytest.raises(
        InputError, match=f"{reason}.*headers are {header.lower().replace(',', ', ')}"
    ):
        run(f"{header}\nx,Dichte Einblutung im gesamten Glaskoerperraum rechts.,61\n")


def test_columns_survive_an_export_and_the_intake_adds_up(run, store, tmp_path):
    first = run(TABLE + "r,gone.png,Clear.,1,F,1,1,C D,,\n", spec="keep: [DOB]", skip_bad_rows=True)
    export(first.dataset, out := tmp_path / "out")
    again = import_files(store, [out], "again", spec=spec_for([out], None))
    assert again.dataset.manifest.fingerprint == first.dataset.manifest.fingerprint
    more = run("image,report\n0012_1.png,Clear.\n", mode="append").dataset
    assert dict(more.manifest.intake) == {"rows": 4, "rejected": 1}
    assert [entry.values for entry in more.entries] == [{}, *values(first)]
