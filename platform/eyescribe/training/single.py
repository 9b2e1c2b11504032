"""One training run."""

from contextlib import closing

from eyescribe.cluster.placement import place
from eyescribe.recipes.schema import Recipe
from eyescribe.settings import Settings
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.runs import Outcome, TrainingRun
from eyescribe.training.launch import launch
from eyescribe.training.workspace import claim
from eyescribe_data.dataset import Dataset


def train_once(recipe: Recipe, dataset: Dataset, settings: Settings) -> TrainingRun:
    placement = place(recipe.scaling, runs=1)
    from eyescribe.training.prepare import prepare  # after the refusal above, as it loads torch

    experiment = Experiment(settings, dataset)
    job = prepare(recipe, dataset, settings.storage, placement)
    with claim(settings, job) as workspace:
        run = TrainingRun(experiment, workspace, job, recipe.name)
        try:
            if not run.outcome:
                with closing(launch(job, workspace)) as epochs:
                    for epoch in epochs:
                        run.log_epoch(epoch)
        except BaseException as error:
            run.close(Outcome.of(error), str(error))
            raise
        run.close(Outcome.COMPLETED)
    return run
