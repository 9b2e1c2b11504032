import pytest

from eyescribe.recipes.loading import (
    RECIPES,
    SWEEPS,
    check_continues,
    flatten,
    load_recipe,
    preset_names,
)
from eyescribe.recipes.schema import Recipe
from eyescribe.recipes.sweep import load_sweep
from eyescribe_data import InputError
from eyescribe_data.documents import described_keys
from eyescribe_models import list_models


def test_every_preset_loads_under_its_own_name():
    for name in preset_names(RECIPES):
        assert load_recipe(name).name == name
    for name in preset_names(SWEEPS):
        assert load_sweep(name).recipe.name == name


def test_every_model_has_a_published_and_a_small_recipe():
    for name in {*list_models()} - {"keyword-spotter"}:  # only its bundles are still opened
        presets = ("best-gpu", "best-cpu") if name == "statements" else (name, f"{name}-cpu")
        assert [load_recipe(preset).model.name for preset in presets] == [name, name]


def test_keywords_need_a_frozen_encoder():
    with pytest.raises(InputError, match=r"--set encoder\.frozen=true"):
        load_recipe("r2gen", ["model.keywords=true"])


def test_init_says_how_to_match_the_earlier_model():
    earlier = load_recipe("cmn-cpu", ["model.heads=2", "encoder.image_size=96"])
    with pytest.raises(InputError, match=r"add --set encoder.image_size=96 --set model.heads=2\.$"):
        check_continues(load_recipe("cmn-cpu", ["model.flow=true", "model.dropout=0.3"]), earlier)


def test_every_key_has_a_line_of_help():
    assert all(described_keys(Recipe)[key] for key in flatten(Recipe()))


def test_a_file_extends_a_preset_and_set_overrides_both(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: cmn-cpu\nmodel: {layers: 5, top_k: 3}\n")
    recipe = load_recipe(str(tmp_path / "mine.yaml"), ["model.top_k=2", "optimizer.epsilon=1e-9"])
    assert (recipe.name, recipe.model.layers, recipe.model.top_k) == ("mine", 5, 2)
    assert recipe.model.width == load_recipe("cmn-cpu").model.width
    assert recipe.optimizer.epsilon == 1e-9


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("predictor.name=cmn", "cmn predicts no keywords. These do: keyword-predictor"),
        ("train.epoch=3", "unknown key train.epoch. Did you mean train.epochs"),
        ("trian.epochs=3", "unknown key trian.epochs. Did you mean train.epochs"),
        ("model.memory=3", "Did you mean model.memory_size"),
        ("model.name=cnm", "unknown model cnm"),
        ("train.epochs=0", "train.epochs: Input should be greater than 0"),
        ("train.epochs", "needs a value"),
        ("model.top_k=9999", "exceeds memory_size"),
        ("model.heads=7", "multiple of heads"),
        ("optimizer.learning_rate=.nan", "finite"),
        ("model={name: mia, flow: true}", "mia has no flow switch"),
        ("keywords.thresholds=[]", "at least 1"),
        ("keywords.thresholds=1.5", "less than 1"),
        ("split.shares=[0.8,0.1,0.2]", "add up to 1"),
        ("encoder.stages=[3,1]", "ascending"),
        ("decoding.samples=65", "less than or equal to 64"),
        ("format_version=2", "Upgrade"),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(InputError, match=message):
        load_recipe("cmn-cpu", [assignment])


def test_fixing_a_key_takes_it_out_of_the_search():
    sweep = load_sweep("cmn", ["optimizer.learning_rate=0.001", "sweep.grid=true"])
    assert list(sweep.search.space) == ["model.layers", "model.memory_size", "model.top_k"]
    assert sweep.trials == 3 * 4 * 3


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("sweep.grid=true", "a grid needs a list"),
        ("sweep.space.model.layer=[1,2]", "Did you mean model.layers"),
        ("sweep.space.model.top_k=[8,200]", r"top_k \(200\) exceeds memory_size \(64\)"),
        ("sweep.space.encoder.image_size=[64,96]", "cannot vary"),
        ("sweep.space.keywords.thresholds=[0.3,0.5]", "every trial is scored at each"),
        ("sweep.space.model.name=[cmn,mia]", "one sweep for each kind"),
        ("sweep.trails=3", "Did you mean sweep.trials"),
    ],
)
def test_a_sweep_that_would_fail_midway_is_refused_first(assignment, message):
    with pytest.raises(InputError, match=message):
        load_sweep("cmn", [assignment])


def test_a_keyword_predictor_trains_in_its_generators_precision():
    recipe = load_recipe("keyword-fusion", ["train.precision=float32"])
    assert recipe.for_keywords().train.precision == "float32"
