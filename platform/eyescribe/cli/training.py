"""`recipes`, `train` and `tune`."""

from typing import Annotated

import typer

import eyescribe
from eyescribe.cli.console import AsJson, Assignments, Fresh, SeveralData, command
from eyescribe.scoring.display import TextTable


def recipes(
    name: Annotated[str | None, typer.Argument(help="Show every key of this recipe.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the preset recipes, sweeps and tables, or show one recipe."""
    with command(as_json) as output:
        from eyescribe.comparison.plan import SMALL, TABLES, load_table, table_names
        from eyescribe.recipes.loading import RECIPES, SWEEPS, flatten, load_recipe, preset_names
        from eyescribe.recipes.schema import Recipe
        from eyescribe.recipes.sweep import load_sweep
        from eyescribe_data.documents import described_keys

        if name:
            values, meanings = flatten(load_recipe(name)), described_keys(Recipe)
            rows = [[key, value, meanings[key]] for key, value in values.items()]
            output.show({"recipe": values}, TextTable(["Key", "Value", "Meaning"], rows))
            return
        singles, sweeps = preset_names(RECIPES), preset_names(SWEEPS)
        output.show(
            {"recipes": singles, "sweeps": sweeps, "tables": table_names()},
            TextTable(["Recipe", ""], [[n, load_recipe(n).description] for n in singles]),
            TextTable(["Sweep", ""], [[n, load_sweep(n).recipe.description] for n in sweeps]),
            TextTable(
                ["Table", ""],
                [[f"{n}[{SMALL}]", load_table(n).description] for n in preset_names(TABLES)],
            ),
        )


def train(
    recipe: Annotated[str, typer.Argument(help="A preset's name or a .yaml file.")],
    data: SeveralData,
    init: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Continue from this model's weights.")
    ] = None,
    assignments: Assignments = None,
    name: Annotated[str | None, typer.Option(help="Register the model under this name.")] = None,
    fresh: Fresh = False,
    as_json: AsJson = False,
) -> None:
    """Train one model, and keep its best epoch on validation."""
    with command(as_json) as output:
        output.show_result(
            eyescribe.train(recipe, data, init=init, overrides=assignments, name=name, fresh=fresh)
        )


def tune(
    sweep: Annotated[str, typer.Argument(help="A preset's name or a .yaml file.")],
    data: Annotated[
        list[str] | None,
        typer.Option(help="A dataset, by default a synthetic one; may be repeated."),
    ] = None,
    assignments: Assignments = None,
    name: Annotated[str | None, typer.Option(help="By default DATASET-SWEEP.")] = None,
    fresh: Fresh = False,
    as_json: AsJson = False,
) -> None:
    """Run a sweep and register its winner."""
    with command(as_json) as output:
        output.show_result(
            eyescribe.tune(sweep, data, overrides=assignments, name=name, fresh=fresh)
        )
