"""What commit aee4e28 stored opens whole, and gives the results that it gave then."""

from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest
import safetensors.torch
import torch


def assert_same(now, then, where):
    """A later release may add keys, and another processor may round differently."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_same(now[key], value, f"{where} > {key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for ours, theirs in zip(now, then, strict=True):
            assert_same(ours, theirs, where)
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then), where


def test_datasets_models_and_studies_give_the_same_answers(specimen):
    answers = specimen.expected["answers"]
    assert answers["study list"]["studies"][0]["ratings"] == 24
    for line, then in answers.items():
        assert_same(specimen.json(*line.split()), then, line)


def test_a_dataset_keeps_its_fingerprint_and_its_withdrawal(specimen):
    store, patient = specimen.store, specimen.expected["withdrawn"]
    first, second = store.every_version("eyes")
    assert store.add("eyes", second.records(), language="en", synthetic=True) == second
    specimen.json("dataset", "export", "eyes@1", "--out", "exported")
    imported = specimen.json("import", "exported", "--name", "eyes")
    assert imported["rejected"] == sum(entry.patient_id == patient for entry in first.entries) > 0
    assert patient not in {entry.patient_id for entry in store.open("eyes").entries}


def test_mlflow_loads_a_bundle_and_a_promotion_can_be_undone(specimen):
    model = mlflow.pyfunc.load_model(specimen.expected["whole"]["model"])
    [report] = model.predict(pd.DataFrame({"image": [str(specimen.folder / "scan.jpg")]}))
    assert report == specimen.expected["answers"]["predict ward@1 scan.jpg"]["report"]
    assert specimen.json("rollback", "ward") == {"name": "ward", "version": "1", "previous": "2"}


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(specimen):
    [killed] = (run for run in specimen.runs("eyes") if run.info.status == "RUNNING")
    resumed, whole = (
        specimen.json("train", "killed.yaml", "--data", "eyes"),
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


def test_compare_reuses_a_finished_run(specimen):
    result = specimen.json("compare", "whole.yaml", "--data", "eyes", "--no-meteor")
    [seed] = result["tables"][0]["rows"][0]["seeds"]
    assert seed["run_id"] == specimen.expected["whole"]["run_id"]


def test_a_correction_imports(specimen):
    specimen.json("import", "corrections/ward", "--name", "corrected")
    [record] = specimen.store.open("corrected").records()
    assert (record.report, record.keywords) == ("Vitreous opacities.\n复查。", ["vitreous opacity"])
    assert (record.patient_id, record.eye, record.blood_flow["cra_psv"]) == ("p-17", "left", 4.5)
