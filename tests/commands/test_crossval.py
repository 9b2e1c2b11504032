"""`crossval`, and the study report that it writes."""

import csv
import json
import signal
import statistics
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn import metrics

from eyescribe.inference.bundle import for_model, read_metadata
from harness import BEST

BANDS = ["无", "少", "多"]
HOSTILE = "=<img src=x onerror=alert(1)></script>$\\a$ & 设备"
RECIPE = *BEST, "--set=train.epochs=4", "--data", "cohort"
COMMAND = "crossval", *RECIPE, "--folds=3", "--by=device", "--no-meteor"


def described(record):
    level = 2 if "玻璃体积血" in record.keywords else int("玻璃体混浊" in record.keywords)
    device = HOSTILE if record.patient_id[14] in "02468" else "B"
    return replace(
        record,
        id=f"{record.id}<b>",
        split=record.split.replace("test", "val"),  # a stated test split would be left alone
        report=record.report + HOSTILE * (record.eye == "left" and device == "B"),
        grades=[{"name": "haze", "band": BANDS[level], "bands": BANDS}],
        columns=[{"name": "device", "number": None, "text": device}],
    )


@pytest.fixture(scope="module")
def cohort(desk):
    return desk.add("cohort", described)


@pytest.fixture(scope="module")
def crossed(desk, cohort):
    """It is killed in its second fold, and run again."""
    assert desk.interrupt(COMMAND, "fold 2 epoch 1/", signal.SIGKILL) == -signal.SIGKILL
    done = desk.run(*COMMAND, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) | {"log": done.stderr}


@pytest.fixture(scope="module")
def table(crossed):
    text = Path(crossed["gallery"]).with_name("records.csv").read_text("utf-8-sig")
    return list(csv.DictReader(text.splitlines()))


def test_folds_resume_as_children_of_one_run_and_share_their_features(desk, crossed):
    assert "fold 1 epoch" not in crossed["log"] and "fold 3 epoch 4/4" in crossed["log"]
    runs = {run.info.run_id: run for run in desk.runs("cohort")}
    parent = runs[crossed["run_id"]]
    children = {
        n for n, r in runs.items() if r.data.tags.get("mlflow.parentRunId") == crossed["run_id"]
    }
    assert children == {fold["run_id"] for fold in crossed["folds"]}
    assert {runs[n].info.status for n in (*children, crossed["run_id"])} == {"FINISHED"}
    assert parent.data.metrics["pooled_bleu4"] == pytest.approx(crossed["rows"]["model"]["bleu4"])
    assert "Computing" not in crossed["log"]  # the features are those of the interrupted command
    logged = Path(desk.mlflow.download_artifacts(crossed["run_id"], "report.html")).read_text()
    assert "Diagnostic accuracy" in logged and "synthetic-000" not in logged


def test_the_pooled_scores_are_scikit_learns_on_the_records_table(cohort, crossed, table):
    assert sorted(row["id"] for row in table) == sorted(entry.id for entry in cohort.entries)
    assert len({(r["patient_id"], r["fold"]) for r in table}) == crossed["patients"]
    assert list(crossed["rows"])[1:] == [
        "template", "constant", "constant_findings", "retrieval", "shuffled_images",
    ]  # fmt: skip

    def column(name, kind=float):
        return np.array([kind(row[name]) for row in table])

    for scores in crossed["findings"]:
        true, stated = (column(f"{key}: {scores['finding']}") for key in ("true", "stated"))
        assert scores["sensitivity"] == pytest.approx(metrics.recall_score(true, stated))
        assert scores["specificity"] == pytest.approx(metrics.recall_score(1 - true, 1 - stated))
        chances = column(f"probability: {scores['finding']}")
        assert scores["auroc"] == pytest.approx(metrics.roc_auc_score(true, chances))
    levels = np.array([column(f"{key}: haze", BANDS.index) for key in ("true grade", "grade")])
    kappas = [
        metrics.cohen_kappa_score(*levels[:, np.isin(column("fold"), folds)], weights="quadratic")
        for folds in ([1, 2, 3], [1], [2], [3])
    ]
    assert crossed["grades"]["haze"]["kappa"] == pytest.approx(kappas[0])
    assert crossed["spread"]["haze kappa"] == pytest.approx(
        {"pooled": kappas[0], "mean": np.mean(kappas[1:]), "sd": statistics.stdev(kappas[1:])}
    )
    withholding = crossed["withholding"]
    assert (
        withholding["withheld"]
        == column("withheld").sum()
        == 45 - withholding["answered"]["records"]
    )
    assert withholding["curve"][-1]["value"] == crossed["rows"]["model"]["finding_f1"]


