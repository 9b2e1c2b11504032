"""`train`, `evaluate` and `predict` with no cluster."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import mlflow.pyfunc
import pandas as pd
import pytest
import safetensors.torch

from eyescribe import Predictor
from eyescribe.cluster.placement import Placement
from eyescribe.inference.bundle import read_metadata
from eyescribe.training import loop
from eyescribe_data import InputError


def test_a_run_is_recorded_in_full(desk, eyes, trained):
    run = desk.mlflow.get_run(trained["run_id"])
    assert (run.info.status, trained["resumed_from_epoch"]) == ("FINISHED", None)
    assert run.data.params["model.memory_size"] == "16"
    assert run.data.tags["eyescribe.dataset_fingerprint"] == eyes.manifest.fingerprint
    assert run.data.tags["eyescribe.synthetic"] == "true"
    assert run.data.tags["eyescribe.code_version"]
    loss, bleu = (desk.curve(run.info.run_id, name) for name in ("train_loss", "val_bleu4"))
    assert len(loss) == 12
    assert loss[-1] < loss[0] / 2
    assert trained["best_epoch"] == 1 + bleu.index(max(bleu))
    assert not (desk.home / "storage/runs" / run.data.tags["eyescribe.lease"]).exists()


def test_a_continued_and_fine_tuned_bundle_predicts_without_its_dataset(desk, trained, tmp_path):
    dataset = desk.add("fleeting", lambda r: replace(r, report=r.report + "A"))  # it shifts the ids
    settings = [
        "encoder.frozen=false",
        "train.epochs=3",
        "tracking.samples=false",
    ]
    flags = "--data", "fleeting", "--init", "tiny@champion", *(f"--set={s}" for s in settings)
    cached = set(desk.home.glob("storage/features/*/*"))
    result = desk.json("train", desk.recipe("tiny"), *flags)
    metadata = read_metadata(Path(result["model"]))
    assert result["inherited_share"] == pytest.approx(1 - 1 / len(metadata.vocabulary))
    assert [data.name for data in metadata.earlier_datasets] == ["eyes"]
    continued, fresh = (desk.curve(run["run_id"], "train_loss")[0] for run in (result, trained))
    assert continued < fresh / 2
    assert [file.path for file in desk.mlflow.list_artifacts(result["run_id"])] == ["model"]
    assert set(desk.home.glob("storage/features/*/*")) == cached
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
    after = desk.run(
        "predict", tmp_path / "moved", *files, "--json", program="eyescribe",
        EYESCRIBE_HOME=str(tmp_path / "empty"), HF_HOME=str(tmp_path), HF_HUB_OFFLINE="1",
    )  # fmt: skip
    assert json.loads(after.stdout)["report"] == before != ""


def test_evaluation_repeats_validation_and_adds_the_controls(desk, trained):
    result = desk.json("evaluate", trained["run_id"], "--data", "eyes", "--split", "val")
    rows = result["rows"]
    assert list(rows) == ["model", "constant", "constant_findings", "retrieval", "shuffled_images"]
    assert {key: rows["model"][key] for key in trained["val"]} == pytest.approx(trained["val"])
    assert (rows["model"]["meteor"] is None) == (shutil.which("java") is None)
    assert rows["constant"]["bleu4"] == pytest.approx(trained["constant_val_bleu4"])
    assert rows["constant"]["distinct"] == 1 < rows["retrieval"]["distinct"]
    assert result["synthetic"]


def test_every_way_of_predicting_gives_the_validation_text(desk, eyes, trained, tmp_path):
    expected = {record_id: text for record_id, _, text in desk.samples(trained["run_id"])}
    desk.json("predict", "tiny@champion", "--data", "eyes", "--out", tmp_path / "all.csv")
    with (tmp_path / "all.csv").open(encoding="utf-8-sig") as file:
        written = {row["id"]: row["report"] for row in csv.DictReader(file)}
    assert len(written) == 45
    assert written.items() >= expected.items()

    images = {record.id: record.images for record in eyes.records()}
    model = mlflow.pyfunc.load_model(trained["model"])
    table = pd.DataFrame({"image": [images[record_id] for record_id in expected]})
    assert model.predict(table) == list(expected.values())


def test_one_worker_with_no_cluster_never_loads_ray(desk, eyes):
    command = "train", desk.recipe("alone"), "--data", "eyes", "--set=train.epochs=1"
    done = desk.run(*command, program="eyescribe", PYTHONPROFILEIMPORTTIME="1")
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "torch" in loaded, "ray" in loaded) == (0, True, False)


@pytest.mark.parametrize(
    ("setting", "remedy"),
    [
        ("model.feedforward=1000000000000", "Out of memory."),
        ("optimizer.learning_rate=1.0e+30", "Lower optimizer.learning_rate."),
        ("scaling.cpus_per_worker=999", "= 999.15 CPUs"),
    ],
)
def test_a_run_that_cannot_work_says_what_to_change(desk, eyes, setting, remedy):
    done = desk.run("train", desk.recipe("hopeless"), "--data", "eyes", "--set", setting)
    assert (done.returncode, remedy in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    "message",
    [
        "CUDA error: out of memory",
        "CUBLAS_STATUS_ALLOC_FAILED",
        "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
    ],
)
def test_cudas_own_errors_for_a_full_gpu_get_the_remedy_too(monkeypatch, message):
    def fail(*_):
        raise RuntimeError(message)

    monkeypatch.setattr(loop, "Worker", fail)
    with pytest.raises(InputError, match="micro_batch"):
        next(loop.train(SimpleNamespace(placement=Placement(1, 1, 0)), None))
