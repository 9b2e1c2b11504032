"""`findings-first-cpu`: findings are decided first, and a decoder words just those."""

import csv
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
from PIL import Image

from eyescribe import Predictor
from eyescribe.data.encoding import initial_encoder
from eyescribe.inference.bundle import read_metadata
from eyescribe.inference.labellers import new_labeller
from eyescribe_data.cohorts import Cohort
from eyescribe_data.findings.lexicon import load_lexicon
from harness import FINDINGS_FIRST

READ = load_lexicon(None).reader("zh")
TINY_VIT = [
    "encoder={name: test_vit, pretrained: false, image_size: 64, stages: [1, 3], trim: true}"
]
BRIEF = ["--set=train.epochs=1", "--set=predictor.epochs=1"]


@pytest.fixture(scope="module")
def predictor(decided):
    return Predictor(decided["model"])


@pytest.fixture(scope="module")
def records(eyes):
    return {record.id: record for record in eyes.records()}


def stated(prediction):
    return {finding.finding for finding in prediction.findings if finding.stated}


def test_the_bundle_repeats_validation_record_by_record(desk, records, decided, predictor):
    validated = {record_id: text for record_id, _, text, _ in desk.samples(decided["run_id"])}
    assert len(set(validated.values())) > 1
    # Alone, a record is rounded otherwise, which can tip one of its hundreds of draws.
    same = [
        predictor.predict(r.images, eye=r.eye, flow=r.blood_flow, anyway=True).report == text
        for r, text in zip(map(records.get, validated), validated.values(), strict=True)
    ]
    assert len(same) == 13
    assert sum(same) >= 11
    weights = safetensors.torch.load_file(Path(decided["model"], "generator.safetensors"))
    assert weights["standardise.mean"].count_nonzero() > 400


def test_findings_choose_the_epoch_and_overlap_only_breaks_ties(desk, decided):
    assert decided["objective"] == "finding_f1"
    assert decided["val"]["finding_f1"] > decided["constant_val_finding_f1"]
    assert desk.mlflow.get_run(decided["run_id"]).data.tags["eyescribe.chosen_by"] == "finding_f1"
    f1, bleu = (desk.curve(decided["run_id"], f"val_{key}") for key in ("finding_f1", "bleu4"))
    assert (len(set(f1)), decided["best_epoch"]) == (1, np.argmax(bleu) + 1)


def test_with_few_validation_records_the_log_loss_chooses_the_heads_epoch(desk, decided):
    [head] = (
        r for r in desk.runs("eyes") if r.data.tags.get("mlflow.parentRunId") == decided["run_id"]
    )
    losses = desk.curve(head.info.run_id, "val_log_loss")
    assert head.data.tags["eyescribe.chosen_by"] == "log_loss"
    assert (head.data.metrics["best_epoch"], len(set(losses))) == (np.argmin(losses) + 1, 5)


def test_a_papers_model_keeps_its_rule_unless_told(desk, trained):
    assert trained["objective"] == "bleu4"
    told = desk.json(
        "train", desk.recipe("told"), "--data", "eyes", "--set=findings.choose_by=findings"
    )
    f1 = desk.curve(told["run_id"], "val_finding_f1")
    assert (told["objective"], told["val"]["finding_f1"]) == ("finding_f1", max(f1))
    assert min(f1) < max(f1)


@pytest.mark.parametrize("eye", ["left", "right", None])
def test_a_draft_states_just_the_decided_findings_and_of_the_given_eye(predictor, records, eye):
    drafts = [predictor.predict(r.images, eye=eye, anyway=True) for r in [*records.values()][::3]]
    assert len({frozenset(stated(draft)) for draft in drafts}) > 2
    for draft in drafts:
        assert READ(draft.report) == dict.fromkeys(stated(draft), {eye} - {None})
        assert {side for side in "左右" if side in draft.report} == {
            "left": {"左"},
            "right": {"右"},
            None: set(),
        }[eye]
        assert not {"玻璃体混浊", "玻璃体轻度混浊"} <= stated(draft)
    assert any(draft.blanks for draft in drafts) == (eye is None)


