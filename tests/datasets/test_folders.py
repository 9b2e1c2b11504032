"""Datasets as people keep them import with no spec, or get the spec that settles them."""

import re
from collections import Counter
from itertools import count

import openpyxl
import pytest

from eyescribe import import_data
from eyescribe_data import InputError
from eyescribe_data.importers import readers
from harness import shade


@pytest.fixture
def keep(tmp_path, store):
    """Writes images at these paths, each with a picture of its own."""
    shades = count()

    def keep(paths):
        for path in (tmp_path / "kept" / path for path in paths):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(shade(next(shades)))
        return tmp_path / "kept"

    return keep


def entries(store):
    return store.open("eyes").entries


def labels(store):
    return Counter(keyword for entry in entries(store) for keyword in entry.keywords)


def offered(message, folder):
    """The spec that a message offers, as a file."""
    (folder / "offered.yaml").write_text(re.search("`((?:columns|grades): .*?)`", message)[1])
    return folder / "offered.yaml"


def test_a_folder_is_a_class_and_a_name_gives_the_patient_and_the_eye(keep, store):
    classes = ["1 - No DR", "2 - Mild DR", "3 - PDR, treated"]
    names = [f"Patient00{n}_{eye}.png" for n in range(1, 7) for eye in "LR"]
    import_data(keep(f"{classes[n % 3]}/{name}" for n, name in enumerate(names)), "eyes")
    assert labels(store) == {"1 - no dr": 4, "2 - mild dr": 4, "3 - pdr treated": 4}
    assert Counter(entry.eye for entry in entries(store)) == {"left": 6, "right": 6}
    assert len({(entry.patient_id, entry.split) for entry in entries(store)}) == 6


def test_folders_state_the_splits(keep, store):
    splits = {"train": "train", "Validation": "val", "test": "test"}
    paths = (f"{s}/{c}/{n}.png" for s in splits for c in ("CNV", "NORMAL") for n in range(3))
    import_data(keep(paths), "eyes")
    assert all(entry.split == splits[entry.id.split("/")[0]] for entry in entries(store))
    assert labels(store) == {"cnv": 9, "normal": 9}


def test_folders_that_may_be_patients_or_classes_are_left_to_the_user(keep, store, tmp_path):
    folder = keep(f"{number}/{n}.png" for number in (1, 2, 3) for n in range(2))
    warnings = import_data(folder, "eyes").warnings
    assert not labels(store)
    [offer] = (warning for warning in warnings if "are labels" in warning)
    import_data(folder, "eyes", spec=offered(offer, tmp_path))
    assert labels(store) == {"1": 2, "2": 2, "3": 2}


def test_bare_names_are_found_in_subfolders_unless_two_files_have_one(keep, store):
    folder = keep(f"photos/part{n % 3}/scan{n}.png" for n in range(10))
    rows = (f"scan{n},{int(n < 2)},{n % 2}" for n in range(10))
    (table := folder / "labels.csv").write_text("\n".join(["Name,DME,Sex", *rows]))
    assert import_data(table, "eyes").records == 10
    assert labels(store) == {"dme": 2}
    keep(["photos/part2/scan0.png"])
    with pytest.raises(InputError, match=r"part0.*part2"):
        import_data(table, "other")


def test_each_splits_table_has_its_own_folder_and_numbers(keep, store):
    splits = {"Training": "train", "Validation": "val", "Testing": "test"}
    folder = keep(f"{name}/{n}.png" for name in ("Training", "Validation", "Test") for n in (1, 2))
    for name in splits:
        (folder / f"Set_{name}_Labels.csv").write_text("ID,Disease_Risk,DR\n1,1,1E+00\n2,0,0.00")
    import_data([folder / f"Set_{name}_Labels.csv" for name in splits], "eyes")
    stored = [(r.split, r.keywords, r.images) for r in store.open("eyes").records()]
    order = [split for split in splits.values() for _ in range(2)]
    assert stored == [(s, ["dr"] * (n % 2 == 0), [shade(n)]) for n, s in enumerate(order)]


def test_tables_may_lie_apart_from_their_images_and_none_is_ignored_silently(keep, store):
    folder = keep(f"Images/{name} Set/{n}.png" for name in ("Training", "Testing") for n in (1, 2))
    keep(["Masks/1.png"])
    (tables := folder / "Labels/All").mkdir(parents=True)
    (tables / "Training Labels.csv").write_text("Image name,DR\n1,1\n2,0")
    alone = import_data(folder, "alone")
    assert (alone.records, "Labels.csv was not read" in " ".join(alone.warnings)) == (4, True)
    (tables / "Testing Labels.csv").write_text("Image name,DR\n1,0\n2,1")
    import_data(folder, "eyes")
    ill = {(r.split, *r.images) for r in store.open("eyes").records() if r.keywords}
    assert ill == {("train", shade(0)), ("test", shade(3))}


