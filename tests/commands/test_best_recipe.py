"""`best-cpu`: a draft is made of statements, each decided or left to the clinician."""

import csv
import json
import pickle
import signal
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import yaml

from eyescribe import InputError, Predictor
from eyescribe.inference.predictor import Model
from eyescribe_data.findings.notes import UNCHECKED
from eyescribe_data.statements.clauses import clauses_of
from harness import BEST

BAND, DETACHMENT = "探及V形粗带状强回声", "视网膜脱离"


@pytest.fixture(scope="module")
def predictor(composed):
    return Predictor(composed["model"])


@pytest.fixture(scope="module")
def records(eyes):
    return {record.id: record for record in eyes.records()}


@pytest.fixture(scope="module")
def detached(records):
    return next(r for r in records.values() if r.split == "train" and DETACHMENT in r.keywords)


def ask(predictor, record, **options):
    asked = {"eye": record.eye, "flow": record.blood_flow, "anyway": True} | options
    return predictor.predict(record.images, **asked)


def stated(prediction):
    return {one.topic: one.text for one in prediction.statements if one.stated}


def test_the_bundle_repeats_validation_record_by_record(desk, records, composed, predictor):
    validated = {record_id: text for record_id, _, text in desk.samples(composed["run_id"])}
    assert len(set(validated.values())) > 3
    # Triage, which validation comes before, changes only the drafts with no finding.
    drafts = {name: ask(predictor, records[name]) for name in validated}
    drafts = {name: draft.report for name, draft in drafts.items() if draft.keywords}
    assert len(drafts) > 9 and drafts.items() <= validated.items()
    assert composed["val"]["finding_f1"] > composed["constant_val_finding_f1"]


def test_every_clause_of_a_draft_is_a_judged_statement_and_the_text_says_its_scope(
    predictor, records
):
    for record in records.values():
        draft = ask(predictor, record)
        own = [one for one in draft.statements if one.stated]
        assert [clause.written for clause in clauses_of(draft.report, "zh")] == [
            one.text for one in own
        ]
        assert len(stated(draft)) == len(own)
        assert all(one.basis == "image" and 0 <= one.probability <= 1 for one in own)
        assert stated(draft).keys() <= {*draft.assessed}
        assert draft.blanks == [f"[待填：{s.topic}]" for s in draft.statements if s.offered]
        assert draft.report.endswith("。其他内容均未评估。")
        assert UNCHECKED["en"] not in draft.warnings


def test_a_finding_that_is_taken_out_takes_its_description_and_nothing_else(predictor, detached):
    own = ask(predictor, detached)
    assert all(text in own.report for text in (BAND, "血流信号(+)", DETACHMENT))
    rest = [name for name in own.keywords if name != DETACHMENT] + ["无阳性所见"]
    for without in (
        ask(predictor, detached, statements={DETACHMENT: None}),
        ask(predictor, detached, keywords=rest),
    ):
        gone = {*stated(own).values()} - {*stated(without).values()}
        assert gone == {BAND, "尖端连于视盘", "血流信号(+)", DETACHMENT}
        assert stated(without).items() < stated(own).items()
        assert "血流信号" not in without.report.splitlines()[0]
        assert (DETACHMENT in without.keywords, without.report.count("提示：") <= 1) == (
            False,
            True,
        )


def test_a_finding_that_is_added_brings_its_description(predictor, records):
    healthy = next(r for r in records.values() if "未见明显异常" in r.report)
    told = ask(predictor, healthy, statements={DETACHMENT: DETACHMENT})
    assert all(text in told.report for text in (BAND, "血流信号(+)", DETACHMENT))
    assert ("未见明显异常" in told.report, DETACHMENT in told.keywords) == (False, True)
    both = ask(predictor, healthy, keywords=["血流信号 (+)", "血流信号 (-)"]).report
    assert both.splitlines()[0].count("血流信号") == 1
    with pytest.raises(InputError, match="Did you mean 视网膜脱离"):
        ask(predictor, healthy, statements={"视网膜脱落": None})


def test_without_blood_flow_a_draft_says_nothing_of_it(predictor, records):
    slow = [r for r in records.values() if "流速" in ask(predictor, r).report]
    assert slow
    for record in slow:
        draft = ask(predictor, record, flow=None)
        assert "动脉" not in draft.report
        assert "the draft says nothing of it" in " ".join(draft.warnings)


