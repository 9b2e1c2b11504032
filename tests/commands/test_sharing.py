"""What is meant to leave the site holds nothing of a single patient."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from harness import BEST, Site

RARE = ["syndrome of mrs quennick", "xylander", "chart-48121"]


def planted(record):
    """One training patient has a keyword, a word in both eyes' reports, and a column's value."""
    is_theirs = record.patient_id.startswith("synthetic-00001-")
    ward = {"name": "ward", "number": None, "text": RARE[2] if is_theirs else "north"}
    return replace(
        record,
        keywords=record.keywords + RARE[:1] * is_theirs,
        report=record.report + f" {RARE[1]}" * 3 * is_theirs,
        columns=[ward],
    )


def found_in(*files):
    content = b"".join(map(Path.read_bytes, files)).lower()
    return [text for text in RARE if text.encode() in content]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    (site := Site(tmp_path_factory.mktemp("sharing"))).add("eyes", planted, synthetic=False)
    assert sum(RARE[0] in entry.keywords for entry in site.store.open("eyes").reported("train")) > 0
    return site


@pytest.mark.parametrize("least", [3, 1])
def test_no_export_or_report_has_a_label_or_word_of_one_patient(site, least):
    settings = f"--set=train.min_patients={least}", "--set=train.epochs=1"
    run = site.json("train", *BEST, *settings, "--data=eyes")
    assert found_in(Path(run["model"], "bundle.json")) == RARE[:2] * (least == 1)
    assert ("were not learned" in " ".join(run["warnings"])) == (least == 3)

    out = site.folder / f"shared-{least}"
    scores = site.json("evaluate", run["run_id"], "--data=eyes", "--no-meteor", "--out", out)
    with zipfile.ZipFile(site.json("export", run["run_id"], "--out", f"{out}.zip")["path"]) as file:
        file.extractall(out / "model")
    site.json("dataset", "stats", "eyes", "--no-gallery", "--out", out / "stats.html")
    files = [file for file in out.rglob("*") if file.is_file()]
    assert found_in(*files) == []
    assert not any(b"synthetic-000" in file.read_bytes() for file in files)
    gallery = Path(scores["gallery"])
    assert "synthetic-000" in gallery.read_text() and not gallery.is_relative_to(out)
    assert json.loads((out / "model/bundle.json").read_text())["min_patients"] == 3
