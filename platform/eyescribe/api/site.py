"""`doctor`, `rollback` and `list_recipes`."""

from dataclasses import asdict

from eyescribe.api.calls import checked, open_settings
from eyescribe.cluster.connect import connect
from eyescribe.cluster.placement import live_nodes, nodes_at_most
from eyescribe.recipes.loading import RECIPES, SWEEPS, flatten, load_recipe, preset_names
from eyescribe.recipes.schema import Recipe, Scaling
from eyescribe.recipes.sweep import load_sweep
from eyescribe.scoring.display import Shown, TextTable
from eyescribe_data.documents import described_keys


@checked
def doctor() -> Shown:
    """Check that every node reaches the storage and MLflow, and that its GPUs run the models."""

    settings = open_settings()
    settings.storage.require()
    with connect(settings):
        from eyescribe.cluster.doctor import inspect_nodes, problems_of

        reports = inspect_nodes(settings, gpus=True, models=True)
        nodes = nodes_at_most(Scaling()) or live_nodes()
    cpus, gpus = (sum(node.get(key, 0) for node in nodes) for key in ("CPU", "GPU"))
    problems = problems_of(reports)
    rows = [[r.address, r.cpus, r.gpus, "no" if r.problems else "yes"] for r in reports]
    return Shown(
        {
            "ready": not problems,
            "nodes": [asdict(report) for report in reports],
            "capacity": {"nodes": len(nodes), "cpus": cpus, "gpus": gpus},
        },
        TextTable(["Node", "CPUs", "GPUs", "Ready"], rows),
        f"At most {len(nodes)} node(s), {cpus:g} CPUs and {gpus:g} GPUs.",
        *(problems or [f"Every node reaches MLflow and {settings.storage}."]),
    )


@checked
def rollback(name: str) -> Shown:
    """Give @champion back to the version that had it before the last promotion."""
    from eyescribe.registry.models import Registry
    from eyescribe.registry.promotion import roll_back

    name = name.removesuffix("@champion")
    move = roll_back(Registry(open_settings()), name)
    return Shown(
        {"name": name} | move.model_dump(include={"version", "previous"}),
        f"Version {move.version} of {name} is its @champion again, after {move.previous}.",
    )


@checked
def list_recipes(name: str | None = None) -> Shown:
    """List the preset recipes, sweeps and tables, or show one recipe."""
    from eyescribe.comparison.plan import SMALL, TABLES, load_table, table_names

    if name:
        values, meanings = flatten(load_recipe(name)), described_keys(Recipe)
        rows = [[key, value, meanings[key]] for key, value in values.items()]
        return Shown({"recipe": values}, TextTable(["Key", "Value", "Meaning"], rows))
    singles, sweeps = preset_names(RECIPES), preset_names(SWEEPS)
    return Shown(
        {"recipes": singles, "sweeps": sweeps, "tables": table_names()},
        TextTable(["Recipe", ""], [[n, load_recipe(n).description] for n in singles]),
        TextTable(["Sweep", ""], [[n, load_sweep(n).recipe.description] for n in sweeps]),
        TextTable(
            ["Table", ""],
            [[f"{n}[{SMALL}]", load_table(n).description] for n in preset_names(TABLES)],
        ),
    )
