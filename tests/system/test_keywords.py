"""The keyword-fusion and R2Gen sweeps, from `ray job submit` to their bundles."""

import json
from pathlib import Path

import pytest
from PIL import Image

from eyescribe.inference.bundle import read_metadata
from harness import SMALLER


def submit(site, checkout, job, settings):
    """Returns the job's JSON."""
    site.add(job)
    log = site.submit(job, checkout, "--data", job, "--json", settings=settings)
    [result] = (line for line in log.splitlines() if line.startswith('{"run_id"'))
    return json.loads(result)


@pytest.fixture(scope="module")
def swept(site, checkout, fusion_settings):
    settings = [*fusion_settings, "sweep.space.model.layers=[1,2]"]
    return submit(site, checkout, "tune_keyword_fusion", settings)


@pytest.fixture(scope="module")
def runs(site, swept):
    return {run.info.run_name: run for run in site.runs("tune_keyword_fusion")}


def test_every_pair_of_layers_and_threshold_is_a_run_though_two_models_trained(site, swept, runs):
    pairs = {
        (run.data.params["model.layers"], float(run.data.params["keywords.threshold"])): run
        for run in runs.values()
        if "keywords.threshold" in run.data.params
    }
    assert sorted(pairs) == [(layers, t) for layers in "12" for t in (0.05, 0.3, 0.9)]
    assert {run.data.tags["mlflow.parentRunId"] for run in pairs.values()} == {swept["run_id"]}
    assert len({run.data.tags["eyescribe.scores_of"] for run in pairs.values()}) == 2

    bleu4 = {pair: run.data.metrics["best_val_bleu4"] for pair, run in pairs.items()}
    metadata = read_metadata(Path(swept["model"]))
    assert len(set(bleu4.values())) > 2
    assert bleu4[str(metadata.recipe.model.layers), metadata.keywords.threshold] == max(
        bleu4.values()
    )
    assert swept["val"]["bleu4"] == max(bleu4.values())


def test_the_predictor_is_trained_once_and_plotted(site, swept, runs, tmp_path):
    predictor = runs["keyword predictor"].info.run_id
    loss = site.curve(predictor, "train_loss")
    assert loss[-1] < loss[0]
    for run_id in (predictor, swept["run_id"]):
        plot = site.mlflow.download_artifacts(run_id, "thresholds.png", str(tmp_path))
        assert len(Image.open(plot).getcolors(10**6)) > 10

    alone = site.json("evaluate", predictor, "--data", "tune_keyword_fusion", "--split", "val")
    assert alone["rows"] == {}
    best = runs["keyword predictor"].data.metrics["best_val_micro_f1"]
    assert alone["keyword_rows"]["model"]["micro_f1"] == pytest.approx(best)


@pytest.mark.slow
def test_the_r2gen_job_registers_an_r2gen(site, checkout):
    result = submit(site, checkout, "tune_r2gen", [*SMALLER, "sweep.trials=1", "train.epochs=1"])
    assert read_metadata(Path(result["model"])).recipe.model.name == "r2gen"
    assert result["registered"]["name"] == "tune_r2gen-r2gen"