@pytest.mark.parametrize("kind", ["xlsx", "csv"])
def test_a_header_may_have_two_rows(keep, store, kind):
    eyes = [(n, eye) for n in (1, 2, 3) for eye in ("OD", "OS")]
    folder = keep(f"CFP/{n}_{eye}.png" for n, eye in eyes)
    rows = [["Subject Number", "Laterality", "Category of Glaucoma", "RNFL", None, "Photograph"]]
    rows += [[None, None, None, "Mean", "S", None]]
    rows += ([n, eye, "OAG" if n < 3 else "ACG", 80 + n, 90, f"{n}_{eye}.png"] for n, eye in eyes)
    if kind == "csv":
        lines = (",".join(str(cell or "") for cell in row) for row in rows)
        (folder / "eyes.csv").write_text("\n".join(lines))
    else:
        sheet = (book := openpyxl.Workbook()).active
        for row in rows:
            sheet.append(row)
        sheet.merge_cells("D1:E1")
        book.save(folder / "eyes.xlsx")
    assert import_data(folder / f"eyes.{kind}", "eyes").rejected == 0
    assert [(int(e.patient_id), e.eye[0]) for e in entries(store)] == [
        (n, side) for n in (1, 2, 3) for side in "rl"
    ]
    assert labels(store) == {"oag": 4, "acg": 2}
    assert {c["name"]: c["number"] for c in entries(store)[0].columns}["rnfl_mean"] == 81


def test_a_column_of_grades_is_offered_with_its_gaps(keep, store, tmp_path):
    folder = keep(f"{n}.png" for n in range(8))
    rows = (f"{n}.png,{grade}" for n, grade in enumerate(["0", "NPDR", "PDR", "-"] * 2))
    (folder / "eyes.csv").write_text("\n".join(["image,DR", *rows]))
    spec = offered(" ".join(import_data(folder / "eyes.csv", "eyes").warnings), tmp_path)
    import_data(folder / "eyes.csv", "eyes", spec=spec)
    bands = [[grade["band"] for grade in entry.grades] for entry in entries(store)]
    assert bands == [["0"], ["NPDR"], ["PDR"], []] * 2


def test_a_table_may_have_one_column_and_a_workbook_two_tables(keep, store):
    folder = keep(["a.png", "b.png"])
    (folder / "eyes.csv").write_text("image\na.png\nb.png\n")
    assert import_data(folder / "eyes.csv", "both").records == 2
    book = openpyxl.Workbook()
    for name in "ab":
        sheet = book.create_sheet(f"Year {name}")
        sheet["A1"], sheet["A2"] = "image", f"{name}.png"
    book.save(folder / "eyes.xlsx")
    with pytest.raises(InputError, match="--sheet"):
        import_data(folder / "eyes.xlsx", "eyes")
    import_data(folder / "eyes.xlsx", "eyes", sheet="year B")
    assert [entry.id for entry in entries(store)] == ["b.png"]
    (folder / "spec.yaml").write_text("sheet: Year a")
    import_data(folder / "eyes.xlsx", "eyes", spec=folder / "spec.yaml", replace=True)
    assert [entry.id for entry in entries(store)] == ["a.png"]


def test_one_row_past_the_limit_is_refused_before_any_row_is_worked_on(keep, monkeypatch):
    (table := keep(["a.png"]) / "long.csv").write_text("image\n" + "a.png\n" * 1_000_001)
    monkeypatch.setattr(readers, "check_row", lambda *_: pytest.fail("a row was worked on"))
    with pytest.raises(InputError, match="limit of 1,000,000 rows"):
        import_data(table, "eyes")


@pytest.mark.parametrize(("language", "count"), [("zh", 20), ("en", 22)])
def test_reports_that_disagree_with_their_grade_are_listed(
    public_data, checkout, store, language, count
):
    table, spec = (
        public_data / "csdi/CSDI_annotations.csv",
        checkout / f"datasets/specs/csdi-{language}.yaml",
    )
    result = import_data(table, "eyes", spec=spec)
    assert (result.records, len(result.disagreements)) == (187, count)
    assert all(name in " ".join(result.warnings) for name in result.disagreements)


def test_two_public_sets_import_as_they_lie(public_data, store):
    import_data(public_data / "rahim-dr", "eyes")
    assert (len(labels(store)), labels(store)["1 - no dr"], labels(store).total()) == (10, 276, 600)
    assert len({(entry.patient_id, entry.split) for entry in entries(store)}) == 300
    import_data(public_data / "tvhl-oct", "eyes", replace=True)
    assert (len(entries(store)), labels(store)) == (556, {"dme": 82})
    assert {entry.eye for entry in entries(store)} == {"left", "right"}
