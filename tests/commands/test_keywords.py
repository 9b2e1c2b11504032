"""A keyword-fusion model, from its training to every way of predicting."""

import csv
import json
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest
import safetensors.torch

from eyescribe import Predictor
from eyescribe.inference.bundle import read_metadata


def test_word_vectors_start_the_embedding_and_their_share_is_reported(fused):
    words = read_metadata(Path(fused["model"])).vocabulary
    assert fused["word_vector_share"] == 1 / len(words)
    weights = safetensors.torch.load_file(Path(fused["model"], "generator.safetensors"))
    assert weights["words.embedding.weight"][4 + words.index("玻璃体")].min() > 2


def test_expert_and_predicted_keywords_are_scored_apart(desk, fused):
    result = desk.json(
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


def test_every_way_of_predicting_takes_keywords_and_flow_alike(desk, eyes, fused, tmp_path):
    desk.json("predict", fused["model"], "--data", "eyes", "--out", tmp_path / "all.csv")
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
    answer = desk.json("predict", fused["model"], tmp_path / "a.jpg", *flags)
    assert (answer["report"], answer["keyword_source"]) == (aided[1], "expert")