def test_the_command_the_service_and_python_take_the_same_choice(
    desk, service, composed, detached, tmp_path
):
    (scan := tmp_path / "scan.jpg").write_bytes(detached.images[0])
    expected = asdict(Predictor(composed["model"]).predict(scan, statements={DETACHMENT: None}))
    assert desk.json("predict", composed["model"], scan, f"--statement={DETACHMENT}=") == expected
    chosen = json.dumps({DETACHMENT: None})
    reply = service.post(detached.images[:1], "composed", statements=chosen, evidence=True).json()
    assert reply.items() >= expected.items()
    maps = {(one["topic"], one["finding"]): one["map"] for one in reply["evidence"]}
    for one in (one for one in reply["statements"] if one["stated"]):
        assert np.shape(maps[one["topic"], one["text"]]) == (1, 32, 32)
    assert service.post(detached.images[:1], "composed", statements="[1]").status_code == 422


def test_every_row_of_an_evaluation_has_statement_scores(desk, composed, trained):
    flags = "--data", "eyes", "--split=val", "--no-meteor"
    rows, papers = (desk.json("evaluate", m["model"], *flags)["rows"] for m in (composed, trained))
    for key in ("finding_f1", "bleu4"):
        assert rows["model"][key] == pytest.approx(composed["val"][key])
    # Every model is scored by one template, which lacks this one's clauses of single patients.
    assert rows["model"]["statement_f1"] == pytest.approx(composed["val"]["statement_f1"], abs=0.03)
    assert rows["model"]["statement_f1"] > rows["shuffled_images"]["statement_f1"] + 0.2
    for row in (*rows.values(), *papers.values()):
        precision, recall = row["statement_precision"], row["statement_recall"]
        harmonic = 2 * precision * recall / (precision + recall or 1)
        assert row["statement_f1"] == pytest.approx(harmonic)


def test_a_model_can_be_sent_to_a_clusters_workers(composed, detached):
    model = Model(Path(composed["model"]), "cpu")
    assert ask(pickle.loads(pickle.dumps(model)), detached) == ask(model, detached)


def test_an_interrupted_run_ends_with_the_same_model(desk, composed):
    command = "train", *BEST, "--data", "eyes"
    assert desk.interrupt(command, "best-cpu epoch 1/", signal.SIGINT) == 130
    resumed = desk.json(*command)
    assert resumed["resumed_from_epoch"] < resumed["best_epoch"]
    for name in ("keyword-predictor.safetensors", "bundle.json"):
        ours, theirs = (Path(run["model"], name).read_bytes() for run in (resumed, composed))
        assert ours == theirs


def test_it_continues_from_the_head_of_a_model_with_a_decoder(desk, decided):
    flags = "--data=eyes", "--set=train.epochs=1", "--set=model.width=32"
    assert 0 < desk.json("train", *BEST, *flags, "--init", decided["model"])["inherited_share"] < 1


def test_an_edited_template_is_followed(desk, eyes, detached, tmp_path):
    file = tmp_path / "template.yaml"
    written = desk.json("dataset", "template", "eyes", "--out", file)
    listed = {s["text"]: s["records"] for t in written["topics"] for s in t["statements"]}
    assert listed[DETACHMENT] == sum(DETACHMENT in e.report for e in eyes.reported("train"))
    assert 0.7 < written["coverage"] <= 1
    assert "may hold your edits" in desk.run("dataset", "template", "eyes", "--out", file).stderr

    content = yaml.safe_load(file.read_text())
    for statement in (s for topic in content["topics"] for s in topic["statements"]):
        statement["text"] = statement["text"].replace(BAND, "见漏斗状强回声带")
    content["topics"].insert(0, {"name": "眼压", "visible": False, "statements": ["眼压正常"]})
    file.write_text(yaml.safe_dump(content, allow_unicode=True), encoding="utf-8-sig")
    flags = "--data=eyes", f"--set=findings.template={file}"
    model = desk.json("train", *BEST, *flags)["model"]
    file.write_text("topics:\n- name: a\n  statements: 3\n")
    refused = desk.run("train", *BEST, *flags)
    assert (refused.returncode, "line 3" in refused.stderr) == (2, True)

    draft = ask(Predictor(model), detached, eye="left")
    assert draft.report.startswith("左眼：[待填：眼压]")
    assert ("见漏斗状强回声带" in draft.report, BAND in draft.report) == (True, False)
    first = draft.statements[0]
    assert (first.text, first.basis, first.stated, first.offered) == (
        "眼压正常",
        "routine",
        False,
        True,
    )
    assert "眼压" not in draft.assessed


