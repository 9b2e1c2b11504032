"""Scoring on records that are not the model's own: test-only, labels-only, and by subgroup."""

from dataclasses import replace

import pytest

import eyescribe
from eyescribe_data import InputError, phantoms

DETACHED, BLED = "视网膜脱离", "玻璃体积血"


def cell(name, value):
    number = None if isinstance(value, str) else float(value)
    return {"name": name, "number": number, "text": value if number is None else None}


@pytest.fixture(scope="module")
def theirs():
    records = list(phantoms.generate(30, "zh", seed=9))
    return [
        replace(
            record,
            patient_id=f"there-{record.patient_id}",
            split="test",
            columns=[cell("age", 40 + n), cell("ward", "ABC"[n // 10])]
            + [cell("surgeon_saw", int(DETACHED in record.keywords))] * (n > 4),
        )
        for n, record in enumerate(records)
    ]


@pytest.fixture
def evaluate(lab, theirs, tmp_path, monkeypatch):
    """A model that always says `says`, on the other site's records as `change` makes them."""
    monkeypatch.setenv("EYESCRIBE_HOME", str(tmp_path))
    monkeypatch.setenv("EYESCRIBE_STORAGE", str(lab.folder))

    def run(preset, says, change=lambda record: record, language="zh", **options):
        lab.store.add("there", map(change, theirs), language=language)
        bundle = lab.bundle(tmp_path / preset, preset, "text.max_length=1", says=says)
        return eyescribe.evaluate(bundle, "there", meteor=False, **options)

    return run


def labels_only(record):
    names = {DETACHED: "rd", BLED: "bleed"}
    return replace(record, report=None, keywords=[names[k] for k in record.keywords if k in names])


def test_a_test_only_dataset_has_the_controls_that_need_no_training(evaluate):
    result = evaluate("cmn-cpu", "玻璃体")
    assert list(result.rows) == ["model", "constant", "constant_findings", "shuffled_images"]
    assert (result.records, "no retrieval control" in " ".join(result.warnings)) == (30, True)


def test_all_records_are_scored_on_request_but_never_one_that_training_saw(evaluate, lab, tmp_path):
    assert evaluate("cmn-cpu", "。", lambda r: replace(r, split="train"), split="all").records == 30
    own = eyescribe.evaluate(tmp_path / "cmn-cpu", "eyes", split="all", meteor=False)
    assert (own.records, own.left_out) == (16, 16)


def test_no_label_in_common_is_an_error_that_lists_both_sides(evaluate):
    def other(record):
        return replace(record, report=None, keywords=["elsewhere"])

    with pytest.raises(InputError, match=f"no label in common.*elsewhere.*{DETACHED}.*--label"):
        evaluate("keyword-predictor-cpu", DETACHED, other, "en")


@pytest.mark.parametrize("preset", ["keyword-predictor-cpu", "cmn-cpu"])
def test_only_the_labels_that_are_matched_are_scored(evaluate, theirs, preset):
    result = evaluate(preset, DETACHED, labels_only, "en", label=f"RD={DETACHED}")
    [scores] = result.findings
    true = sum(DETACHED in record.keywords for record in theirs)
    assert (scores.finding, scores.true, scores.urgent) == ("rd", true, True)
    assert (scores.sensitivity, scores.specificity, scores.ppv) == (1, 0, true / 30)
    assert (scores.auroc is None) == (preset == "cmn-cpu")
    assert result.keyword_rows["model"]["precision"] == true / 30
    assert "so they are not scored: bleed" in " ".join(result.warnings)


def test_a_column_is_the_truth_only_where_it_is_filled(evaluate, theirs):
    result = evaluate(
        "cmn-cpu", DETACHED, truth="Surgeon saw", label={"surgeon_saw": ["网脱", BLED]}
    )
    [scores] = result.findings
    assert (result.records, result.truth, result.rows) == (25, "Surgeon saw", {})
    assert scores.true == sum(DETACHED in record.keywords for record in theirs[5:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "wart"}, "no column wart. Did you mean ward"),
        ({"by": "ward=3"}, "holds words"),
        ({"by": "age=old"}, "numbers to cut at"),
        ({"truth": "age"}, "numbers other than 1 and 0"),
        ({"label": "typo=网脱"}, "have no label typo"),
        ({"label": f"{DETACHED}=typo"}, "none of the model's findings"),
    ],
)
def test_a_mistake_is_named(evaluate, options, message):
    with pytest.raises(InputError, match=message):
        evaluate("cmn-cpu", "。", **options)


@pytest.mark.parametrize(
    ("by", "groups"),
    [
        ("Ward", {"A": 10, "B": 10, "C": 10}),
        ("age", {"under 50": 10, "50 to under 60": 10, "60 or more": 10}),
        ("age=45", {"under 45": 5, "45 or more": 25}),
    ],
)
def test_subgroups_divide_the_records_and_each_is_tested_against_the_rest(evaluate, by, groups):
    result = evaluate("cmn-cpu", DETACHED, by=by)
    assert {name: group.records for name, group in result.groups.items()} == groups
    tests = [test for test in result.group_tests if test.score == "finding_f1"]
    for test in tests:
        assert test.value == pytest.approx(result.groups[test.group].rows["model"]["finding_f1"])
    least = min(tests, key=lambda test: test.difference.p)
    assert least.p_holm == min(1, least.difference.p * (3 if tests[2:] else 1))
    if not tests[2:]:
        assert tests[0].difference.value == pytest.approx(tests[0].value - tests[1].value)
    assert result.as_json()["groups"][tests[0].group].keys() == result.as_json().keys()


def test_records_without_a_value_are_scored_but_not_tested(evaluate):
    result = evaluate("cmn-cpu", DETACHED, by="surgeon_saw")
    assert (list(result.groups), result.groups["not given"].records) == (["0", "1", "not given"], 5)
    assert {test.group for test in result.group_tests if test.difference} == {"0", "1"}


def test_another_sites_ids_never_match_ours_but_its_pictures_do(evaluate, lab, theirs):
    trained = lab.records[0]

    def like_ours(record):
        own = replace(record, patient_id=record.patient_id.removeprefix("there-"), source="north")
        return replace(own, images=trained.images) if record is theirs[-1] else own

    ours = {record.patient_id for record in lab.records[:16]}
    same = sum(record.patient_id.removeprefix("there-") in ours for record in theirs)
    own_ids = evaluate("cmn-cpu", "玻璃体", lambda r: replace(like_ours(r), source=None))
    assert (own_ids.left_out, same > 5) == (same + 1, True)
    shown = sum(record.patient_id == theirs[-1].patient_id for record in theirs)
    assert evaluate("r2gen-cpu", "玻璃体", like_ours).left_out == shown
