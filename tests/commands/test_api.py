"""The Python API, in this process."""

import inspect
import io
import json
import os
from dataclasses import fields

import numpy as np
import pytest
import torch
import typer
from PIL import Image

import eyescribe
from eyescribe import InputError, Predictor
from eyescribe.cli import app
from eyescribe_data.summaries.export import export

SERVERS = {"up", "demo", "serve", "deploy", "study_serve"}
COMMANDS = {
    f"{name}_{part}".rstrip("_"): command
    for name, group in typer.main.get_command(app).commands.items()
    for part, command in getattr(group, "commands", {"": group}).items()
}


@pytest.fixture(autouse=True)
def at_the_desk(desk, monkeypatch):
    monkeypatch.setenv("EYESCRIBE_HOME", str(desk.home))
    monkeypatch.chdir(desk.folder)


def as_printed(result):
    assert [field.name for field in fields(result)] == list(result.as_json())
    return json.loads(json.dumps(result.as_json()))


@pytest.mark.parametrize("name", [name for name in COMMANDS if name not in SERVERS])
def test_every_command_has_a_function_with_its_arguments(name):
    function = getattr(
        eyescribe, {"import": "import_data", "recipes": "list_recipes"}.get(name, name)
    )
    renamed = {"assignments": "overrides", "reference": "data", "record": "id"}
    renamed |= {"name": "data"} if name == "dataset_relabel" else {}
    flags = {renamed.get(p.name, p.name) for p in COMMANDS[name].params} - {"as_json"}
    assert set(inspect.signature(function).parameters) == flags


def test_the_smaller_functions_give_what_their_commands_give(desk, eyes, composed, tmp_path):
    (scan := tmp_path / "scan.jpg").write_bytes(next(eyes.records()).images[0])
    (text := tmp_path / "a.txt").write_text("Retinal detachment.\nThe vitreous is clear.\n")
    for result, command in [
        (eyescribe.dataset_stats("eyes"), ["dataset", "stats", "eyes"]),
        (eyescribe.score(str(text), text, meteor=False), ["score", text, text, "--no-meteor"]),
        (eyescribe.explain(composed["model"], str(scan)), ["explain", composed["model"], scan]),
    ]:
        assert json.loads(json.dumps(result.as_json())) == desk.json(*command)
    assert eyescribe.findings(text).reports[0][0]["finding"] == "retinal detachment"
    assert "Triage: " in repr(eyescribe.predict(composed["model"], scan))
    with pytest.raises(InputError, match="Add --yes"):
        eyescribe.dataset_delete("eyes@1")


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
