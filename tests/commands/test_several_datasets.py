"""One model from several datasets, calibration for another site, and the audit of labels."""

import csv
import io
import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from eyescribe import Predictor
from eyescribe_data import phantoms
from eyescribe_data.images import decode
from harness import BEST, Site

HEALTHY, DETACHED, MASS = "no abnormality", "retinal detachment", "choroidal mass"
SPLITS = ["train"] * 3 + ["val", "test"]
PACKAGE = re.compile("booktabs|graphicx|ctex")
QUICK = "--set=train.epochs=4", "--set=train.min_records=1"


def tinted(image):
    """As another camera shows it."""
    pixels = np.array(decode(image).convert("RGB")) * [1, 0.8, 0.55] + [25, 10, 0]
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "png")
    return file.getvalue()


@pytest.fixture(scope="module")
def kinds():
    kinds = {HEALTHY: [], DETACHED: [], MASS: []}
    for record in phantoms.generate(900, "en"):
        if len(names := kinds.keys() & record.keywords) == 1:
            kinds[names.pop()].append(replace(record, blood_flow=None, patient_id=None, boxes=[]))
    return kinds


def labelled(records, keyword, camera=bytes):
    return [
        replace(
            r, report=None, keywords=[keyword], images=[camera(r.images[0])], split=SPLITS[n % 5]
        )
        for n, r in enumerate(records)
    ]


@pytest.fixture(scope="module")
def site(tmp_path_factory, kinds):
    """`ward` reports detachments. `survey` labels masses, with another camera."""
    site = Site(tmp_path_factory.mktemp("several"))
    site.ward = [
        replace(record, keywords=[], split=SPLITS[n % 5])
        for n, record in enumerate(kinds[HEALTHY][:40] + kinds[DETACHED][:35])
    ]
    site.survey = labelled(kinds[HEALTHY][40:80], "normal", tinted)
    site.survey += labelled(kinds[MASS][:30], MASS, tinted)
    for name in ("ward", "survey"):
        site.store.add(name, getattr(site, name), language="en", synthetic=True)
    site.both = site.json("train", *BEST, "--data=survey", "--data=ward", "--name=both")
    return site


def test_one_model_drafts_the_findings_of_both_datasets_on_either_camera(site, kinds):
    predictor = Predictor(site.both["model"])

    def stated(name, records, camera):
        drafts = [predictor.predict(camera(record.images[0])) for record in records]
        assert sum(draft.abstained for draft in drafts) <= 1
        return np.mean([name in draft.keywords for draft in drafts])

    assert stated(DETACHED, kinds[DETACHED][35:45], bytes) >= 0.7
    assert stated(MASS, kinds[MASS][30:40], tinted) >= 0.7
    for camera in (bytes, tinted):
        assert max(stated(name, kinds[HEALTHY][80:90], camera) for name in (DETACHED, MASS)) <= 0.2


def test_each_dataset_is_scored_on_its_own_and_every_record_is_used(site):
    assert [*site.both["datasets"]] == ["ward@1", "survey@1"]
    assert not any("were not used" in warning for warning in site.both["warnings"])
    scores = site.json("evaluate", "both@candidate", "--data=survey")
    assert [one["finding"] for one in scores["findings"]] == [MASS]
    assert (scores["records"], scores["triage"]["healthy"]) == (14, 8)


def test_either_dataset_knows_the_model_that_learned_from_it(site):
    for name in ("ward", "survey"):
        record = getattr(site, name)[0].id
        plan = site.json("dataset", "withdraw", name, "--patient", record, "--dry-run")
        assert "both" in {model["name"] for model in plan["models"]}
    card = site.json("export", "both@candidate", "--out", site.folder / "both.zip")["card"]
    assert "ward@1" in card and "survey@1" in card


