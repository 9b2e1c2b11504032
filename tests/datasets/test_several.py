"""Datasets read as one, the labels that each cohort assessed, and sheets of corrected labels."""

from dataclasses import replace

import pytest

from eyescribe_data import DatasetStore, InputError
from eyescribe_data.cohorts import cohorts_of
from eyescribe_data.combination import combine
from eyescribe_data.findings.labels import LabelScheme
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.label_sheet import relabel
from eyescribe_data.privacy.keys import Keyring
from eyescribe_data.record import Record
from harness import shade

BANDS = ["normal", "mild", "severe"]


@pytest.fixture
def add(tmp_path):
    store = DatasetStore(tmp_path / "storage", Keyring(tmp_path))
    shades = iter(range(1, 200))

    def add(name, *rows, language="en", **options):
        records = (
            Record(**{"id": f"00{n}", "images": [shade(next(shades))], "split": "train"} | row)
            for n, row in enumerate(rows)
        )
        return store.add(name, records, language=language, **options)

    add.store = store
    return add


def keywords(*labels):
    return [{"keywords": [label]} for label in labels]


def graded(band, **fields):
    return {"grades": [{"name": "cataract", "band": band, "bands": BANDS}], **fields}


def test_rows_keep_their_images_and_wordings_of_one_disease_are_joined(add):
    first = add("a", *keywords("mild NPDR", "AMD", "AMD"), shard_rows=2)
    second = add("b", *keywords("Age-related macular degeneration", "2 - DR"), shard_rows=1)
    both = combine([first, second])
    retinopathy, degeneration = "diabetic retinopathy", "macular degeneration"
    assert {entry.id: entry.keywords for entry in both.entries} == {
        "a/000": [f"mild nonproliferative {retinopathy}", retinopathy],
        **{name: [degeneration] for name in ("a/001", "a/002", "b/000")},
        "b/001": [retinopathy],
    }
    images = [record.images for one in (first, second) for record in one.records()]
    assert both.shards.take("images", [4, 0, 2, 3]) == [images[n] for n in (4, 0, 2, 3)]


@pytest.mark.parametrize("is_one_dataset", [False, True])
def test_a_label_that_a_cohort_never_assessed_is_unknown_there(add, is_one_dataset):
    reports = [
        graded("severe", report="Severe cataract. No drusen."),
        graded("normal", report="Clear."),
    ]
    labels = keywords("normal fundus", "cataract", "glaucoma", "drusen")
    if is_one_dataset:
        dataset = add("mixed", *reports, *labels)
    else:
        dataset = combine([add("labels", *labels), add("reports", *reports)])
    scheme = LabelScheme.of(dataset.entries, "en", load_lexicon(None))
    cohorts = cohorts_of(replace(dataset, scheme=scheme))
    assert [cohorts[row].number for row in range(6)] == [0, 0, 1, 1, 1, 1]
    known = ["severe cataract", "glaucoma", "drusen"]
    assert (cohorts[0].unknown(known), cohorts[2].unknown(known)) == ({"glaucoma"}, {known[0]})
    assert cohorts[2].ungraded == {"cataract": {3}}


def test_a_blank_is_no_healthy_eye_where_health_has_a_label(add):
    for labels, is_labelled in ((["drusen"], True), (["drusen", "normal fundus"], False)):
        dataset = add(f"set-{is_labelled}", {}, *keywords(*labels))
        assert dataset.is_labelled(dataset.entries[0]) is is_labelled


def test_datasets_that_cannot_be_one_are_refused(add):
    english = add("en", graded("mild", report="Mild cataract."))
    other = {"grades": [{"name": "cataract", "band": "1", "bands": ["1", "2"]}]}
    refused = {"twice": english, "other bands": add("other", other)}
    refused["different languages"] = add("zh", {"report": "白内障。"}, language="zh")
    for message, dataset in refused.items():
        with pytest.raises(InputError, match=message):
            combine([english, dataset])


class TestRelabelling:
    @pytest.fixture
    def correct(self, add, tmp_path):
        rows = graded("mild", keywords=["drusen"]), graded("normal"), graded("mild", split="test")
        add("eyes", *rows)

        def correct(text, change_test=False):
            (file := tmp_path / "sheet.csv").write_text(text)
            relabel(add.store, "eyes", file, "utf-8", change_test)
            return {
                e.id: (e.split, *e.keywords, e.values.get("cataract"))
                for e in add.store.open("eyes").entries
            }

        return correct

    def test_a_sheet_that_a_spreadsheet_saved_changes_only_what_was_edited(self, correct):
        assert correct("ID;Keywords;Grade: cataract\n0;Glaucoma;mild\n1;;Severe\n2;;severe\n") == {
            "000": ("train", "glaucoma", "mild"),
            "001": ("train", "severe"),
            "002": ("test", "mild"),
        }
        assert correct("id,grade: cataract\n002,severe\n", True)["002"] == ("test", "severe")

    def test_an_old_sheet_does_not_undo_a_later_correction(self, correct):
        correct("id,keywords,dataset\n000,glaucoma,eyes@1\n")
        now = correct("id,keywords,dataset\n000,drusen,eyes@1\n001,myopia,eyes@1\n")
        assert (now["000"][1], now["001"][1]) == ("glaucoma", "myopia")

    def test_names_are_taken_out_as_in_any_import(self, correct, add):
        correct("id,report\n000,Patient name: Ada Byron. Mild cataract.\n")
        assert all("Byron" not in entry.report for entry in add.store.open("eyes").entries)

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ("id,keywords\n9,drusen\n", "row 2: eyes has no record 9"),
            ("id,grade: cataract\n000,sever\n", "row 2: sever is no band"),
            ("id,keywords\n000,a\n000,b\n", "row 3: .* other labels"),
            ("id,keywords,dataset\n000,a,other@1\n", "not of eyes"),
            ("id,keywords\n002,drusen\n", "--change-test"),
            ("name,label\n000,a\n", "needs a column `id`"),
        ],
    )
    def test_a_bad_sheet_stores_nothing(self, correct, add, text, message):
        with pytest.raises(InputError, match=message):
            correct(text)
        assert add.store.versions("eyes") == [1]
