"""Finding a run that has done a recipe's work already."""

from dataclasses import replace
from functools import partial

from eyescribe.bundle import read_card
from eyescribe.recipes.loading import flatten
from eyescribe.recipes.schema import Recipe
from eyescribe.tracking.client import every_result
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.layout import (
    CHANGED_TAG,
    CONTINUES_TAG,
    FINGERPRINT_TAG,
    OUTCOME_TAG,
    PARENT_TAG,
    WINNER_TAG,
    Outcome,
)
from eyescribe.tracking.registry import Registry

_NO_EFFECT = ("scaling.", "tracking.")


def finished_run(experiment: Experiment, recipe: Recipe, registry: Registry) -> str | None:
    """The latest with the same settings, records and keywords, that started from nothing."""
    dataset = experiment.dataset
    wanted = {k: str(v) for k, v in flatten(recipe).items() if not k.startswith(_NO_EFFECT)}
    query = (
        f"tags.`{FINGERPRINT_TAG}` = '{dataset.manifest.fingerprint}' "
        f"and tags.`{OUTCOME_TAG}` = '{Outcome.COMPLETED}'"
    )
    for run in every_result(partial(experiment.client.search_runs, [experiment.id], query)):
        of_another_kind = run.data.tags.keys() & {CONTINUES_TAG, PARENT_TAG, WINNER_TAG}
        had = {
            key: run.data.tags.get(CHANGED_TAG + key, run.data.params.get(key)) for key in wanted
        }
        if of_another_kind or had != wanted:
            continue
        if dataset.lexicon:  # its file may have been edited since
            known = read_card(registry.bundle_of(run.info.run_id)).keywords
            if (
                replace(dataset, lexicon=known.lexicon if known else None).entries
                != dataset.entries
            ):
                continue
        return run.info.run_id
    return None
