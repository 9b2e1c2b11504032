"""Declared grades from a table to labels, and the other labels of a record."""

import pytest
from PIL import Image

from eyescribe_data import DatasetStore, InputError
from eyescribe_data.documents import parse
from eyescribe_data.findings.labels import LabelScheme
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.importers.tables import spec_for
from eyescribe_data.record import Entry
from eyescribe_data.spec import Spec
from eyescribe_data.summaries.export import export
from eyescribe_data.summaries.statistics import describe
from harness import import_files

BANDS = {"normal": 0, "acceptable": 1, "mild": 3, "moderate": 5, "severe": 7}


@pytest.fixture
def store(tmp_path):
    return DatasetStore(tmp_path / "storage")


@pytest.fixture
def imported(store, tmp_path):
    def run(cells, scale, first=0, **options):
        lines = ["image,report,score"]
        for number, cell in enumerate(cells, first):
            Image.new("L", (8, 8), number).save(tmp_path / f"{number}.png")
            lines.append(f'{number}.png,Hazy view. Drusen.,"{cell}"')
        (tmp_path / "table.csv").write_text("\n".join(lines))
        spec = parse(Spec, {"grades": {"cataract": {"column": "Score", **scale}}}, "spec")
        return import_files(store, [tmp_path / "table.csv"], "eyes", spec=spec, **options).dataset

    return run


def bands(dataset):
    return [[grade["band"] for grade in entry.grades] for entry in dataset.entries]


def test_numbers_fall_into_bands_and_survive_an_export(imported, store, tmp_path):
    dataset = imported(["0.5", "3", "4,9", "10", ""], {"bands": BANDS})
    assert bands(dataset) == [["normal"], ["mild"], ["mild"], ["severe"], []]
    export(dataset, folder := tmp_path / "exported")
    again = import_files(store, [folder], "again", spec=spec_for([folder], None)).dataset
    assert sorted(bands(again)) == sorted(bands(dataset))
    found = describe(dataset)
    assert found.grades["cataract"] == dict.fromkeys(BANDS, 0) | {
        "normal": 1,
        "mild": 2,
        "severe": 1,
    }
    assert (found.unread_share, found.unread_clauses) == (0.5, {"Hazy view": 5})


def test_texts_follow_their_order_however_a_spreadsheet_saved_them(imported):
    assert bands(imported([" None", "2.0"], {"order": ["none", 1, 2]})) == [["none"], ["2"]]


@pytest.mark.parametrize("cell", ["-1", "dense", "inf"])
def test_a_value_on_no_band_is_refused(imported, cell):
    with pytest.raises(InputError, match=f"its cataract is {cell}, which is in none"):
        imported(["1", cell], {"bands": BANDS})


@pytest.mark.parametrize("scale", [{}, {"order": ["a"]}, {"bands": {"a": 1, "b": 1}}])
def test_a_scale_needs_an_order(imported, scale):
    with pytest.raises(InputError, match="band"):
        imported(["1"], scale)


def test_appended_records_must_share_the_scale(imported):
    imported(["1"], {"bands": BANDS})
    with pytest.raises(InputError, match="Declare the same bands"):
        imported(["1"], {"order": [0, 1]}, first=1, mode="append")


def entry(report, keywords=(), band=None, eye=None, name="cataract"):
    grades = [{"name": name, "band": band, "bands": list(BANDS)}] if band else []
    return Entry(0, "", "train", report, list(keywords), None, None, eye, grades)


def labels(*entries, language="en"):
    scheme = LabelScheme.of(entries, language, load_lexicon(None))
    return scheme, [scheme.labelled(one).keywords for one in entries]


def test_a_declared_grade_overrules_the_report_but_the_decoder_is_told_the_reports():
    records = [
        entry("Mild to moderate cataract. Drusen.", band=b) for b in ("mild", "acceptable", None)
    ]
    scheme, found = labels(*records)
    assert found == [["drusen", "mild cataract"], ["drusen"], ["drusen"]]
    assert scheme.told(scheme.labelled(records[0])) == ["drusen", "mild to moderate cataract"]
    assert labels(entry("白内障。", band="severe"), language="zh")[1] == [["重度白内障"]]
    assert labels(entry("Clear.", band="mild", name="haze"))[1] == [["mild haze"]]


def test_keywords_become_findings_unless_they_say_that_there_is_none():
    keywords = ["cotton-wool spots", "pvd", "giant retinal tear", "coats disease", "no abnormality"]
    scheme, [found] = labels(entry("Hazy.", keywords))
    assert found == [
        "coats disease", "cotton wool spot", "giant retinal tear", "posterior vitreous detachment"
    ]  # fmt: skip
    assert {"giant retinal tear", "coats disease"} & scheme.lexicon.urgent("en") == {
        "giant retinal tear"
    }


def test_a_record_of_one_eye_has_only_that_eyes_findings():
    assert labels(entry("RD OD. Drusen OU.", eye="left"))[1] == [["drusen"]]


def test_keywords_that_differ_only_in_severity_are_one_scale():
    known = ["severe non-proliferative dr", "mild nonproliferative dr", "mild myopia", "drusen"]
    [scale] = LabelScheme.of([], "en", None).scales(known)
    assert (scale.name, scale.levels) == ("nonproliferative dr", [None, known[1], known[0]])


@pytest.mark.parametrize(
    ("label", "is_normal"),
    [
        *((name, True) for name in ("normal fundus", "1 - No DR", "0.0.Normal", "未见明显异常")),
        *((name, False) for name in ("normal tension glaucoma", "no fundus image", "abnormal")),
        *((name, False) for name in ("2 - Mild DR without maculopathy", "不正常", "drusen")),
    ],
)
def test_only_a_label_for_health_is_normal(label, is_normal):
    assert LabelScheme.of([], "en", None).is_normal(label) == is_normal
