"""Every way to a draft gives the same warnings, and withholds the same drafts."""

import csv
from dataclasses import asdict

import mlflow.pyfunc
import pandas as pd
import pytest
from PIL import Image

from eyescribe import Predictor
from eyescribe_data import Record


@pytest.fixture(scope="module")
def files(desk, images, tmp_path_factory):
    """A scan and a photograph, in a folder and as the dataset `mixed`."""
    folder = tmp_path_factory.mktemp("new")
    (folder / "a-scan.jpg").write_bytes(images[0])
    Image.new("RGB", (96, 96), (200, 80, 30)).save(folder / "b-photograph.png")
    files = sorted(folder.iterdir())
    records = [Record(id=file.name, images=[file.read_bytes()], split="test") for file in files]
    desk.store.add("mixed", records, language="zh")
    return files


@pytest.mark.parametrize("anyway", [False, True])
def test_each_way_gives_the_same_answer(desk, service, trained, files, tmp_path, anyway):
    flags, asked = ["--anyway"] * anyway, {"anyway": True} if anyway else {}
    expected = [asdict(Predictor(trained["model"]).predict(file, **asked)) for file in files]
    scan, photograph = expected
    assert (bool(scan["report"]), bool(photograph["report"])) == (True, anyway)
    assert "unlike this model's training images" in " ".join(photograph["warnings"])
    assert all("forced past the checks" in " ".join(one["warnings"]) for one in expected)

    for file, one in zip(files, expected, strict=True):
        assert desk.json("predict", "tiny@champion", file, *flags) == one
        assert service.post([file.read_bytes()], **asked).json().items() >= one.items()
    explained = desk.json("explain", "tiny@champion", files[1], *flags)
    assert explained.items() >= {key: photograph[key] for key in ("report", "warnings")}.items()

    rows = [(e["report"] or "", str(e["abstained"]), " ".join(e["warnings"])) for e in expected]
    for source in (["--data", "mixed"], [files[0].parent], files):
        desk.json("predict", "tiny@champion", *source, "--out", tmp_path / "rows.csv", *flags)
        with (tmp_path / "rows.csv").open(encoding="utf-8-sig") as file:
            assert [
                (r["report"], r["abstained"], r["warnings"]) for r in csv.DictReader(file)
            ] == rows

    table = pd.DataFrame({"image": [*map(str, files)], "anyway": anyway})
    with pytest.warns(UserWarning, match="unlike|synthetic|forced|no draft"):
        drafts = mlflow.pyfunc.load_model(trained["model"]).predict(table)
    assert [(d, str(d.abstained), " ".join(d.warnings)) for d in drafts] == rows


def test_many_patients_images_never_make_one_report(desk, trained, files):
    done = desk.run("predict", "tiny@champion", *[files[0]] * 12)
    assert (done.returncode, "--out" in done.stderr) == (2, True)


def test_a_first_model_that_loses_to_a_constant_stays_a_candidate(desk, eyes, images):
    result = desk.json(
        "train", desk.recipe("poor"), "--data=eyes", "--set=train.epochs=1", "--name=poor"
    )
    assert result["registered"]["aliases"] == ["candidate"]
    assert "eyescribe promote poor --force" in result["warnings"][-1]
    assert "no better than" in " ".join(Predictor(result["model"]).predict(images).warnings)
