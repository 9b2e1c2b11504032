"""From a preset's name or a file, and `--set` overrides, to a checked recipe."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from eyescribe.recipes.schema import Recipe
from eyescribe_data.documents import parse, read_yaml
from eyescribe_data.errors import InputError, nearest

RECIPES = Path(__file__).parent / "presets"
SWEEPS = Path(__file__).parent / "sweeps"


def preset_names(folder: Path) -> list[str]:
    return sorted(file.stem for file in folder.glob("*.yaml"))


def load_recipe(reference: str, assignments: Sequence[str] = ()) -> Recipe:
    content = override(read_content(reference, RECIPES), parse_assignments(assignments))
    return parse(Recipe, content, f"Recipe {reference}")


def vary(recipe: Recipe, values: Mapping[str, Any]) -> Recipe:
    return parse(Recipe, override(recipe.model_dump(), values), f"Recipe {recipe.name}")


def read_content(reference: str, presets: Path) -> dict[str, Any]:
    """A file's keys, on top of the preset that it `extends`."""
    is_file = reference.lower().endswith((".yaml", ".yml"))
    path = Path(reference) if is_file else _preset(reference, presets)
    content = read_yaml(path)
    if "extends" in content:
        base = read_content(_preset(str(content.pop("extends")), RECIPES).stem, RECIPES)
        del base["name"]
        for key, value in content.items():
            both_sections = isinstance(value, dict) and isinstance(base.get(key), dict)
            base[key] = base[key] | value if both_sections else value
        content = base
    return {"name": path.stem} | content


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment} needs a value, as in --set train.epochs=5.")
        try:
            values[key.strip()] = yaml.safe_load(text)
        except yaml.YAMLError:
            raise InputError(f"--set {assignment}: the value is not valid YAML.") from None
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


def _preset(name: str, folder: Path) -> Path:
    if name not in preset_names(folder):
        kind = "sweep" if folder == SWEEPS else "recipe"
        raise InputError(
            f"Unknown {kind} {name}. {nearest(name, preset_names(folder))} "
            "A file's name must end in .yaml."
        )
    return folder / f"{name}.yaml"
