"""One training run."""

from pathlib import Path

from eyescribe.recipes.schema import Recipe
from eyescribe.settings import Settings
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.training_run import TrainingRun
from eyescribe.training.resuming import Unfinished, claim
from eyescribe.training.stages import find_room, in_workspace, train_first, train_to_end
from eyescribe_data.store import Dataset


def train_once(
    recipe: Recipe,
    dataset: Dataset,
    settings: Settings,
    unfinished: Unfinished,
    init: Path | None = None,
) -> TrainingRun:
    placement = find_room(recipe, 1, settings)
    from eyescribe.training.prepare import prepare  # after the refusals above, as it loads torch

    experiment = Experiment(settings, dataset)
    job = prepare(recipe, dataset, settings.storage, placement, init)
    with claim(settings, experiment, job, None, unfinished) as workspace:
        run = TrainingRun(experiment, workspace, in_workspace(job, workspace), recipe.name)
        with run.closing():
            train_first(run.job, run)
            train_to_end(run)
    return run