def test_a_clinicians_findings_replace_the_models(predictor, records):
    images = next(iter(records.values())).images
    own, told = (predictor.predict(images, keywords=k) for k in ([], ["网脱", "球内异物", "别的"]))
    assert (READ(told.report).keys(), stated(told)) == ({"视网膜脱离", "球内异物"}, {"视网膜脱离"})
    assert [f.probability for f in told.findings] == [f.probability for f in own.findings]
    assert "does not know these keywords: 别的." in " ".join(told.warnings)


def test_a_record_without_a_report_teaches_only_the_labels_that_it_has(decided, eyes):
    labeller, entry = new_labeller(read_metadata(Path(decided["model"]))), eyes.entries[0]
    entry, number = entry._replace(keywords=["视网膜脱离"]), labeller.names.index("视网膜脱离")
    assert labeller.target(entry) == [number]
    unknown = [~n for n in range(len(labeller.names)) if n != number]
    unreported = Cohort(1, frozenset(["视网膜脱离"]), {})
    assert labeller.target(entry._replace(report=""), unreported) == [number, *unknown]


def test_a_papers_model_is_given_the_eye_or_says_that_it_guesses(trained, records):
    predictor, images = Predictor(trained["model"]), next(iter(records.values())).images
    assert "guesses" in " ".join(predictor.predict(images).warnings)
    for eye, word in (("left", "左眼"), ("OD", "右眼")):
        draft = predictor.predict(images, eye=eye)
        assert (draft.report[:2], "guesses" in " ".join(draft.warnings)) == (word, False)


def test_evaluation_repeats_validation_beside_a_template_and_a_blind_answer(desk, decided):
    result = desk.json("evaluate", decided["model"], "--data", "eyes", "--split=val", "--no-meteor")
    rows = result["rows"]
    for key in ("finding_f1", "finding_macro_f1", "bleu4"):
        assert rows["model"][key] == pytest.approx(decided["val"][key], abs=0.02)
    assert rows["template"]["finding_f1"] == rows["model"]["finding_f1"]
    assert rows["constant_findings"]["finding_f1"] == pytest.approx(
        decided["constant_val_finding_f1"]
    )
    assert result["keyword_rows"]["model"]["micro_f1"] == pytest.approx(rows["model"]["finding_f1"])


def test_tables_have_each_findings_probability(desk, decided, records, predictor, tmp_path):
    record = next(iter(records.values()))
    (tmp_path / "scan.jpg").write_bytes(record.images[0])
    desk.json("predict", decided["model"], tmp_path, "--eye=left", "--out", tmp_path / "out.csv")
    [row] = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    draft = predictor.predict(record.images[0], eye="left")
    assert (row["report"], set(row["findings"].split(", ")) - {""}) == (draft.report, stated(draft))
    for finding in draft.findings:
        assert float(row[f"probability: {finding.finding}"]) == pytest.approx(
            finding.probability, abs=1e-3
        )


@pytest.mark.usefixtures("font")
def test_evidence_is_shown_and_measured(desk, decided, records, tmp_path):
    flags = "explain", decided["model"], "--data", "eyes"
    one = desk.json(*flags, "--id", next(iter(records)), "--out", tmp_path / "maps.png")
    assert [e["finding"] for e in one["evidence"]] == [f["finding"] for f in one["findings"]]
    assert np.shape(one["evidence"][0]["map"]) == (2, 32, 32) and one["words"]

    by_boxes = desk.json(*flags, "--records=3")["evidence"]["random_patch"]
    for name in records:
        Image.new("L", (9, 9), 1).save(tmp_path / f"{name}_all.png")
    by_masks = desk.json(*flags, "--records=3", f"--mask=动度 (+)={tmp_path}/{{id}}_*.png")
    assert by_masks["evidence"]["random_patch"]["count"] == by_boxes["count"] + 3 > 3


def test_the_average_survives_an_interruption(desk, decided):
    command = "train", *FINDINGS_FIRST, "--data", "eyes"
    assert desk.interrupt(command, "findings-first-cpu epoch 1/", signal.SIGINT) == 130
    resumed = desk.json(*command)
    assert resumed["resumed_from_epoch"] < resumed["best_epoch"]
    for name in ("generator", "keyword-predictor"):
        files = [
            Path(run["model"], f"{name}.safetensors").read_bytes() for run in (resumed, decided)
        ]
        assert files[0] == files[1]


