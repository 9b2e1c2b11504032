"""Triage: an all-clear needs evidence of health. The phantoms here have keywords and no reports."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from eyescribe import Predictor
from eyescribe.serving.options import Service
from eyescribe_data import phantoms
from eyescribe_data.images import decode
from gateway import gateway
from harness import BEST, Site

HEALTHY, UNKNOWN = "no abnormality", "choroidal mass"


@pytest.fixture(scope="module")
def records():
    """Healthy eyes, detachments, and masses. No training or validation record has a mass."""
    kinds = {HEALTHY: [], "retinal detachment": [], UNKNOWN: []}
    for record in phantoms.generate(700, "en"):
        if name := next((name for name in reversed(kinds) if name in record.keywords), None):
            kinds[name].append(replace(record, keywords=[name], blood_flow=None, patient_id=None))
    kinds[UNKNOWN] = [r for r in kinds[UNKNOWN] if "detachment" not in r.report][:12]
    splits = ["train"] * 3 + ["val", "test"]
    return [
        replace(record, report=None, split="test" if name == UNKNOWN else splits[n % 5])
        for name, own in kinds.items()
        for n, record in enumerate(own[:70])
    ]


@pytest.fixture(scope="module")
def site(tmp_path_factory, records):
    site = Site(tmp_path_factory.mktemp("triage"))
    site.store.add("eyes", records, language="en", synthetic=True)
    site.command = "train", *BEST, "--data=eyes", "--set=encoder.image_size=128", "--name=ward"
    site.model = site.json(*site.command)["model"]
    return site


@pytest.fixture(scope="module")
def predictor(site):
    return Predictor(site.model)


def held_out(records, name):
    return [r.images[0] for r in records if r.split == "test" and r.keywords == [name]]


def test_a_disease_that_training_lacked_is_referred_and_healthy_eyes_are_cleared(
    predictor, records
):
    healthy, unknown = ([*map(predictor.predict, held_out(records, n))] for n in (HEALTHY, UNKNOWN))
    assert sum(one.triage == "nothing found" for one in healthy) > len(healthy) / 3
    assert {one.triage for one in unknown} <= {"refer", "ungradable"}
    assert any("unlike any healthy" in " ".join(one.warnings) for one in unknown)
    for one in (*healthy, *unknown):
        stated = [finding.finding for finding in one.findings if finding.stated]
        assert stated == one.keywords
        assert stated == [HEALTHY] if one.triage == "nothing found" else HEALTHY not in stated


@pytest.mark.parametrize(
    "spoil",
    [
        lambda pixels: pixels // 6,
        lambda pixels: np.array(Image.fromarray(pixels).reduce(16).resize(pixels.shape[1::-1])),
        lambda pixels: pixels * (np.arange(pixels.shape[1]) < pixels.shape[1] / 2)[:, None],
    ],
    ids=["dark", "blurred", "covered"],
)
def test_a_spoiled_image_is_ungradable(predictor, records, spoil):
    for image in held_out(records, HEALTHY)[:3]:
        pixels = spoil(np.array(decode(image).convert("RGB"))).astype(np.uint8)
        answer, forced = (predictor.predict(pixels, anyway=own) for own in (False, True))
        assert (answer.triage, answer.abstained, answer.keywords) == ("ungradable", True, [])
        assert "Take it again" in " ".join(answer.warnings)
        assert (forced.triage, HEALTHY in forced.keywords) == ("ungradable", False)


def test_another_kind_of_image_gets_another_message(predictor):
    noise = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    answer = predictor.predict(noise)
    assert (answer.triage, "right kind of scan" in " ".join(answer.warnings)) == (
        "ungradable",
        True,
    )


def test_tables_and_scores_have_the_triage_that_a_person_gets(site, records, tmp_path):
    site.json("predict", site.model, "--data=eyes", "--out", tmp_path / "out.csv")
    rows = [*csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())]
    rows = [row for row in rows if row["split"] == "test"]
    cleared = [row["expert_keywords"] for row in rows if row["triage"] == "nothing found"]
    scores = site.json("evaluate", site.model, "--data=eyes")["triage"]
    assert scores["healthy"] == len(held_out(records, HEALTHY))
    assert scores["specificity"] == pytest.approx(cleared.count(HEALTHY) / scores["healthy"])
    assert (scores["sensitivity"], {*cleared}, scores["auroc"] > 0.9) == (1, {HEALTHY}, True)


def test_the_page_shows_where_no_finding_explains_the_image(site, predictor, records, page):
    unknown = held_out(records, UNKNOWN)
    image = next(i for i in unknown if "unlike any" in " ".join(predictor.predict(i).warnings))
    with gateway(site.settings, Service(models=[site.model])) as url:
        page.goto(url)
        page.set_input_files("input[type=file]", {"name": "a", "mimeType": "", "buffer": image})
        page.get_by_text("Refer", exact=True).wait_for()
        alphas = (
            "[...document.querySelector('canvas').getContext('2d').getImageData(0,0,32,32).data]"
        )
        assert max(page.evaluate(alphas)[3::4]) > 150


def test_the_gate_refuses_a_model_that_clears_more_diseased_eyes(site):
    careless = site.json(*site.command, "--set=train.seed=1", "--set=train.epochs=1")
    # It is made to clear whatever it sees.
    file = Path(careless["model"], "bundle.json")
    metadata = json.loads(file.read_text())
    metadata["triage"] |= {"most_novelty": 9, "least_health": -1}
    phrases = metadata["keywords"]["phrases"]
    phrases[phrases.index("retinal detachment")] = "normal retina"
    file.write_text(json.dumps(metadata))
    assert "clears more diseased records" in site.run("promote", "ward", COLUMNS="999").stderr


def test_a_model_that_saw_few_healthy_eyes_clears_none(composed, eyes):
    predictor = Predictor(composed["model"])
    drafts = [predictor.predict(record.images, anyway=True) for record in eyes.records()]
    assert "nothing found" not in {draft.triage for draft in drafts}
    assert not any("未见明显异常" in draft.report for draft in drafts)
    assert any("不能作为排除病变的依据" in draft.report for draft in drafts)


def test_a_model_with_no_triage_rules_clears_none(site, records, tmp_path):
    """A bundle of an earlier release, or of an interrupted run, is such a model."""
    file = Path(shutil.copytree(site.model, tmp_path / "earlier"), "bundle.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"triage": None}))
    answer = Predictor(file.parent).predict(held_out(records, HEALTHY)[0])
    assert (answer.triage, answer.keywords) == ("refer", [])
