"""Finding a finished run that training again would only repeat."""

from dataclasses import replace
from functools import partial

from mlflow.entities import Run

from eyescribe.data.datasets import label_scheme, with_whole_reports
from eyescribe.data.folds import split_digest
from eyescribe.inference.bundle import read_metadata
from eyescribe.recipes.loading import changed_settings, deciding_settings
from eyescribe.recipes.schema import Recipe
from eyescribe.registry.models import Registry
from eyescribe.tracking.client import every_result
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.layout import (
    CHANGED_TAG,
    CONTINUES_TAG,
    FINGERPRINT_TAG,
    MODEL_CODE_TAG,
    OUTCOME_TAG,
    PARENT_TAG,
    WINNER_TAG,
    Outcome,
)
from eyescribe.training.model_code import model_code


def finished_run(experiment: Experiment, recipe: Recipe, registry: Registry) -> Run | None:
    """The latest run with the same settings, code, records and keywords, and no --init."""
    dataset = experiment.dataset
    recipe = with_whole_reports(recipe, dataset)
    wanted, defaults = deciding_settings(recipe), deciding_settings(Recipe())
    query = (
        f"tags.`{FINGERPRINT_TAG}` = '{dataset.manifest.fingerprint}' "
        f"and tags.`{MODEL_CODE_TAG}` = '{model_code(recipe)}' "
        f"and tags.`{OUTCOME_TAG}` = '{Outcome.COMPLETED}'"
    )
    for run in every_result(partial(experiment.client.search_runs, [experiment.id], query)):
        # Only a fold is wanted as another run's child. A sweep's trial may have been cut short.
        of_another_kind = run.data.tags.keys() & {CONTINUES_TAG, WINNER_TAG} or (
            (PARENT_TAG in run.data.tags) != bool(recipe.split.fold)
        )
        resumed = {
            tag.removeprefix(CHANGED_TAG): value
            for tag, value in run.data.tags.items()
            if tag.startswith(CHANGED_TAG)
        }
        if of_another_kind or changed_settings(wanted, run.data.params | resumed, defaults):
            continue
        fold = split_digest(dataset)
        if fold and read_metadata(registry.bundle_of(run.info.run_id)).fold != fold:
            continue
        if recipe.reads_findings:  # its lexicon may have been edited since
            stored = read_metadata(registry.bundle_of(run.info.run_id))
            if stored.labels != label_scheme(dataset, recipe):
                continue
        if dataset.lexicon:  # its file may have been edited since
            known = read_metadata(registry.bundle_of(run.info.run_id)).keywords
            if (
                replace(dataset, lexicon=known.lexicon if known else None).entries
                != dataset.entries
            ):
                continue
        return run
    return None
