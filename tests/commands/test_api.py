"""The Python API, in this process."""

import inspect
import io
import json
import os
from dataclasses import fields

import numpy as np
import pytest
import torch
from PIL import Image

import eyescribe
from eyescribe import InputError, Predictor
from eyescribe.cli import datasets, scoring, services, training
from eyescribe_data.summaries.export import export

COMMANDS = [datasets.import_data, training.train, training.tune, scoring.evaluate]
COMMANDS += [scoring.compare, services.promote]


@pytest.fixture(autouse=True)
def at_the_desk(desk, monkeypatch):
    monkeypatch.setenv("EYESCRIBE_HOME", str(desk.home))
    monkeypatch.chdir(desk.folder)


def as_printed(result):
    assert [field.name for field in fields(result)] == list(result.as_json())
    return json.loads(json.dumps(result.as_json()))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_function_takes_its_commands_arguments(command):
    flags = set(inspect.signature(command).parameters) - {"as_json"}
    expected = {"overrides" if flag == "assignments" else flag for flag in flags}
    assert set(inspect.signature(getattr(eyescribe, command.__name__)).parameters) == expected


def test_from_files_to_a_champion_it_gives_what_the_commands_give(desk, eyes, trained, tmp_path):
    export(eyes, tmp_path)
    imported = eyescribe.import_data(tmp_path, name="notebook")
    assert as_printed(imported) == desk.json("import", tmp_path, "--name", "notebook")

    threads, recipe = torch.get_num_threads(), desk.recipe("tiny")
    first = eyescribe.train(recipe, "notebook", name="notebook", overrides={"train.epochs": 1})
    run = eyescribe.train(recipe, data="notebook", name="notebook")
    assert (as_printed(run).keys(), run.val) == (trained.keys(), trained["val"])
    assert run.registered == {"name": "notebook", "version": "2", "aliases": ["candidate"]}

    scores = eyescribe.evaluate(run.model, data="notebook", meteor=False)
    assert as_printed(scores) == desk.json("evaluate", run.model, "--data=notebook", "--no-meteor")
    compared = eyescribe.compare(
        [first.model, recipe], "notebook", out=tmp_path / "out", seeds=[0], meteor=False
    )
    assert compared.tables[0].rows[1].seeds[0].run_id == run.run_id
    promoted = eyescribe.promote("notebook", force=True)
    assert (promoted.version, promoted.previous) == ("2", None)
    assert as_printed(promoted)["scores"]["constant"] == run.constant_val_bleu4

    for result in (imported, run, scores, compared, promoted):
        assert all(f"Warning: {warning}" in repr(result) for warning in result.warnings)
        assert result._repr_html_().startswith("<p>")
    assert "<th>shuffled images</th>" in scores._repr_html_()
    assert (torch.get_num_threads(), "RAY_ADDRESS" in os.environ) == (threads, False)


def test_a_result_shows_a_users_text_as_text(tmp_path):
    Image.new("L", (8, 8)).save(tmp_path / "a.png")
    (tmp_path / "t.csv").write_text("image,report,<b>x</b>\na.png,Clear.,1\n")
    shown = eyescribe.import_data(tmp_path / "t.csv", name="markup")._repr_html_()
    assert ("&lt;b&gt;x" in shown, "<b>" in shown) == (True, False)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: eyescribe.evaluate("tiny@1", "eyes", split="dev"), "split: .*'val'"),
        (lambda: eyescribe.evaluate("tiny@1", "eyes", workers=0), "workers: .*greater than 0"),
        (lambda: eyescribe.train("cmn-cpu", "eyes", overrides={"train.epoch": 1}), "Did you mean"),
        (lambda: eyescribe.compare("cmn-cpu", "eyes", seeds=[]), "--seeds takes"),
        (lambda: eyescribe.compare([], "eyes"), "nothing to compare"),
        (lambda: eyescribe.import_data([], "eyes"), "nothing to import"),
        (lambda: Predictor("nothing"), "There is no model nothing"),
    ],
)
def test_a_mistake_raises_input_error(eyes, call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_predictor_takes_any_model_and_any_image(eyes, trained, tmp_path):
    contents = [record.images[0] for record in eyes.records()][:8]
    expected = [Predictor(trained["model"]).predict(content).report for content in contents]
    assert len(set(expected)) > 1
    for model in (trained["run_id"], "tiny@champion", "tiny@1"):
        assert Predictor(model).predict(contents[0]).report == expected[0]

    predictor = Predictor(trained["model"])
    for content, report in zip(contents, expected, strict=True):
        (file := tmp_path / "scan.jpg").write_bytes(content)
        picture = Image.open(io.BytesIO(content))
        colour = np.asarray(picture.convert("RGB"))
        for image in (file, str(file), picture, np.asarray(picture), colour / 255, [colour]):
            assert predictor.predict(image).report == report


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((3, 64, 64), np.uint8), "shape"),
        (np.zeros(64, np.uint8), "shape"),
        (np.full((8, 8), 200.0), "from 0 to 1"),
        (np.full((8, 8), np.nan), "from 0 to 1"),
        (7, "int is no image"),
        ([], "needs 1 to 1024 images"),
    ],
)
def test_what_is_no_image_is_refused(trained, image, message):
    with pytest.raises(InputError, match=message):
        Predictor(trained["model"]).predict(image)