def graded(record):
    bands = ["none", "some", "dense"]
    level = 2 if "玻璃体积血" in record.keywords else int("玻璃体混浊" in record.keywords)
    grades = [{"name": "haze", "band": bands[level], "bands": bands}]
    return replace(record, report=None, grades=grades)


def test_with_a_template_keywords_and_grades_alone_give_drafts(desk, tmp_path):
    dataset = desk.add("labels", graded)
    (tmp_path / "mine.yaml").write_text(
        f"""
topics:
- name: retina
  statements:
  - {{text: 视网膜已脱离, when: {DETACHMENT}, urgent: true}}
- name: haze
  statements:
  - {{text: 玻璃体浓密混浊, when: dense haze}}
- name: plan
  advice: true
  starts: line
  statements:
  - {{text: 请当日转诊, when: 视网膜已脱离}}
"""
    )
    flags = "--data=labels", f"--set=findings.template={tmp_path / 'mine.yaml'}"
    predictor = Predictor(desk.json("train", *BEST, *flags)["model"])
    drafts = [ask(predictor, r) for r in dataset.records() if r.split == "train"]
    seen = [(DETACHMENT in one.keywords, one.grades["haze"] == "dense") for one in drafts]
    assert {(True, False), (False, True)} <= {*seen}
    for draft, (is_detached, is_dense) in zip(drafts, seen, strict=True):
        assert ("视网膜已脱离" in draft.report, "\n请当日转诊" in draft.report) == (
            is_detached,
        ) * 2
        assert ("玻璃体浓密混浊" in draft.report) == is_dense


def test_reports_that_no_lexicon_reads_are_still_decided(desk):
    def other(record):
        lungs = "双肺可见片状阴影" if "玻璃体积血" in record.keywords else "双肺未见片状阴影"
        return replace(record, report=f"{lungs}。心影正常。", keywords=[])

    dataset = desk.add("chests", other)
    result = desk.json("train", *BEST, "--data", "chests")
    predictor, training = Predictor(result["model"]), [*dataset.records()][:25]
    drafts = [ask(predictor, record, eye=None).report.splitlines()[0] for record in training]
    # Every report calls the heart normal, so nothing shows that the model could tell.
    assert drafts == [record.report.replace("心影正常", "[待填：心影]") for record in training]


def test_a_control_has_its_records_labels_and_a_grades_column_is_a_truth(desk, tmp_path):
    def scored(record):
        own = graded(record)
        level = own.grades[0]["bands"].index(own.grades[0]["band"])
        score = {"name": "score", "number": 2.5 * level, "text": None}
        return replace(own, report="心影正常。", keywords=[], columns=[score])

    desk.add("scored", scored)
    model = desk.json("train", *BEST, "--data=scored", "--name=scored")["model"]
    command = "evaluate", model, "--data=scored", "--split=val", "--no-meteor"
    result = desk.json(*command, "--out", tmp_path / "study")
    assert result["rows"]["retrieval"]["finding_f1_any_side"] > 0.2
    by_column = desk.json(*command, "--truth=score")
    assert {one["finding"] for one in by_column["findings"]} == {"some haze", "dense haze"}

    table = (tmp_path / "study/tables/differences.csv").read_text("utf-8-sig").splitlines()
    [row] = (row for row in csv.DictReader(table) if row["Model minus"] == "retrieval")
    gap = result["differences"]["retrieval"]["bleu4"]
    assert float(row["BLEU-4, low"]) == pytest.approx(gap["interval"][0], abs=0.001)

    assert (
        "scored@candidate" in desk.run("predict", "scored", "--data=scored", "--out=a.csv").stderr
    )
    desk.json("predict", model, "--data=scored", "--split=test", "--out", tmp_path / "test.csv")
    rows = csv.DictReader((tmp_path / "test.csv").read_text("utf-8-sig").splitlines(keepends=True))
    assert [row["split"] for row in rows] == ["test"] * 7
