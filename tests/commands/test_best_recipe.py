"""`best-cpu`, with a tiny encoder of the same family."""

import signal
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.torch

from eyescribe import Predictor
from eyescribe.inference.bundle import read_metadata

SMALL = ["encoder={name: test_vit, pretrained: false, frozen: true, image_size: 64}"]
SMALL += ["encoder.stages=[1,3]", "encoder.grid=2", "train.batch_size=6", "train.epochs=6"]
SMALL += ["text.min_count=1", "text.max_length=30", "text.cut=true", "optimizer.averaging=0.7"]
COMMAND = ["train", "best-cpu", *(f"--set={setting}" for setting in SMALL)]


@pytest.fixture(scope="module")
def dataset(desk):
    return desk.add("best")


@pytest.fixture(scope="module")
def best(desk, dataset):
    return desk.json(*COMMAND, "--data", "best")


def test_the_bundle_repeats_validation_record_by_record(desk, dataset, best):
    predictor, images = Predictor(best["model"]), {r.id: r.images for r in dataset.records()}
    validated = {record_id: text for record_id, _, text in desk.samples(best["run_id"])}
    assert len(set(validated.values())) > 1
    # Alone, a record is rounded otherwise, which can tip one of its hundreds of draws.
    same = [predictor.predict(images[n]).report == text for n, text in validated.items()]
    assert len(same) == 13
    assert sum(same) >= 11
    weights = safetensors.torch.load_file(Path(best["model"], "generator.safetensors"))
    assert weights["standardise.mean"].count_nonzero() == 2 * 64


def test_the_average_survives_an_interruption(desk, best):
    assert desk.interrupt([*COMMAND, "--data", "best"], " epoch 1/", signal.SIGINT) == 130
    resumed = desk.json(*COMMAND, "--data", "best")
    assert resumed["resumed_from_epoch"] < resumed["best_epoch"]
    files = [Path(run["model"], "generator.safetensors").read_bytes() for run in (resumed, best)]
    assert files[0] == files[1]


def test_without_reports_it_learns_the_keywords(desk):
    dataset = desk.add("unreported", lambda record: replace(record, report=None))
    result = desk.json(*COMMAND, "--data", "unreported")
    metadata = read_metadata(Path(result["model"]))
    assert metadata.recipe.model.name == "keyword-spotter"
    loss = desk.curve(result["run_id"], "train_loss")
    assert loss[-1] < loss[0]
    prediction = Predictor(result["model"]).predict(next(dataset.records()).images)
    assert prediction.report is None
    assert {*prediction.keywords} <= {*metadata.keywords.phrases}
