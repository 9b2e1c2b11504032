"""`export` at one site, and `register` at another."""

import zipfile
from dataclasses import replace

import pytest

import eyescribe
from eyescribe_data import InputError, phantoms
from eyescribe_data.phantoms.reports import DICTIONARY


@pytest.fixture(scope="module")
def exported(desk, decided):
    return desk.json("export", decided["run_id"], "--out", desk.folder / "model.zip")


def test_the_file_has_a_card_and_nothing_of_a_patient_or_this_machine(desk, eyes, exported):
    with zipfile.ZipFile(exported["path"]) as archive:
        card = archive.read("model-card.md").decode()
        content = b"".join(map(archive.read, archive.namelist()))
    for part in (
        "| train | 25 |",
        "| 视网膜脱离 |",
        "Sensitivity",
        "no medical device",
        "torch 2.",
        "also chose its epoch",
    ):
        assert part in card
    for record in eyes.records():
        texts = record.id, record.patient_id, record.report, str(desk.folder)
        assert not any(text.encode() in content for text in texts)
        assert record.images[0][-200:] not in content


def test_another_site_gets_the_same_drafts_and_its_own_gate(fresh_site, decided, exported, eyes):
    site, file = fresh_site, exported["path"]
    # Its dataset has the first site's name, and other patients.
    records = [replace(r, patient_id=f"b{r.id}") for r in phantoms.generate(90, "zh", seed=5)]
    site.store.add("eyes", records, language="zh", dictionary=DICTIONARY["zh"], synthetic=True)
    first = site.json("register", file, "--name", "theirs")
    assert (first["version"], first["aliases"]) == ("1", ["candidate"])
    assert "Name other data with --data" in " ".join(first["warnings"])
    assert first["sha256"] == exported["sha256"]
    ours, theirs = (eyescribe.Predictor(result["model"]) for result in (decided, first))
    images = next(eyes.records()).images
    assert theirs.predict(images).report == ours.predict(images).report

    site.store.add("few", records[:5], language="zh", synthetic=True)
    refused = site.run("promote", "theirs", "--data", "few")
    assert (refused.returncode, "a decision needs 10" in refused.stderr) == (2, True)
    again = site.json("register", file, "--name", "theirs", "--data", "eyes")
    assert (again["version"], again["aliases"]) == ("1", ["candidate", "champion"])
    passed_on = site.json("export", "theirs@1", "--data", "eyes", "--out", "passed-on.zip")
    assert "also chose its epoch" not in passed_on["card"]


def rewritten(source, file, **changed):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(file, "w") as new:
        for name, content in ({name: old.read(name) for name in old.namelist()} | changed).items():
            new.writestr(name, content)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("cut", "not a whole file"),
        ("flipped", "is damaged"),
        ({"../outside.txt": b"x"}, "no part of a model"),
        ({"generator.safetensors": b"x"}, "belongs to another model"),
        ({"bundle.json": b'{"format_version": 99}'}, "Upgrade EyeScribe"),
    ],
)
def test_a_bad_file_is_refused_and_leaves_nothing(exported, tmp_path, monkeypatch, fault, message):
    monkeypatch.setenv("EYESCRIBE_HOME", str(tmp_path / "home"))
    rewritten(
        exported["path"],
        file := tmp_path / "bad.zip",
        **({} if fault in ("cut", "flipped") else fault),
    )
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= fault == "flipped"
    file.write_bytes(content[: -100 if fault == "cut" else None])
    with pytest.raises(InputError, match=message):
        eyescribe.register(file, "theirs")
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["bad.zip"]


def test_export_overwrites_no_other_file(desk, decided, tmp_path):
    (file := tmp_path / "reports.csv").write_text("precious")
    done = desk.run("export", decided["model"], "--out", file)
    assert (done.returncode, file.read_text()) == (2, "precious")
