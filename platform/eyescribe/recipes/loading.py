"""From a preset's name or a file, and `--set` overrides, to a checked recipe."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from eyescribe.recipes.schema import Recipe
from eyescribe_data.documents import parse, parse_yaml, read_yaml
from eyescribe_data.errors import InputError, nearest, shortened

RECIPES = Path(__file__).parent / "presets"
SWEEPS = Path(__file__).parent / "sweeps"

# These change no weight's meaning. Layers that the two switches add start afresh.
_FREE = {"dropout", "feature_dropout", "patch_dropout", "flow_dropout"}
_FREE |= {"top_k", "keywords", "flow", "patch_grid"}

Overrides = Mapping[str, Any] | Sequence[str]
"""Values by dotted key, or the KEY=VALUE texts of `--set`."""
Moved = Mapping[str, str]
"""For some presets, another to read in their place."""


def preset_names(folder: Path) -> list[str]:
    return sorted(file.stem for file in folder.glob("*.yaml"))


def load_recipe(reference: str, overrides: Overrides = (), moved: Moved | None = None) -> Recipe:
    content = override(read_content(reference, RECIPES, moved), parse_overrides(overrides))
    return parse(Recipe, content, f"Recipe {reference}")


def vary(recipe: Recipe, values: Mapping[str, Any]) -> Recipe:
    return parse(Recipe, override(recipe.model_dump(), values), f"Recipe {recipe.name}")


def read_content(reference: str, presets: Path, moved: Moved | None = None) -> dict[str, Any]:
    """A file's keys, on top of the preset that it `extends`."""
    is_file = reference.lower().endswith((".yaml", ".yml"))
    path = Path(reference) if is_file else _preset(reference, presets)
    content = read_yaml(path.with_stem(moved[reference]) if moved and reference in moved else path)
    if "extends" in content:
        base = read_content(_preset(str(content.pop("extends")), RECIPES).stem, RECIPES, moved)
        del base["name"]
        for key, value in content.items():
            both_sections = isinstance(value, dict) and isinstance(base.get(key), dict)
            base[key] = base[key] | value if both_sections else value
        content = base
    return {"name": path.stem} | content


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    if isinstance(overrides, Mapping):
        return {k: str(v) if isinstance(v, Path) else v for k, v in overrides.items()}
    values = {}
    for assignment in overrides:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment} needs a value, as in --set train.epochs=5.")
        values[key.strip()] = parse_yaml(text, f"--set {shortened(assignment)}")
    return values


def override(content: dict[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    content = copy.deepcopy(content)
    for key, value in values.items():
        # What follows `sweep.space.` is one key, dots and all.
        *sections, last = key.split(".", 2)
        target = content
        for section in sections:
            if not isinstance(target.get(section), dict):
                target[section] = {}
            target = target[section]
        target[last] = value
    return content


def flatten(recipe: Recipe) -> dict[str, Any]:
    """Every setting by its dotted key."""
    return {
        f"{section}.{key}": value
        for section, values in recipe.model_dump(mode="json").items()
        if isinstance(values, dict)
        for key, value in values.items()
    }


def deciding_settings(recipe: Recipe) -> dict[str, str]:
    """The settings that decide what is learned, as text, which is how runs store them."""
    flat = flatten(recipe)
    return {k: str(v) for k, v in flat.items() if not k.startswith(("scaling.", "tracking."))}


def identity_of(recipe: Recipe) -> object:
    """Settings at their defaults are left out, so that a release's new key changes nothing."""
    return sorted(deciding_settings(recipe).items() - deciding_settings(Recipe()).items())


def changed_settings(
    wanted: Mapping[str, str], stored: Mapping[str, str], defaults: Mapping[str, str]
) -> dict[str, str | None]:
    """The stored values that differ from the wanted ones.

    A key that is not stored was added by a later release, so the stored run had its default.
    """
    had = {key: stored.get(key, defaults.get(key)) for key in wanted}
    return {key: value for key, value in had.items() if value != wanted[key]}


def _preset(name: str, folder: Path) -> Path:
    if name not in preset_names(folder):
        kind = "sweep" if folder == SWEEPS else "recipe"
        raise InputError(
            f"Unknown {kind} {name}. {nearest(name, preset_names(folder))} "
            "A file's name must end in .yaml."
        )
    return folder / f"{name}.yaml"


def check_continues(recipe: Recipe, earlier: Recipe) -> None:
    """Refuses a recipe that cannot start from the weights of the earlier one."""
    new, old = flatten(recipe), flatten(earlier)
    shaping = ("name", "image_size", "stages", "grid", "trim")
    fixed = {f"encoder.{key}": old[f"encoder.{key}"] for key in shaping}
    if recipe.traits.decodes and earlier.traits.decodes:
        keys = (f"model.{name}" for name in vars(recipe.model) if name not in _FREE)
        fixed |= {key: old[key] for key in keys}
    if recipe.has_keywords and earlier.has_keywords:
        section = "predictor" if recipe.traits.decodes else "model"
        theirs = earlier.for_keywords().model
        if recipe.traits.decides != earlier.traits.decides:
            raise InputError(
                f"--init names a model of another kind. Train its recipe ({earlier.name}), or "
                "leave out --init."
            )
        fixed[f"{section}.feedforward"] = theirs.feedforward
        fixed |= {} if recipe.traits.decides else {f"{section}.name": theirs.name}
    if differing := {key: value for key, value in fixed.items() if new[key] != value}:
        settings = (f"--set {k}={'null' if v is None else v}" for k, v in differing.items())
        raise InputError(
            f"--init names a model of another shape. Train its recipe ({earlier.name}), "
            f"or add {' '.join(settings)}."
        )
