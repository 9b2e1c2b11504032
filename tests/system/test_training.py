import csv
import json
import shutil
import signal
import time
from dataclasses import replace
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest
import safetensors.torch

from eyescribe import Predictor
from eyescribe.inference.bundle import read_metadata


def test_a_run_is_recorded_in_full(site, eyes, trained):
    run = site.mlflow.get_run(trained["run_id"])
    assert (run.info.status, trained["resumed_from_epoch"]) == ("FINISHED", None)
    assert run.data.params["model.memory_size"] == "16"
    assert run.data.tags["eyescribe.dataset_fingerprint"] == eyes.manifest.fingerprint
    assert run.data.tags["eyescribe.synthetic"] == "true"
    assert run.data.tags["eyescribe.code_version"]
    loss, bleu = (site.curve(run.info.run_id, name) for name in ("train_loss", "val_bleu4"))
    assert len(loss) == 12
    assert loss[-1] < loss[0] / 2
    assert trained["best_epoch"] == 1 + bleu.index(max(bleu))
    assert not list((site.home / "storage/runs").glob("*/best-*"))


@pytest.fixture
def on_two_workers(battered):
    return battered["trials"][0]


@pytest.fixture
def on_three_workers(site, eyes):
    return site.json("train", site.recipe("tiny"), "--data", "eyes", "--set", "scaling.workers=3")


@pytest.mark.parametrize("run", ["on_two_workers", "on_three_workers"])
def test_more_workers_train_alike_and_validate_each_record_once(site, eyes, trained, run, request):
    run_id = request.getfixturevalue(run)["run_id"]
    samples = site.samples(run_id)
    assert [row[0] for row in samples] == [entry.id for entry in eyes.reported("val")]
    assert len(samples) == 13
    assert len({generated for _, _, generated in samples}) > 1
    assert samples == site.samples(trained["run_id"])
    for metric in ("val_bleu4", "val_cider"):
        assert site.curve(run_id, metric) == site.curve(trained["run_id"], metric)
    loss = site.curve(trained["run_id"], "train_loss")
    assert site.curve(run_id, "train_loss") == pytest.approx(loss, rel=1e-3)


def test_a_controller_that_outlives_its_run_reserves_nothing(fresh_site):
    # Ray ends an orphan in two ways, which race. This delays the one that is immediate.
    delay = "NodeManagerService.grpc_server.KillLocalActor=500000:500000"
    fresh_site.environment["RAY_testing_asio_delay_us"] = delay
    fresh_site.add("eyes")
    command = "train", fresh_site.recipe("tiny"), "--data", "eyes", "--set", "train.epochs=500"
    with fresh_site.up() as site, site.background(*command) as process:
        site.until(lambda: any("train_loss" in run.data.metrics for run in site.runs("eyes")))
        process.send_signal(signal.SIGSTOP)
        try:
            time.sleep(5)  # the worker ends its epoch and waits on the relay, so it fails with it
            [relay] = site.titled("ray::Relay")
            relay.kill()
            site.until(lambda: not site.titled("ray::TrainController"), 60)
        finally:
            process.send_signal(signal.SIGCONT)
        assert process.wait(60) == 1
        site.until(site.holds_nothing, 60)


def test_a_continued_and_fine_tuned_bundle_predicts_without_its_dataset(site, trained, tmp_path):
    dataset = site.add("fleeting", lambda r: replace(r, report=r.report + "A"))  # it shifts the ids
    settings = [
        "encoder.frozen=false",
        "train.epochs=3",
        "scaling.workers=2",
        "tracking.samples=false",
    ]
    flags = "--data", "fleeting", "--init", "tiny@champion", *(f"--set={s}" for s in settings)
    result = site.json("train", site.recipe("tiny"), *flags)
    metadata = read_metadata(Path(result["model"]))
    assert result["inherited_share"] == pytest.approx(1 - 1 / len(metadata.vocabulary))
    assert [data.name for data in metadata.earlier_datasets] == ["eyes"]
    continued, fresh = (site.curve(run["run_id"], "train_loss")[0] for run in (result, trained))
    assert continued < fresh / 2
    assert [file.path for file in site.mlflow.list_artifacts(result["run_id"])] == ["model"]
    assert not (site.home / "storage/features/fleeting").exists()
    tuned, frozen = (
        safetensors.torch.load_file(Path(run["model"], "encoder.safetensors"))
        for run in (result, trained)
    )
    changed = {name for name in tuned if not tuned[name].equal(frozen[name])}
    assert changed
    assert not any("running_" in name for name in changed)

    record = next(dataset.records())
    before = Predictor(result["model"]).predict(record.images).report
    files = [tmp_path / f"{n}.jpg" for n in range(len(record.images))]
    for file, image in zip(files, record.images, strict=True):
        file.write_bytes(image)
    shutil.copytree(result["model"], tmp_path / "moved")
    shutil.rmtree(dataset.home.path)
    after = site.run(
        "predict", tmp_path / "moved", *files, "--json",
        EYESCRIBE_HOME=str(tmp_path / "empty"), HF_HOME=str(tmp_path), HF_HUB_OFFLINE="1",
    )  # fmt: skip
    assert json.loads(after.stdout)["report"] == before != ""


def test_evaluation_repeats_validation_and_adds_the_controls(site, trained):
    result = site.json("evaluate", trained["run_id"], "--data", "eyes", "--split", "val")
    rows = result["rows"]
    assert list(rows) == ["model", "constant", "retrieval", "shuffled_images"]
    assert {key: rows["model"][key] for key in trained["val"]} == pytest.approx(trained["val"])
    assert (rows["model"]["meteor"] is None) == (shutil.which("java") is None)
    assert rows["constant"]["bleu4"] == pytest.approx(trained["constant_val_bleu4"])
    assert rows["constant"]["distinct"] == 1 < rows["retrieval"]["distinct"]
    assert result["synthetic"]


def test_every_way_of_predicting_gives_the_validation_text(site, eyes, trained, tmp_path):
    expected = {record_id: text for record_id, _, text in site.samples(trained["run_id"])}
    site.json("predict", "tiny@champion", "--data", "eyes", "--out", tmp_path / "all.csv")
    with (tmp_path / "all.csv").open(encoding="utf-8-sig") as file:
        written = {row["id"]: row["report"] for row in csv.DictReader(file)}
    assert len(written) == 45
    assert written.items() >= expected.items()

    images = {record.id: record.images for record in eyes.records()}
    model = mlflow.pyfunc.load_model(trained["model"])
    table = pd.DataFrame({"image": [images[record_id] for record_id in expected]})
    assert model.predict(table) == list(expected.values())
