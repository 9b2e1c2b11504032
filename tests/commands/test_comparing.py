"""`compare` and `explain`."""

import json
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def compared(desk, trained, fused):
    """Seed 0 of the recipe is trained already, and seed 1 is not."""
    command = "compare", "fused@champion", desk.recipe("tiny"), "--data", "eyes", "--seeds", 2
    command += "--no-meteor", "--split", "val", "--out", desk.folder / "compared", "--workers", 1
    return command, desk.json(*command)


def test_compare_trains_only_what_is_missing_and_logs_its_files(desk, trained, fused, compared):
    command, result = compared
    other, tiny, constant, *_ = result["tables"][0]["rows"]
    first, second = tiny["seeds"]
    assert first["scores"]["bleu4"] == pytest.approx(trained["val"]["bleu4"])
    assert other["scores"]["bleu4"]["value"] == pytest.approx(fused["val"]["bleu4"])
    assert constant["scores"]["bleu4"]["value"] == pytest.approx(trained["constant_val_bleu4"])
    assert desk.mlflow.get_run(second["run_id"]).data.params["train.seed"] == "1"
    assert tiny["scores"]["cider"]["sd"] > 0

    run = desk.mlflow.get_run(result["run_id"])
    assert run.info.status == "FINISHED"
    assert run.data.metrics["tiny/val_bleu4"] == tiny["scores"]["bleu4"]["value"]
    logged = {artifact.path for artifact in desk.mlflow.list_artifacts(result["run_id"])}
    assert logged == {file.name for file in Path(result["path"]).iterdir()}
    assert logged == {"report.html", "results.csv", "results.md", "results.tex"}

    before = len(desk.runs("eyes"))
    assert desk.json(*command)["tables"] == result["tables"]
    assert len(desk.runs("eyes")) == before + 1


def test_cases_stay_out_of_mlflow_when_asked_even_if_the_run_is_reused(desk, trained, tmp_path):
    result = desk.json(
        "compare", desk.recipe("tiny"), "--data", "eyes", "--seeds", 1, "--no-meteor",
        "--split", "val", "--out", tmp_path / "out", "--workers", 1,
        "--set", "tracking.samples=false",
    )  # fmt: skip
    assert result["tables"][0]["rows"][0]["seeds"][0]["run_id"] == trained["run_id"]
    logged = desk.mlflow.download_artifacts(result["run_id"], "report.html", str(tmp_path))
    assert b"data:image" in Path(result["gallery"]).read_bytes()
    assert b"data:image" not in Path(result["path"], "report.html").read_bytes()
    assert b"data:image" not in Path(logged).read_bytes()


def test_the_report_needs_no_other_file(compared, page):
    report, fetched = Path(compared[1]["gallery"]).as_uri(), []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(report)
    expect(page.locator(".controls").first).to_contain_text("Constant report")
    expect(page.locator(".findings")).to_contain_text("视网膜脱离")
    assert page.locator(".generated").evaluate_all(
        "bars => bars.some(bar => bar.clientHeight > 50)"
    )
    widths = page.locator(".case img").evaluate_all("all => all.map(image => image.naturalWidth)")
    assert len(widths) >= 6
    assert min(widths) > 100
    assert [url for url in fetched if not url.startswith("data:")] == [report]


def test_explain_shows_the_predicted_report_and_measures_it(desk, eyes, fused, tmp_path):
    record = eyes.reported("val")[0].id
    flags = fused["model"], "--data", "eyes"
    one = desk.json("explain", *flags, "--id", record, "--out", tmp_path / "maps.png")
    written = {row[0]: row[2] for row in desk.samples(fused["run_id"])}
    assert one["report"] == written[record]
    assert list(one["keyword_weights"]) == one["keywords"] != []
    assert list(one["artery_weights"]) == ["oa", "cra", "pca"]
    assert Image.open(one["figure"]).height > 500

    measures = desk.json("explain", *flags, "--split", "val")
    assert measures["masking"]["all_words"]["count"] > 13 * 5
    assert 0 < measures["pointing"]["random_patch"]["control"]["value"] < 0.5


def test_it_chooses_on_validation_and_keeps_another_comparisons_folder(
    desk, compared, fused, trained
):
    def compare(model, *flags):
        return desk.run("compare", model, "--data", "eyes", "--no-meteor", "--json", *flags)

    page = Path(compared[1]["path"], "report.html")
    before, refused = page.read_bytes(), compare("tiny@1", "--out", page.parent)
    assert (refused.returncode, "holds other results" in refused.stderr) == (2, True)
    assert page.read_bytes() == before
    first, second = (json.loads(compare(model).stdout) for model in ("tiny@1", "fused@1"))
    assert (first["split"], second["path"]) == ("val", first["path"] + "-2")