def graded(record):
    bands = ["none", "some", "dense"]
    level = 2 if "玻璃体积血" in record.keywords else int("玻璃体混浊" in record.keywords)
    return replace(record, grades=[{"name": "haze", "band": bands[level], "bands": bands}])


@pytest.mark.parametrize("reports", [True, False])
def test_grades_are_learned_in_order_with_reports_or_without(desk, reports):
    name = f"graded-{reports}"
    dataset = desk.add(name, lambda r: graded(r if reports else replace(r, report=None)))
    result = desk.json("train", *FINDINGS_FIRST, "--data", name, "--set=allow_unused=true")
    scores = desk.json("evaluate", result["model"], "--data", name, "--split=train", "--no-meteor")
    grade = scores["grades"]["haze"]
    assert (np.sum(grade["confusion"]), grade["bands"]) == (25, ["none", "some", "dense"])
    assert grade["kappa"] > 0.6

    dense = next(r for r in dataset.records() if r.grades[0]["band"] == "dense")
    prediction = Predictor(result["model"]).predict(dense.images)
    assert (prediction.grades, "dense haze" in stated(prediction)) == ({"haze": "dense"}, True)
    assert "dense haze" in prediction.report if reports else prediction.report is None
    assert desk.json("explain", result["model"], "--data", name, "--id", dense.id)["evidence"]


def test_with_no_finding_to_learn_it_says_so_and_still_guesses_nothing(desk, records):
    desk.add("other", lambda r: replace(r, report=f"{r.report[:3]}双肺清晰。", keywords=[]))
    result = desk.json("train", *FINDINGS_FIRST, "--data", "other", "--set=predictor.epochs=1")
    assert (result["objective"], "findings.lexicon" in " ".join(result["warnings"])) == (
        "bleu4",
        True,
    )
    prediction = Predictor(result["model"]).predict(next(iter(records.values())).images)
    assert (prediction.report, prediction.findings) == ("[眼别]：双肺清晰。", [])
    done = desk.run("train", *FINDINGS_FIRST, "--data", "other", "--set=findings.lexicon=fundus")
    assert (done.returncode, "finds too little" in done.stderr) == (2, True)


def test_the_head_tunes_the_last_block_and_the_decoder_leaves_it_alone(desk, eyes):
    flags = [f"--set={setting}" for setting in (*TINY_VIT, "encoder.tuned_blocks=1")]
    result = desk.json("train", *FINDINGS_FIRST, *flags, *BRIEF, "--data", "eyes")
    [head] = (
        r for r in desk.runs("eyes") if r.data.tags.get("mlflow.parentRunId") == result["run_id"]
    )
    folders = result["model"], desk.mlflow.download_artifacts(head.info.run_id, "model")
    last, tuned = (safetensors.torch.load_file(Path(f, "encoder.safetensors")) for f in folders)
    assert all(last[key].equal(tuned[key]) for key in last)
    first = initial_encoder(read_metadata(Path(result["model"])).recipe.encoder).state_dict()
    changed = {
        key.split(".")[2] for key in first if "blocks" in key and not first[key].equal(last[key])
    }
    assert changed == {"3"}
    again = desk.json(
        "train", *FINDINGS_FIRST, *flags, *BRIEF, "--data", "eyes", "--init", result["model"]
    )
    assert again["inherited_share"] == 1


def test_the_findings_command_shows_what_is_read(desk, tmp_path):
    lines = ["No RD OD.", "", "左眼网脱？"]
    (tmp_path / "reports.txt").write_text("\r\n".join(lines) + "\r\n", encoding="utf-8-sig")
    assert desk.json("findings", tmp_path / "reports.txt")["reports"] == [
        [{"finding": "retinal detachment", "status": "absent", "side": "right"}],
        [],
        [{"finding": "视网膜脱离", "status": "doubt", "side": "left"}],
    ]
