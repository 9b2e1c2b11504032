"""`recipes`, `train` and `tune`."""

import logging
from typing import TYPE_CHECKING, Annotated, Any

import typer

from eyescribe.cli.console import AsJson, Data, Output, command, table

if TYPE_CHECKING:
    from eyescribe.recipes.sweep import Sweep
    from eyescribe.settings import Settings
    from eyescribe.tracking.runs import TrainingRun
    from eyescribe_data.dataset import Dataset

Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a recipe key.")
]

log = logging.getLogger(__name__)


def recipes(
    name: Annotated[str | None, typer.Argument(help="Show every key of this recipe.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the preset recipes and sweeps, or show one recipe."""
    with command(as_json) as output:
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
            {"recipes": singles, "sweeps": sweeps},
            table(["Recipe", ""], [[n, load_recipe(n).description] for n in singles]),
            table(["Sweep", ""], [[n, load_sweep(n).recipe.description] for n in sweeps]),
        )


def train(
    recipe: Annotated[str, typer.Argument(help="A preset's name or a .yaml file.")],
    data: Data,
    assignments: Assignments = None,
    name: Annotated[str | None, typer.Option(help="Register the model under this name.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train one model, and keep its best epoch on validation."""
    with command(as_json) as output:
        from eyescribe.cluster.connection import connect
        from eyescribe.recipes.loading import load_recipe
        from eyescribe.settings import Settings

        settings = Settings.from_environment()
        loaded = load_recipe(recipe, assignments or ())
        dataset = open_for_training(settings, data, name)
        with connect(settings):
            from eyescribe.training.single import train_once

            run = train_once(loaded, dataset, settings)
        result, lines = _deliver(run, settings, name)
        output.show(
            {"run_id": run.id, "resumed_from_epoch": run.resumed_from_epoch, **result},
            f"Run: {run.id}",
            *lines,
        )


def tune(
    sweep: Annotated[str, typer.Argument(help="A preset's name or a .yaml file.")],
    data: Annotated[str | None, typer.Option(help="A dataset; by default a synthetic one.")] = None,
    assignments: Assignments = None,
    name: Annotated[str | None, typer.Option(help="By default DATASET-SWEEP.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run a sweep and register its winner."""
    with command(as_json) as output:
        from eyescribe.cluster.connection import connect
        from eyescribe.recipes.sweep import load_sweep
        from eyescribe.settings import Settings
        from eyescribe.synthetic import DEFAULT

        settings = Settings.from_environment()
        loaded = load_sweep(sweep, assignments or ())
        if data is None:
            log.info("No --data was given, so this sweep uses the generated set %s.", DEFAULT)
        dataset = open_for_training(settings, DEFAULT if data is None else data, name)
        with connect(settings):
            sweep_and_register(loaded, dataset, settings, name, output)


def open_for_training(settings: "Settings", data: str, name: str | None) -> "Dataset":
    """Everything that can be refused before a cluster is started."""
    from eyescribe.synthetic import open_dataset
    from eyescribe_data.store import check_name

    if name is not None:
        check_name(name)
    dataset = open_dataset(settings.datasets, data)
    training, validation = dataset.reported("train"), dataset.reported("val")
    log.info(f"{dataset.manifest.label}: {len(training)} training, {len(validation)} validation")
    return dataset


def sweep_and_register(
    sweep: "Sweep", dataset: "Dataset", settings: "Settings", name: str | None, output: Output
) -> str:
    """Returns the winner's registered name."""
    from eyescribe.recipes.loading import flatten
    from eyescribe.references import default_name
    from eyescribe.training.sweep import run_sweep

    finished = run_sweep(sweep, dataset, settings)
    name = name or default_name(dataset.manifest.name, sweep.recipe.name)
    result, lines = _deliver(finished.winner, settings, name)
    keys = list(sweep.search.space)
    trials, rows = [], []
    for run in finished.trials:
        params = {key: flatten(run.job.recipe)[key] for key in keys}
        bleu4 = run.best.scores["bleu4"] if run.epochs else None
        facts = {"outcome": run.outcome, "epochs": len(run.epochs), "val_bleu4": bleu4}
        trials.append({"run_id": run.id, "params": params, **facts})
        rows.append([run.name, *params.values(), *facts.values()])
    header = ["", *(key.rpartition(".")[2] for key in keys), "Outcome", "Epochs", "Val BLEU-4"]
    output.show(
        {"run_id": finished.run_id, "trials": trials, "winner": finished.winner.id, **result},
        table(header, rows),
        f"Winner: {finished.winner.name} of sweep {finished.run_id}",
        *lines,
    )
    return name


def _deliver(
    run: "TrainingRun", settings: "Settings", name: str | None
) -> tuple[dict[str, Any], list[str]]:
    """A finished run as JSON and as lines, after registering it if it has a name."""
    from eyescribe.tracking.registry import Registry

    registry, best = Registry(settings), run.best
    warnings = run.warnings() + run.job.card.caveats()
    result: dict[str, Any] = {
        "model": str(registry.bundle_of(run.id)),
        "best_epoch": best.epoch,
        "val": best.scores,
        "constant_val_bleu4": run.job.constant_bleu4,
        "registered": None,
        "warnings": warnings,
    }
    lines = [
        f"Validation BLEU-4: {best.scores['bleu4']:.3f} at epoch {best.epoch} "
        f"(one constant report: {run.job.constant_bleu4:.3f})",
        f"Bundle: {result['model']}",
    ]
    if name:
        version, aliases = registry.register(name, run.id, warnings)
        result["registered"] = {"name": name, "version": version, "aliases": aliases}
        lines.append(f"Registered: {name} version {version}, as @{' and @'.join(aliases)}")
    return result, lines
