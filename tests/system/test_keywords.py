"""The keyword-fusion sweep, from `ray job submit` to its bundle."""

import csv
import json
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest
import safetensors.torch
from PIL import Image

from eyescribe import Predictor
from eyescribe.inference.bundle import read_metadata


@pytest.fixture(scope="module")
def runs(site, fused):
    return {run.info.run_name: run for run in site.runs("eyes") if run.info.run_name != "tiny"}


def test_every_pair_of_layers_and_threshold_is_a_run_though_two_models_trained(site, fused, runs):
    pairs = {
        (run.data.params["model.layers"], float(run.data.params["keywords.threshold"])): run
        for run in runs.values()
        if "keywords.threshold" in run.data.params
    }
    assert sorted(pairs) == [(layers, t) for layers in "12" for t in (0.05, 0.3, 0.9)]
    assert {run.data.tags["mlflow.parentRunId"] for run in pairs.values()} == {fused["run_id"]}
    assert len({run.data.tags["eyescribe.scores_of"] for run in pairs.values()}) == 2

    bleu4 = {pair: run.data.metrics["best_val_bleu4"] for pair, run in pairs.items()}
    metadata = read_metadata(Path(fused["model"]))
    assert len(set(bleu4.values())) > 2
    assert bleu4[str(metadata.recipe.model.layers), metadata.keywords.threshold] == max(
        bleu4.values()
    )
    assert fused["val"]["bleu4"] == max(bleu4.values())


def test_the_predictor_is_trained_once_and_plotted(site, fused, runs, tmp_path):
    predictor = runs["keyword predictor"].info.run_id
    loss = site.curve(predictor, "train_loss")
    assert loss[-1] < loss[0]
    for run_id in (predictor, fused["run_id"]):
        plot = site.mlflow.download_artifacts(run_id, "thresholds.png", str(tmp_path))
        assert len(Image.open(plot).getcolors(10**6)) > 10

    alone = site.json("evaluate", predictor, "--data", "eyes", "--split", "val")
    assert alone["rows"] == {}
    best = runs["keyword predictor"].data.metrics["best_val_micro_f1"]
    assert alone["keyword_rows"]["model"]["micro_f1"] == pytest.approx(best)


def test_word_vectors_start_the_embedding_and_their_share_is_reported(fused):
    words = read_metadata(Path(fused["model"])).vocabulary
    assert fused["word_vector_share"] == 1 / len(words)
    weights = safetensors.torch.load_file(Path(fused["model"], "generator.safetensors"))
    assert weights["words.embedding.weight"][4 + words.index("玻璃体")].min() > 2


def test_expert_and_predicted_keywords_are_scored_apart(site, fused):
    result = site.json(
        "evaluate", "fused@champion", "--data", "eyes", "--split", "val", "--no-meteor"
    )
    rows = result["rows"]
    assert (result["keyword_source"], result["threshold"]) == ("predicted", fused["threshold"])
    for row, validated in (
        ("model", fused["val"]),
        ("expert_keywords", fused["val_expert_keywords"]),
    ):
        assert {key: rows[row][key] for key in validated} == pytest.approx(validated)
    assert rows["expert_keywords"] != rows["model"]
    assert list(result["keyword_rows"]) == ["model", "constant", "retrieval", "shuffled_images"]


def test_every_way_of_predicting_takes_keywords_and_flow_alike(site, eyes, fused, tmp_path):
    site.json("predict", fused["model"], "--data", "eyes", "--out", tmp_path / "all.csv")
    with (tmp_path / "all.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))[-9:]
    records, predictor = list(eyes.records())[-9:], Predictor(fused["model"])
    for row, record in zip(rows, records, strict=True):
        unaided = predictor.predict(record.images, flow=record.blood_flow)
        assert (unaided.report, unaided.keyword_source) == (row["report"], "predicted")
        assert ", ".join(unaided.keywords) == row["predicted_keywords"]

    aided = [row["report_from_expert_keywords"] for row in rows]
    assert aided != [row["report"] for row in rows]
    table = pd.DataFrame(
        {"image": r.images, "keywords": r.keywords[::-1], **r.blood_flow} for r in records
    )
    assert mlflow.pyfunc.load_model(fused["model"]).predict(table) == aided

    (tmp_path / "a.jpg").write_bytes(records[1].images[0])
    flags = (
        "--keywords",
        "，".join(records[1].keywords),
        "--flow",
        json.dumps(records[1].blood_flow),
    )
    answer = site.json("predict", fused["model"], tmp_path / "a.jpg", *flags)
    assert (answer["report"], answer["keyword_source"]) == (aided[1], "expert")