def test_nothing_that_a_fold_fits_depends_on_the_records_that_it_holds_out(desk, cohort, crossed):
    """Their images, words and blood flow change. Its weights, thresholds and scales must not."""
    folder = Path(crossed["folds"][1]["model"])
    before = read_metadata(folder)
    held = {entry.id for entry in for_model(cohort, before).reported("test")}

    def altered(record):
        if (record := described(record)).id not in held:
            return record
        images = [image[: len(image) // 2] + b"\xff\xd9" for image in record.images]
        flow = {name: 2 * value for name, value in record.blood_flow.items()}
        return replace(record, images=images, report="新词。" + record.report, blood_flow=flow)

    changed = desk.add("altered", altered)
    fold = "--set=split.folds=3", "--set=split.fold=2"
    other = Path(desk.json("train", *RECIPE[:-2], *fold, "--data", "altered")["model"])
    for name in before.files:
        assert (other / name).read_bytes() == (folder / name).read_bytes()
    after = read_metadata(other)
    assert after.fold != before.fold
    assert after.model_copy(update={"dataset": before.dataset, "fold": before.fold}) == before

    # Nor can its training records be scored by another way.
    again = desk.json("evaluate", folder, "--data", "cohort", "--split=all", "--no-meteor")
    assert again["rows"]["model"] == crossed["folds"][1]["rows"]["model"]
    desk.add("altered", described)
    desk.store.delete(changed)  # nothing shows any more which records its fold had
    refused = desk.run("evaluate", other, "--data", "altered", "--split=all")
    assert (refused.returncode, "with what training sees" in refused.stderr) == (2, True)


def test_compare_uses_the_same_folds_without_training_again(desk, crossed, tmp_path):
    result = desk.json("compare", *RECIPE, "--folds=3", "--no-meteor", "--out", tmp_path / "out")
    model, template, constant, *_ = result["tables"][0]["rows"]
    assert (result["records"], model["seeds"][0]["run_id"]) == (45, crossed["run_id"])
    for row, name in ((model, "model"), (template, "template"), (constant, "constant")):
        assert row["scores"]["bleu4"]["value"] == crossed["rows"][name]["bleu4"]


def test_tables_and_figures_are_files_in_which_text_stays_text(crossed):
    folder = Path(crossed["path"])
    for name in ("flow", "scores", "accuracy", "roc", "calibration", "confusion", "subgroups"):
        assert b"<path" in (folder / f"figures/{name}.svg").read_bytes()
        assert (folder / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
    assert b"WenQuanYi" in (folder / "figures/roc.pdf").read_bytes()
    rows = list(csv.reader((folder / "tables/subgroups.csv").read_text("utf-8-sig").splitlines()))
    assert {row[1] for row in rows[1:]} == {f"'{HOSTILE}", "B"}
    latex = (folder / "tables/cohort.tex").read_text()
    assert r"\$\textbackslash{}a\$ \& 设备" in latex and "ctex" in latex


def visit(page, file):
    """Fails on whatever the page fetches, or is stopped from doing."""
    troubles = []
    page.on("request", lambda r: r.url.startswith("data:") or troubles.append(r.url))
    page.on("console", lambda message: troubles.append(message.text))
    page.on("dialog", lambda dialog: troubles.append(dialog.message))
    page.goto(file.as_uri())
    assert troubles == [file.as_uri()]
    assert page.locator("img[src=x], b b").count() == 0
    return page.locator("#gallery article:visible")


def test_the_report_shows_the_worst_first_and_filters_them(crossed, page):
    cards = visit(page, Path(crossed["gallery"]))
    widths = page.locator(".exhibit img").evaluate_all("all => all.map(one => one.naturalWidth)")
    assert len(widths) == 8 and min(widths) > 300
    expect(page.locator("#cohort")).to_contain_text(f"device: {HOSTILE}")
    expect(cards).to_have_count(45)
    errors = [card.locator(".error th").all_inner_texts() for card in cards.all()]
    urgent = ["Urgent, missed" in own for own in errors]
    assert urgent == sorted(urgent, reverse=True) and errors[0] and not errors[-1]
    assert sum(urgent) == len({miss["id"] for miss in crossed["urgent_misses"]})

    count = crossed["groups"][HOSTILE]["records"]
    page.get_by_label("device").select_option(label=f"{HOSTILE} ({count})")
    expect(cards).to_have_count(count)
    page.get_by_label("Search").fill(name := cards.first.locator("b").inner_text())
    expect(cards).to_have_count(1)
    assert name.endswith("<b>")


def test_dataset_stats_has_the_same_gallery_unless_told(desk, cohort, page, tmp_path):
    desk.json("dataset", "stats", "cohort", "--out", file := tmp_path / "stats.html")
    cards = visit(page, file)
    page.get_by_label("Split").select_option(label="val (20)")
    expect(cards).to_have_count(20)
    cards.first.scroll_into_view_if_needed()  # images load only as they come near the screen
    expect(cards.first.locator("img").first).not_to_have_js_property("naturalWidth", 0)
    desk.json("dataset", "stats", "cohort", "--out", file, "--no-gallery")
    assert "synthetic-000" not in file.read_text() and "image/jpeg" not in file.read_text()
