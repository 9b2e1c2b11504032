"""`recipes`, `train` and `tune`."""

from typing import Annotated

import typer

import eyescribe
from eyescribe.cli.console import AsJson, Assignments, Fresh, SeveralData, command


def recipes(
    name: Annotated[str | None, typer.Argument(help="Show every key of this recipe.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the preset recipes, sweeps and tables, or show one recipe."""
    with command(as_json) as output:
        output.show_result(eyescribe.list_recipes(name))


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
