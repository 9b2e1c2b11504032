"""A setting does what it says, or is refused."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.torch
import timm

import eyescribe
from eyescribe import InputError
from eyescribe.comparison.plan import plan
from eyescribe.data.encoding import initial_encoder
from eyescribe.inference.bundle import read_metadata
from eyescribe.recipes.schema import Encoder


@pytest.fixture(autouse=True)
def at_the_lab(lab, monkeypatch, tmp_path):
    monkeypatch.setenv("EYESCRIBE_HOME", str(tmp_path))
    monkeypatch.setenv("EYESCRIBE_STORAGE", str(lab.folder))
    monkeypatch.chdir(tmp_path)


def weights_of(name, change=lambda weights: weights):
    safetensors.torch.save_file(change(timm.create_model(name).state_dict()), "weights.safetensors")
    return "weights.safetensors"


@pytest.mark.parametrize(
    ("name", "theirs", "change", "message"),
    [
        ("resnet18", "resnet10t", dict, "weights.safetensors"),
        ("resnet34", "resnet18", dict, "lacks"),
        ("resnet18", "resnet34", dict, "surplus"),
        ("test_resnet", "test_resnet", lambda w: {f"net.{k}": v for k, v in w.items()}, "lacks"),
        ("test_vit", "test_vit", lambda w: {k: w[k] for k in w if k != "norm.bias"}, "norm.bias"),
    ],
)
def test_weights_of_another_model_are_refused(name, theirs, change, message):
    with pytest.raises(InputError, match=message):
        initial_encoder(Encoder(name=name, weights=weights_of(theirs, change), image_size=64))


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_convnext", "test_efficientnet"])
def test_its_own_weights_load_with_their_classifier(name):
    file = weights_of(name)
    loaded = initial_encoder(Encoder(name=name, weights=file, image_size=160)).backbone.state_dict()
    stored = safetensors.torch.load_file(file)
    assert all(tensor.equal(stored[key]) for key, tensor in loaded.items())


def test_a_class_token_does_not_pass_for_a_patch():
    with pytest.raises(InputError, match=r"not in patches.*encoder\.stages"):
        initial_encoder(Encoder(name="pit_ti_224", pretrained=False))
    assert initial_encoder(Encoder(name="pit_ti_224", pretrained=False, stages=(2,)))


@pytest.mark.parametrize(
    ("recipe", "setting"),
    [
        ("keyword-fusion-cpu", "model.standardise=true"),
        ("r2gen-cpu", "model.top_k=4"),
        ("cmn-cpu", "model.memory_slots=2"),
        ("lstm-cpu", "model.heads=2"),
        ("cmn-cpu", "model.flow_dropout=0.3"),
        ("cmn-cpu", "keywords.drop=0.1"),
        ("cmn-cpu", "optimizer.encoder_learning_rate=0.1"),
        ("findings-first-cpu", "decoding.beam_width=5"),
        ("findings-first-cpu", "findings.template=mine.yaml"),
        ("best-cpu", "decoding.samples=5"),
        ("best-cpu", "predictor.epochs=5"),
        ("cmn-cpu", "split.seed=3"),
    ],
)
def test_a_key_without_effect_is_refused(recipe, setting):
    message = f"{setting.partition('=')[0]} would have no effect"
    for call in (eyescribe.train, eyescribe.compare):
        with pytest.raises(InputError, match=message):
            call(recipe, "eyes", overrides=[setting])


def test_so_is_one_in_a_file_a_search_space_or_beside_init(lab, tmp_path):
    Path("mine.yaml").write_text("extends: r2gen-cpu\nmodel: {top_k: 4}")
    with pytest.raises(InputError, match="r2gen does not use it"):
        eyescribe.train("mine.yaml", "eyes")
    with pytest.raises(InputError, match=r"model\.top_k would have no effect"):
        eyescribe.tune("r2gen", "eyes", overrides=["sweep.space.model.top_k=[2,4]"])
    same = ["model={name: cmn, width: 16, feedforward: 16, layers: 1}", "encoder.image_size=96"]
    bundle = lab.bundle(tmp_path / "bundle", "cmn", *same)
    same += ["encoder.name=test_resnet", f"encoder.weights={weights_of('test_resnet')}"]
    with pytest.raises(InputError, match="--init brings its own encoder"):
        eyescribe.train("cmn", "eyes", init=bundle, overrides=same)


def test_a_key_need_matter_to_only_one_row_of_a_table():
    assert plan(["memory-ablation-cpu"], ["model.top_k=4"], "1", None)


BRIEF = ["encoder={name: test_resnet, pretrained: false, image_size: 32, frozen: true}"]
BRIEF += ["train.epochs=1", "model.width=16", "model.feedforward=16", "text.max_length=5"]


def test_the_length_is_fitted_to_the_reports_unless_they_are_to_be_cut(lab):
    split = lab.eyes.manifest.tokenizer.split
    longest = max(len(split(entry.report)) for entry in lab.eyes.reported("train"))
    run = eyescribe.train("cmn-cpu", "eyes", overrides=BRIEF)
    assert read_metadata(Path(run.model)).recipe.text.max_length == longest + 1
    cut = eyescribe.train("cmn-cpu", "eyes", overrides=[*BRIEF, "text.cut=true"])
    assert "took the end off 12 of 12 training reports" in " ".join(cut.warnings)


def test_validation_leaves_out_what_training_sees_and_counts_it(lab):
    first, second, *_ = records = list(lab.records)
    records[12] = replace(records[12], patient_id=first.patient_id)
    records[14] = replace(records[14], images=second.images)
    lab.add("leaky", records)
    lab.add("tight", [record for n, record in enumerate(records) if n not in (12, 14)])
    leaky, tight = (
        eyescribe.train("cmn-cpu", data, overrides=BRIEF) for data in ("leaky", "tight")
    )
    assert (leaky.val, leaky.constant_val_bleu4) == (tight.val, tight.constant_val_bleu4)
    assert (leaky.val_left_out, tight.val_left_out) == (2, 0)


def test_only_a_models_own_code_decides_whether_it_is_trained_again(checkout, fresh_site, tmp_path):
    shutil.copytree(checkout / "models", tmp_path / "models")

    def code_after(file, addition):
        with (tmp_path / "models/eyescribe_models" / file).open("a") as source:
            source.write(addition)
        script = "from eyescribe.training.model_code import *; print(model_code(Recipe()))"
        path = os.pathsep.join([str(tmp_path / "models"), os.environ.get("PYTHONPATH", "")])
        return fresh_site.run("-c", script, program="python", PYTHONPATH=path).stdout

    first = code_after("cmn.py", "")
    assert first == code_after("cmn.py", '# A comment.\n"""A docstring."""\n') != ""
    assert first == code_after("r2gen.py", "GATE = 2\n") == code_after("config.py", "KEY = 2\n")
    assert first != code_after("layers.py", "SCALE = 2\n")
