"""Refusing a setting that the user wrote and that would change nothing."""

from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from eyescribe.recipes.loading import flatten, load_recipe, read_content
from eyescribe.recipes.schema import Recipe
from eyescribe_data.documents import read_yaml
from eyescribe_data.errors import InputError
from eyescribe_models import ModelConfig, build_model


def stated_keys(recipe: Recipe, reference: str, presets: Path | None = None) -> set[str]:
    """The keys in which a recipe differs from its preset, which may inherit unused ones."""
    if reference.lower().endswith((".yaml", ".yml")):
        extends = read_yaml(Path(reference)).get("extends")
        preset = load_recipe(str(extends)) if extends else Recipe()
    elif presets:
        content = read_content(reference, presets)
        preset = Recipe.model_validate({k: v for k, v in content.items() if k != "sweep"})
    else:
        preset = load_recipe(reference)
    values = flatten(recipe)
    return {key for key, value in flatten(preset).items() if values[key] != value}


def check_effect(
    stated: Collection[str], recipes: Sequence[Recipe], earlier: Recipe | None = None
) -> None:
    """Refuse a key that matters to none of the recipes. `earlier` is that of an --init model."""
    if any(recipe.allow_unused for recipe in recipes):
        return
    for key in sorted(stated):
        if all(_why_unused(key, recipe, earlier) for recipe in recipes):
            raise InputError(
                f"{key} would have no effect: {_why_unused(key, recipes[0], earlier)}. Leave it "
                "out, or add --set allow_unused=true."
            )


def _why_unused(key: str, recipe: Recipe, earlier: Recipe | None) -> str | None:
    section, _, name = key.partition(".")
    model, traits, samples = recipe.model.name, recipe.traits, recipe.decoding.samples
    if section == "model" and name not in ("name", "keywords", "flow"):
        return None if name in _keys_read(recipe.model) else f"{model} does not use it"
    if key == "findings.template" or key.endswith("sensitivity"):
        return f"{model} is no findings head" if traits.decodes or not traits.decides else None
    if key in ("encoder.weights", "encoder.pretrained", "encoder.mean", "encoder.std") and earlier:
        same = getattr(recipe.encoder, name) == getattr(earlier.encoder, name)
        return None if same else "--init brings its own encoder"
    reasons = {
        f"{model} writes no reports": not traits.writes
        and (section == "text" or (section == "decoding" and name != "batch_size")),
        f"{model} has no decoder, as findings-first-cpu has": recipe.composes
        and (section == "text" or (section == "decoding" and name != "batch_size")),
        "the head is the whole model, so set its keys in `model`, `optimizer` and `train`": (
            recipe.composes and section == "predictor"
        ),
        f"{model} reads no keywords": not traits.reads_keywords
        and (section == "predictor" or key in ("keywords.drop", "keywords.swap")),
        f"{model} has its own head, which chooses its own thresholds": traits.decides
        and (section == "keywords" or key == "predictor.name"),
        f"{model} learns no findings from reports": section == "findings" and not traits.writes,
        f"{model} has no keywords": section == "keywords" and not recipe.has_keywords,
        f"{model} is no findings head": key == "train.repeat_dropout"
        and (traits.decodes or not traits.decides),
        "the encoder is frozen": recipe.encoder.frozen
        and key in ("optimizer.encoder_learning_rate", "encoder.tuned_blocks"),
        "the encoder is fine-tuned": key == "encoder.bfloat16" and not recipe.encoder.frozen,
        "decoding.samples takes the beam's place": key == "decoding.beam_width" and samples > 0,
        "decoding.samples is 0": key == "decoding.recall_weight" and not samples,
        "`crossval --include-test` sets it": key == "split.include_test",
        "split.random is false": not recipe.split.random
        and (key == "split.shares" or (key == "split.seed" and not recipe.split.folds)),
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


@cache
def _keys_read(config: ModelConfig) -> set[str]:
    """Seen by building the model without weights, so that a new model need declare nothing."""
    import torch

    read = set()

    class Watched(ModelConfig):
        def __getattribute__(self, name: str) -> Any:
            read.add(name)
            return getattr(config, name)

    with torch.device("meta"):
        build_model(object.__new__(Watched), channels=8, classes=8)
    return read
