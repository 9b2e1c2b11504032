"""What commit 6d0f775 stored opens whole, with its splits, pseudonyms and withdrawn patients."""

import json
import zipfile

import pytest

from eyescribe.pilot.events import Signed
from eyescribe.pilot.history import History
from eyescribe.serving.users import Users
from eyescribe_data.privacy.patients import Patient
from harness import assert_same, shade
from pacs import Study, as_bytes


@pytest.fixture
def site(pilot_specimen):
    return pilot_specimen


def places(dataset):
    return {entry.id: (entry.patient_id, entry.split) for entry in dataset.entries}


def test_datasets_models_users_and_the_pilot_give_the_same_answers(site):
    for line, then in site.expected["answers"].items():
        assert_same(site.json(*line.split()), then, line, {"warnings"})
    assert Users(site.settings.storage).holder_of(site.expected["token"]) == "Ledbury"
    assert site.json("register", "ward.zip", "--name", "again")["name"] == "again"


def test_the_same_files_give_the_same_splits_and_pseudonyms_and_nobody_withdrawn(site):
    for name, files in (("table", "table.csv"), ("discs", "discs")):
        before = places(site.store.open(name))
        assert site.json("import", files, "--name", name)["rejected"] == 1
        assert places(site.store.open(name)) == before


def test_a_patient_who_was_withdrawn_does_not_return_under_another_spelling(site):
    (site.folder / "new.png").write_bytes(shade(1))
    (site.folder / "new.csv").write_text("patient_id,image,report\n555.0,new.png,Clear.")
    assert "was withdrawn" in site.run("import", "new.csv", "--name", "table", "--append").stderr
    (disc := site.folder / "new").mkdir()
    (disc / "a.dcm").write_bytes(as_bytes(Study(50, PatientID="MRN8").image(shade(2))))
    assert "was withdrawn" in site.run("import", "new", "--name", "discs", "--append").stderr
    history = History(site.settings)
    assert history.withdrawn().has(Patient.of("999"), history.key)


def test_a_training_patient_is_not_unseen_by_another_door_spelling_or_source(site):
    learned = [e.patient_id for e in site.store.open("table").entries if e.split != "test"]
    rows = ["patient_id,image,report"]
    for n, number in enumerate([*(one.lstrip("0").upper() for one in learned), "7001", "7002"]):
        (site.folder / f"n{n}.png").write_bytes(shade(n))
        rows.append(f"{number},n{n}.png,Vitreous opacity.")
    (site.folder / "later.csv").write_text("\n".join(rows))
    site.json("import", "later.csv", "--name", "later", "--split=test", "--source=north")

    def scored(data):
        return site.json("evaluate", "ward@1", "--data", data, "--split=all", "--no-meteor")

    discs = {entry.patient for entry in site.store.open("discs").entries}
    roster = site.store.open("table").roster(map(Patient.of, learned))
    assert scored("discs")["records"] == sum(one not in roster for one in discs) < len(discs) / 2
    # Nobody has said whose ids the training data has, so equal ones count as seen until then.
    unsure = scored("later")
    assert (unsure["records"], "dataset source" in " ".join(unsure["warnings"])) == (2, True)
    site.json("dataset", "source", "table", "own")
    assert scored("later")["records"] == len(learned) + 2


def test_the_pilots_history_is_whole_and_now_encrypted(site):
    def is_plain():
        files = (site.home / "storage/pilot/history").rglob("*.json")
        return any(b"retinal detachment" in file.read_bytes().lower() for file in files)

    assert is_plain()
    studies = History(site.settings).studies()
    signed = [signed.texts for study in studies for signed in study.every(Signed)]
    assert (len(studies), signed) == (2, [{"left": "Total retinal detachment."}])
    assert not is_plain()
    assert site.json("pilot", "import", "--name", "discs", "--append")["rows"] == 1
    entries = site.store.open("discs").entries
    [new] = (entry for entry in entries if "detachment" in entry.report)
    assert [entry.split for entry in entries if entry.patient_id == new.patient_id] == [
        new.split
    ] * 2


def test_a_withdrawal_asks_whether_the_pilots_patient_is_the_same(site):
    withdraw = "dataset", "withdraw", "table", "--patient=123", "--corrections=corrections"
    asked = site.run(*withdraw)
    assert (asked.returncode, "does not say whose patient ids" in asked.stderr) == (2, True)
    assert (site.json(*withdraw, "--dry-run")["removed"], site.store.versions("table")) == (
        1,
        [1, 2],
    )

    site.json("dataset", "source", "table", "north")
    assert site.json(*withdraw)["signed_reports"] == 0
    assert len(History(site.settings).studies()) == 2
    assert list((site.folder / "corrections").rglob("*.png"))

    done = site.json("dataset", "withdraw", "discs", *withdraw[3:], "--yes")
    assert (done["signed_reports"], len(History(site.settings).studies())) == (1, 1)
    assert not list((site.folder / "corrections").rglob("*.png"))


def test_an_export_lacks_the_words_of_single_patients_that_the_model_learned(site):
    entries = site.store.open("table").entries

    def fewest_patients(file):
        with zipfile.ZipFile(site.folder / file) as archive:
            words = filter(str.isalpha, json.loads(archive.read("bundle.json"))["vocabulary"])
        return min(sum(word in entry.report.lower() for entry in entries) for word in words)

    site.json("export", "ward@1", "--out", "now.zip")
    assert fewest_patients("ward.zip") < 3 <= fewest_patients("now.zip")


def test_a_killed_run_resumes(site):
    resumed = site.json("train", "findings.yaml", "--data", "table", "--set", "train.seed=1")
    assert resumed["resumed_from_epoch"] == 2
