"""From a command's words to tables of checked recipes and bundles."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from eyescribe.data.datasets import folds_of, for_training
from eyescribe.inference.bundle import for_scoring, read_metadata
from eyescribe.recipes.effect import check_effect, stated_keys
from eyescribe.recipes.loading import (
    RECIPES,
    Overrides,
    load_recipe,
    parse_overrides,
    preset_names,
    vary,
)
from eyescribe.recipes.schema import Recipe
from eyescribe.registry.references import find_bundle
from eyescribe.settings import Settings
from eyescribe.tracking.layout import RUN_ID
from eyescribe_data.dataset import Dataset
from eyescribe_data.documents import Document, Section, parse, read_yaml
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.findings.lexicon import Lexicon, load_lexicon
from eyescribe_data.record import Split

TABLES = Path(__file__).parent / "presets"
SMALL = "-cpu"
MAX_SEEDS = 20

Keywords = Literal["predicted", "own"]
Origin = Recipe | Path
"""Of a model: a recipe that may need training, or a bundle."""


class RowFile(Section):
    name: str
    recipe: str
    set: dict[str, Any] = Field(default_factory=dict)
    keywords: Keywords | None = None
    """By default the table's."""


class TableFile(Document):
    title: str
    description: str = ""
    keywords: Keywords = "predicted"
    """`own` writes from each record's expert or derived keywords."""
    rows: tuple[RowFile, ...] = Field(min_length=1)


@dataclass(frozen=True)
class Contender:
    name: str
    origins: tuple[Origin, ...]
    """One for each seed."""
    keywords: Keywords = "predicted"


@dataclass(frozen=True)
class TablePlan:
    title: str
    description: str
    contenders: list[Contender]
    """The last is the subject: the others are tested against it."""


def table_names() -> list[str]:
    return [name + size for name in preset_names(TABLES) for size in ("", SMALL)]


def load_table(reference: str) -> TableFile:
    """A preset's name that ends in -cpu has the small recipes."""
    is_preset = reference in table_names()
    path = TABLES / f"{reference.removesuffix(SMALL)}.yaml" if is_preset else Path(reference)
    table = parse(TableFile, read_yaml(path), f"Table {reference}")
    if not (is_preset and reference.endswith(SMALL)):
        return table
    rows = tuple(row.model_copy(update={"recipe": row.recipe + SMALL}) for row in table.rows)
    return table.model_copy(update={"rows": rows})


def plan(
    items: Sequence[str],
    overrides: Overrides,
    seeds: str | Sequence[int],
    settings: Settings,
    folds: int | None = None,
) -> list[TablePlan]:
    """A table for each that is named, and one more for the loose recipes and models."""

    recipes, for_all = [], set()

    def seeded(reference: str, own: dict[str, Any]) -> tuple[Origin, ...]:
        recipe = vary(load_recipe(reference, overrides), own)
        # A key of --set need matter to only one of the recipes, and a row's own to that row.
        stated = stated_keys(recipe, reference)
        overridden = set(parse_overrides(overrides))
        shared = {key for key in stated if overridden & {key, key.partition(".")[0]}}
        check_effect(stated - shared, [recipe])
        recipes.append(recipe)
        for_all.update(shared)
        return tuple(vary(recipe, {"train.seed": n}) for n in _seeds(seeds, recipe.train.seed))

    tables, loose = [], []
    for item in dict.fromkeys(items):
        is_file = item.lower().endswith((".yaml", ".yml"))
        if item in table_names() or (is_file and "rows" in read_yaml(Path(item))):
            table = load_table(item)
            contenders = [
                Contender(row.name, seeded(row.recipe, row.set), row.keywords or table.keywords)
                for row in table.rows
            ]
            tables.append(TablePlan(table.title, table.description, contenders))
        elif is_file or item in preset_names(RECIPES):
            loose.append(Contender(Path(item).stem, seeded(item, {})))
        elif "@" in item or Path(item).is_dir() or RUN_ID.fullmatch(item):
            loose.append(Contender(item, (find_bundle(item, settings),)))
        else:
            hint = nearest(item, table_names() + preset_names(RECIPES))
            raise InputError(f"{item} is no table, recipe or model. {hint}")
    check_effect(for_all - ({"split.seed"} if folds else set()), recipes)
    return tables + ([TablePlan("Comparison", "", loose)] if loose else [])


def _seeds(asked: str | Sequence[int], first: int) -> Sequence[int]:
    """A list, or as text a count or a list."""
    seeds: Sequence[int] = [] if isinstance(asked, str) else [*dict.fromkeys(asked)]
    if isinstance(asked, str) and re.fullmatch(r"\d{1,9}(,\d{1,9})*", asked.replace(" ", "")):
        numbers = [*map(int, asked.replace(" ", "").split(","))]
        seeds = [*dict.fromkeys(numbers)] if numbers[1:] else range(first, first + numbers[0])
    if not 1 <= len(seeds) <= MAX_SEEDS:
        raise InputError(f"--seeds takes a count up to {MAX_SEEDS}, or a list such as 1,5,9.")
    return seeds


def origins_of(tables: Sequence[TablePlan]) -> list[Origin]:
    every = (origin for table in tables for row in table.contenders for origin in row.origins)
    return list(dict.fromkeys(every))


def shared_lexicon(tables: Sequence[TablePlan]) -> Lexicon | None:
    """The lexicon that reads all rows: that of the last recipe or model to name one."""
    for origin in reversed(origins_of(tables)):
        if not isinstance(origin, Path):
            if origin.findings.lexicon:
                return load_lexicon(origin.findings.lexicon)
        elif (metadata := read_metadata(origin)).recipe.findings.lexicon and metadata.labels:
            return metadata.labels.lexicon
    return None


def check(
    tables: Sequence[TablePlan], dataset: Dataset, split: Split, folds: int | None = None
) -> None:
    """Refuses now what would fail after hours of training."""
    views: dict[Origin, Dataset] = {}
    for origin in origins_of(tables):
        if isinstance(origin, Path) and folds:
            raise InputError("--folds trains each fold anew, so it takes recipes and no models.")
        if isinstance(origin, Path):
            metadata = read_metadata(origin)
            recipe, views[origin] = metadata.recipe, for_scoring(dataset, metadata, split)
        elif folds:
            recipe, views[origin] = folds_of(dataset, origin, folds)[0]
        else:
            recipe, views[origin] = origin, for_training(dataset, origin)
        if not recipe.traits.writes:
            raise InputError(
                f"{recipe.name} writes no reports. Score it with `eyescribe evaluate`."
            )
        views[origin].reported(split)
    if len({(view.resplit, view.assigned) for view in views.values()}) > 1:
        raise InputError(
            "These models draw different splits, so they share no test records. "
            "Give them the same `split` settings."
        )