def test_crossval_scores_each_dataset_leaves_the_test_alone_and_draws_a_curve(site, program):
    command = "crossval", *BEST, *QUICK, "--data=ward", "--data=survey", "--folds=2", "--no-meteor"
    refused = site.run(*command, "--truth=keywords", "--label=nothing=glaucoma")
    assert refused.returncode == 2 and "epoch" not in refused.stderr
    result = site.json(*command, "--learning-curve", "--no-gallery")
    assert (result["records"], result["others"]["survey@1 (synthetic)"]["records"]) == (60, 56)
    assert any("15 records of the test split" in warning for warning in result["warnings"])
    few, more, most = result["learning_curve"]
    assert few["records"] < more["records"] < most["records"] < 58
    assert most["score"] == result["spread"]["finding_f1"]["pooled"]

    # The report's LaTeX compiles, with only the packages that each table's first line names.
    tables = [file.read_text() for file in Path(result["path"], "tables").glob("*.tex")]
    named = {name for table in tables for name in PACKAGE.findall(table.splitlines()[0])}
    preamble = "".join(rf"\usepackage{{{name}}}" for name in sorted(named))
    body = "\\clearpage\n".join(tables)
    (site.folder / "paper.tex").write_text(
        rf"\documentclass{{article}}{preamble}\begin{{document}}"
        + f"\n{body}\n"
        + r"\end{document}"
    )
    latex = program("pdflatex"), "-interaction=nonstopmode", "paper.tex"
    done = subprocess.run(latex, cwd=site.folder, capture_output=True, text=True, errors="replace")
    assert (len(tables) > 3, done.returncode) == (True, 0), done.stdout


def test_reports_and_keywords_in_one_dataset_are_all_scored(site):
    site.store.add("mixed", site.ward + site.survey, language="en", synthetic=True)
    scores = site.json("evaluate", "both@candidate", "--data=mixed", "--no-meteor")
    [rest] = scores["others"].values()
    assert (scores["records"], rest["records"]) == (15, 14)


def test_calibrating_reaches_the_sensitivity_without_training_and_makes_a_candidate(site, kinds):
    def dimmed(image):
        Image.eval(decode(image), lambda value: value * 0.75).save(file := io.BytesIO(), "png")
        return file.getvalue()

    records = labelled(kinds[HEALTHY][80:105], "normal", dimmed)
    records += labelled(kinds[DETACHED][35:55], "RD", dimmed)
    site.store.add("visitors", records, language="en", synthetic=True)
    result = site.json("calibrate", "both@1", "--data=visitors", "--sensitivity=1")
    assert (result["name"], result["version"], result["records"]) == ("both", "2", 36)
    assert site.mlflow.get_registered_model("both").aliases["candidate"] in (2, "2")
    predictor = Predictor(result["model"])
    for record in (r for r in records if r.keywords == ["RD"] and r.split != "test"):
        assert DETACHED in predictor.predict(record.images, anyway=True).keywords
    encoders = {
        Path(one["model"], "encoder.safetensors").read_bytes() for one in (result, site.both)
    }
    assert len(encoders) == 1
    scores = site.json("evaluate", result["model"], "--data=visitors", "--split=all")
    assert (scores["records"], scores["left_out"]) == (len(records) - 36, 36)


def test_the_audit_finds_planted_labels_and_its_sheet_comes_back(site, kinds):
    records = labelled(kinds[HEALTHY][:40], "normal") + labelled(kinds[DETACHED][:35], DETACHED)
    wrong = {records[n].id: records[n].keywords[0] for n in (0, 4, 41)}
    swapped = {"normal": DETACHED, DETACHED: "normal"}
    records = [replace(r, keywords=[swapped[wrong[r.id]]]) if r.id in wrong else r for r in records]
    blank = [replace(r, keywords=[]) for r in labelled(kinds[MASS][:5], MASS)]
    site.store.add("noisy", records + blank, language="en", synthetic=True)
    model = site.json("train", *BEST, *QUICK, "--data=noisy")["model"]
    sheet = site.folder / "audit.csv"
    audit = site.json("dataset", "audit", "noisy", "--model", model, "--out", sheet, "--folds=2")
    assert wrong.keys() <= {*audit["doubtful"][:8]}
    assert {*audit["to_label"]} == {record.id for record in blank}

    rows = [*csv.DictReader(sheet.read_text("utf-8-sig").splitlines())]
    with sheet.open("w", newline="") as file:
        writer = csv.DictWriter(file, [*rows[0]])
        writer.writeheader()
        writer.writerows(row | {"keywords": wrong.get(row["id"], row["keywords"])} for row in rows)
    result = site.json("dataset", "relabel", "noisy", sheet)
    assert (result["version"], result["test_changes"]) == (2, [records[4].id])
    assert {*result["changed"]} == {records[0].id, records[41].id}
    assert json.dumps(result["warnings"]).count("--change-test") == 1
