"""`recipes`."""

from typing import Annotated

import typer

from eyescribe.cli.console import AsJson, command, table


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
            output.show({"recipe": values}, table(["Key", "Value", "Meaning"], rows))
            return
        singles, sweeps = preset_names(RECIPES), preset_names(SWEEPS)
        output.show(
            {"recipes": singles, "sweeps": sweeps, "tables": table_names()},
            table(["Recipe", ""], [[n, load_recipe(n).description] for n in singles]),
            table(["Sweep", ""], [[n, load_sweep(n).recipe.description] for n in sweeps]),
            table(
                ["Table", ""],
                [[f"{n}[{SMALL}]", load_table(n).description] for n in preset_names(TABLES)],
            ),
        )
