"""A withdrawn patient is gone from all that is stored, and stays out."""

import hashlib
import io
import json
import signal
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from eyescribe.cluster.local import free_port, mlflow_server
from eyescribe.inference.bundle import read_metadata
from eyescribe.registry.source import ModelSource
from eyescribe.serving import corrections
from eyescribe.serving.releases import Served
from eyescribe_data import InputError
from eyescribe_data.store import DatasetNotes

PATIENT, MARK = "73051", "罕见记号"


def marked(record):
    """One patient in the val split, whose records can be told in any file."""
    if record.patient_id != "synthetic-00014-val":
        return record
    return replace(record, id=f"{PATIENT}-{record.eye}", patient_id=PATIENT, report=MARK)


def traces(folder):
    signs = [MARK.encode(), json.dumps(MARK)[1:-1].encode(), f"{PATIENT}-".encode()]
    signs += [f'"{PATIENT}"'.encode(), hashlib.sha256(PATIENT.encode()).hexdigest().encode()]
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.name for file in files if any(sign in file.read_bytes() for sign in signs)}


def test_a_patient_leaves_every_version_and_all_that_came_of_them(fresh_site, tmp_path_factory):
    site, saved = fresh_site, fresh_site.folder / "saved"
    site.add("eyes", marked)
    site.add("eyes", lambda record: replace(marked(record), keywords=[]))
    site.json("dataset", "export", "eyes", "--out", elsewhere := tmp_path_factory.mktemp("own"))
    run = site.json(
        "train", site.recipe("tiny"), "--data=eyes@1", "--set=train.epochs=1", "--name=m"
    )
    site.json("study", "create", "s", "m@1", "--data=eyes@1", "--split=val")
    site.json(
        "compare", "m@1", "--data=eyes@1", "--split=val", "--no-meteor", "--out", elsewhere / "c"
    )
    site.interrupt(["train", site.recipe("other"), "--data=eyes"], " epoch 1/", signal.SIGINT)
    served = Served(ModelSource("m", "1", ""), read_metadata(Path(run["model"])))
    corrections.prepare_folder(str(saved), site.settings)

    def correct(patient, report, shade):
        Image.new("L", (8, 8), shade).save(file := io.BytesIO(), "PNG")
        correction = corrections.Correction([file.getvalue()], report, [], None, patient, None)
        corrections.save(str(saved), served, correction, 10**6, site.settings)

    correct(PATIENT, MARK, 1)
    correct("another", "Clear.", 2)
    before = {"part-00000.parquet", "samples.json", "report.html", "study.json", "records.jsonl"}
    assert traces(site.folder) >= before | {"validation.json"}

    done = site.json("dataset", "withdraw", "eyes", "--patient", PATIENT)
    assert traces(site.folder) == set()
    assert (done["version"], done["removed"], done["models"][0]["name"]) == (3, 2, "m")
    assert "exports" in done["warnings"][-1]
    assert [len(list(version.records())) for version in site.store.every_version("eyes")] == [
        43
    ] * 3
    assert (len(list(saved.rglob("*.png"))), list(site.home.rglob("grid.json"))) == (1, [])
    assert site.json("study", "list")["studies"][0]["cases"] == 11
    scores = site.json("evaluate", "m@1", "--data=eyes@1", "--split=val", "--no-meteor")
    assert (scores["records"], "unknown" in " ".join(scores["warnings"])) == (11, False)

    with pytest.raises(InputError, match="was withdrawn"):
        correct(PATIENT, MARK, 1)
    annotations = elsewhere / "annotation.json"
    for spelling in (PATIENT, "another-id"):
        annotations.write_text(annotations.read_text().replace(f'"{PATIENT}"', f'"{spelling}"'))
        assert site.json("import", elsewhere, "--name", "eyes")["records"] == 43

    (site.home / "pseudonym.key").unlink()
    refused = site.run("import", elsewhere, "--name", "eyes")
    assert (refused.returncode, "another pseudonym key" in refused.stderr) == (2, True)


def test_a_mistaken_withdrawal_changes_nothing_and_a_copy_is_named(fresh_site):
    first, _ = (fresh_site.add(name, marked) for name in ("eyes", "copy"))
    everyone = [f"--patient={entry.patient_id}" for entry in first.entries]
    for flags, message in ((everyone, "empty"), ([*everyone[:1], "--patient=p9"], "a patient p9")):
        done = fresh_site.run("dataset", "withdraw", "eyes", *flags)
        assert (done.returncode, message in done.stderr) == (2, True)
    assert fresh_site.store.every_version("eyes") == [first]
    done = fresh_site.json("dataset", "withdraw", "eyes", "--patient", PATIENT)
    assert (done["still_in"], fresh_site.store.open("copy").manifest.records) == (["copy@1"], 45)


def test_a_shared_mlflow_gets_patients_reports_only_when_asked(fresh_site):
    site, port = fresh_site, free_port()
    site.add("eyes", marked, synthetic=False)
    site.environment["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{port}"
    site.mlflow.search_experiments()  # which makes the store
    with mlflow_server(site.settings, port) as server:
        server.wait_until_ready()
        flags = site.recipe("tiny"), "--data=eyes", "--set=train.epochs=1"
        site.json("compare", *flags, "--split=val", "--no-meteor")
        assert traces(site.home / "storage/artifacts") == set()
        site.json("train", *flags, "--set=tracking.samples=true")
        assert traces(site.home / "storage/artifacts") == {"samples.json"}
        site.json("dataset", "withdraw", "eyes", "--patient", PATIENT)
        assert traces(site.home) == set()


def test_a_pseudonym_can_be_withdrawn_without_the_key_that_made_it(fresh_site):
    patient = (dataset := fresh_site.add("eyes")).entries[0].patient_id
    DatasetNotes(key="of a lost key").write(dataset.home)
    assert fresh_site.json("dataset", "withdraw", "eyes", "--patient", patient)["removed"] > 0


def test_a_deleted_version_leaves_nothing_that_a_withdrawal_cannot_reach(fresh_site):
    site = fresh_site
    site.add("eyes", marked)
    site.json("train", site.recipe("tiny"), "--data=eyes", "--set=train.epochs=1", "--name=m")
    site.json("study", "create", "s", "m@1", "--data=eyes", "--split=val")
    site.json("dataset", "delete", "eyes@1", "--yes")
    assert traces(site.home) == {"study.json"}
    site.json("dataset", "withdraw", "eyes", "--patient", f"00{PATIENT}")
    assert traces(site.home) == set()
