"""`train` and `tune`."""

import logging
from typing import TYPE_CHECKING, Annotated, Any

import typer

from eyescribe.cli.console import AsJson, Data, Output, command, open_settings, table

if TYPE_CHECKING:
    from eyescribe.recipes.schema import Recipe
    from eyescribe.recipes.sweep import Sweep
    from eyescribe.settings import Settings
    from eyescribe.tracking.training_run import TrainingRun
    from eyescribe.training.resuming import Unfinished
    from eyescribe_data.store import Dataset

Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a recipe key.")
]
Fresh = Annotated[
    bool, typer.Option("--fresh", help="Give up an unfinished one, instead of resuming it.")
]

log = logging.getLogger(__name__)


def train(
    recipe: Annotated[str, typer.Argument(help="A preset's name or a .yaml file.")],
    data: Data,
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
        from eyescribe.bundle import read_card
        from eyescribe.cluster.connection import connect
        from eyescribe.recipes.continuing import check_continues
        from eyescribe.recipes.loading import load_recipe
        from eyescribe.references import find_bundle

        settings = open_settings()
        loaded = load_recipe(recipe, assignments or ())
        if loaded.without_reports and not _has_reports(settings, data):
            log.info(f"{data} has no reports, so {loaded.without_reports} is trained.")
            loaded = load_recipe(loaded.without_reports, assignments or ())
        dataset = open_for_training(settings, data, loaded, name)
        earlier = None if init is None else find_bundle(init, settings)
        if earlier:
            check_continues(loaded, read_card(earlier).recipe)
        with connect(settings):
            from eyescribe.training.resuming import Unfinished
            from eyescribe.training.single import train_once

            unfinished = Unfinished.DISCARD if fresh else Unfinished.RESUME
            run = train_once(loaded, dataset, settings, unfinished, earlier)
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
    fresh: Fresh = False,
    as_json: AsJson = False,
) -> None:
    """Run a sweep and register its winner."""
    with command(as_json) as output:
        from eyescribe.cluster.connection import connect
        from eyescribe.recipes.sweep import load_sweep
        from eyescribe.synthetic import DEFAULT

        settings = open_settings()
        loaded = load_sweep(sweep, assignments or ())
        if data is None:
            log.info("No --data was given, so this sweep uses the generated set %s.", DEFAULT)
        dataset = open_for_training(
            settings, DEFAULT if data is None else data, loaded.recipe, name
        )
        with connect(settings):
            from eyescribe.training.resuming import Unfinished

            unfinished = Unfinished.DISCARD if fresh else Unfinished.RESUME
            sweep_and_register(loaded, dataset, settings, unfinished, name, output)


def _has_reports(settings: "Settings", data: str) -> bool:
    from eyescribe.synthetic import open_dataset

    return any(entry.report for entry in open_dataset(settings.datasets, data).entries)


def open_for_training(
    settings: "Settings", data: str, recipe: "Recipe", name: str | None
) -> "Dataset":
    """Everything that can be refused before a cluster is started."""
    from eyescribe.corpus import for_training, scored
    from eyescribe.synthetic import open_dataset
    from eyescribe_data.store import check_name

    if name is not None:
        check_name(name)
    dataset = for_training(open_dataset(settings.datasets, data), recipe)
    training, validation = (len(scored(dataset, recipe, split)) for split in ("train", "val"))
    derived = ", with keywords derived from the reports" if dataset.lexicon else ""
    log.info(f"{dataset.manifest.label}: {training} training, {validation} validation{derived}")
    return dataset


def sweep_and_register(
    sweep: "Sweep",
    dataset: "Dataset",
    settings: "Settings",
    unfinished: "Unfinished",
    name: str | None,
    output: Output,
) -> str:
    """Returns the winner's registered name."""
    from eyescribe.recipes.loading import flatten
    from eyescribe.references import default_name
    from eyescribe.training.sweep import run_sweep

    finished = run_sweep(sweep, dataset, settings, unfinished)
    name = name or default_name(dataset.manifest.name, sweep.recipe.name)
    result, lines = _deliver(finished.winner, settings, name)
    keys, objective = list(sweep.search.space), finished.winner.job.objective
    trials, rows = [], []
    for run in finished.trials:
        params = {key: flatten(run.job.recipe)[key] for key in keys}
        best = run.best.validation if run.epochs else None
        facts: dict[str, Any] = {"outcome": run.outcome, "epochs": len(run.epochs)}
        facts |= {"threshold": best and best.threshold} if sweep.recipe.has_keywords else {}
        facts[f"val_{objective.key}"] = run.score if best else None
        trials.append({"run_id": run.id, "params": params, **facts})
        rows.append([run.name, *params.values(), *facts.values()])
    header = ["", *(key.rpartition(".")[2] for key in keys), "Outcome", "Epochs"]
    header += [*(["τ"] if sweep.recipe.has_keywords else []), f"Val {objective.label}"]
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
    from eyescribe.caveats import model_warnings
    from eyescribe.tracking.registry import Registry

    registry, job, best = Registry(settings, run.client), run.job, run.best
    objective, validation = job.objective, best.validation
    warnings = run.warnings() + model_warnings(job.card)
    # Before the download, which does not wait for a server that is down.
    registered = registry.register(name, run.id, warnings) if name else None
    result: dict[str, Any] = {
        "model": str(registry.bundle_of(run.id)),
        "best_epoch": best.epoch,
        "val": validation.scores,
        f"constant_val_{objective.key}": job.constant,
        "threshold": validation.threshold,
        **job.coverage,
        "registered": None,
        "warnings": warnings,
    }
    how = " with predicted keywords" if job.first else ""
    how += f" at τ {validation.threshold}" if job.card.keywords else ""
    lines = [
        f"Validation {objective.label}{how}: {run.score:.3f} at epoch {best.epoch} "
        f"({objective.constant}: {job.constant:.3f})"
    ]
    if job.card.keywords and (own := validation.with_own_keywords):
        origin = job.card.keywords.origin
        result[f"val_{origin}_keywords"] = own
        lines.append(f"With {origin} keywords: {objective.of(own):.3f}")
    lines.append(f"Bundle: {result['model']}")
    if registered:
        version, aliases = registered
        result["registered"] = {"name": name, "version": version, "aliases": aliases}
        lines.append(f"Registered: {name} version {version}, as @{' and @'.join(aliases)}")
    return result, lines
