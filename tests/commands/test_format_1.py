"""What commit aee4e28 stored opens whole, and gives the results that it gave then."""

import hashlib
import json
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest
import safetensors.torch
import torch

from harness import assert_same

# CHANGELOG.md says why these differ: exact methods for few patients, and new warnings.
REVISED = {"intervals", "interval", "f1_interval", "keyword_intervals", "p", "warnings"}
# Format 1 accepted keys without effect, which the specimen's recipes have, and cut long reports.
UNUSED, CUT = "--set=allow_unused=true", "--set=text.cut=true"


def test_datasets_models_and_studies_give_the_same_answers(specimen):
    answers = specimen.expected["answers"]
    assert answers["study list"]["studies"][0]["ratings"] == 24
    for line, then in answers.items():
        now = specimen.json(*line.split())
        if line.startswith("predict tags"):  # format 1 named one keyword even below its threshold
            then["keywords"] = []
        if line.startswith("evaluate tags"):  # format 1 scored no single keyword
            assert (then.pop("findings"), then.pop("urgent_misses")) == ([], [])
            assert now["findings"]
        if then.get("keyword_rows"):  # the probabilities, and so the AUROC, are the same
            for row in ("model", "constant", "shuffled_images"):
                then["keyword_rows"][row] = {
                    "mean_auroc_all": then["keyword_rows"][row]["mean_auroc_all"]
                }
        assert_same(now, then, line, REVISED)


def test_a_dataset_keeps_its_fingerprint_and_its_withdrawal(specimen):
    store, patient = specimen.store, specimen.expected["withdrawn"]
    first, second = store.every_version("eyes")
    assert store.add("eyes", second.records(), language="en", synthetic=True) == second
    assert list(first.records()) == list(second.records())
    listed = (first.home / "withdrawn.json").read().decode()
    assert hashlib.sha256(patient.encode()).hexdigest() not in listed

    (specimen.folder / "again.csv").write_text(
        f"patient_id,image,report\n{patient},scan.jpg,Clear."
    )
    assert "was withdrawn" in specimen.run("import", "again.csv", "--name", "eyes").stderr
    assert "erases them" in specimen.json("dataset", "list")["warnings"][0]
    assert specimen.json("dataset", "withdraw", "eyes")["erased"] == ["eyes@1"]
    assert not any(patient.encode() in f.read_bytes() for f in specimen.home.rglob("*.parquet"))
    assert list(store.open("eyes@1").records()) == list(second.records())


def test_a_changed_byte_is_noticed_though_format_1_wrote_no_checksums(specimen):
    manifest = json.loads((specimen.store.home("eyes") / "v2.json").read())
    shard = specimen.home / "storage/datasets/eyes" / manifest["folder"] / "part-00000.parquet"
    shard.write_bytes(shard.read_bytes().replace(b"Right", b"Left ", 1))
    done = specimen.run("dataset", "stats", "eyes")
    assert (done.returncode, "is damaged" in done.stderr) == (2, True)


def test_a_champion_that_was_forced_says_so(specimen):
    assert "forced past" in " ".join(
        specimen.json("predict", "ward@champion", "scan.jpg")["warnings"]
    )


def test_mlflow_loads_a_bundle_and_a_promotion_can_be_undone(specimen):
    model = mlflow.pyfunc.load_model(specimen.expected["whole"]["model"])
    [report] = model.predict(pd.DataFrame({"image": [str(specimen.folder / "scan.jpg")]}))
    assert report == specimen.expected["answers"]["predict ward@1 scan.jpg"]["report"]
    assert specimen.json("rollback", "ward") == {"name": "ward", "version": "1", "previous": "2"}


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(specimen):
    [killed] = (run for run in specimen.runs("eyes") if run.info.status == "RUNNING")
    resumed, whole = (
        specimen.json("train", "killed.yaml", "--data", "eyes", UNUSED, CUT),
        specimen.expected["whole"],
    )
    assert (resumed["run_id"], resumed["resumed_from_epoch"]) == (killed.info.run_id, 2)
    curves = [specimen.curve(run["run_id"], "train_loss") for run in (resumed, whole)]
    assert curves[0] == pytest.approx(curves[1], rel=1e-3)
    weights = [
        safetensors.torch.load_file(Path(run["model"], "generator.safetensors"))
        for run in (resumed, whole)
    ]
    torch.testing.assert_close(*weights, rtol=0, atol=1e-2)


def test_it_also_resumes_with_whole_reports(specimen):
    flags = "--data", "eyes", "--set=train.epochs=3", UNUSED
    assert specimen.json("train", "killed.yaml", *flags)["resumed_from_epoch"] == 2


def test_compare_takes_a_finished_run_by_name_but_not_for_todays_code(specimen):
    old = specimen.expected["whole"]
    result = specimen.json("compare", old["run_id"], "--data", "eyes", "--no-meteor", "--split=val")
    assert result["tables"][0]["rows"][0]["scores"]["bleu4"]["value"] == pytest.approx(
        old["val"]["bleu4"]
    )
    specimen.mlflow.log_param(old["run_id"], "text.cut", "True")  # so that only its code differs
    flags = "--data", "eyes", "--no-meteor", UNUSED, CUT
    [seed] = specimen.json("compare", "whole.yaml", *flags)["tables"][0]["rows"][0]["seeds"]
    assert seed["run_id"] != old["run_id"]


def test_a_correction_imports(specimen):
    specimen.json("import", "corrections/ward", "--name", "corrected")
    [record] = specimen.store.open("corrected").records()
    assert (record.report, record.keywords) == ("Vitreous opacities.\n复查。", ["vitreous opacity"])
    assert (record.patient_id, record.eye, record.blood_flow["cra_psv"]) == ("p-17", "left", 4.5)
