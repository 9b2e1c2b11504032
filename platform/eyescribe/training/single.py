"""One training run."""

from eyescribe.cluster.placement import place
from eyescribe.recipes.schema import Recipe
from eyescribe.settings import Settings
from eyescribe.tracking.runs import Experiment, Outcome, TrainingRun
from eyescribe.training.launch import launch
from eyescribe_data.dataset import Dataset


def train_once(recipe: Recipe, dataset: Dataset, settings: Settings) -> TrainingRun:
    placement = place(recipe.scaling, runs=1)
    from eyescribe.training.prepare import prepare  # after the refusal above, as it loads torch

    experiment = Experiment(settings, dataset)
    job = prepare(recipe, dataset, settings.storage, placement)
    run = TrainingRun(experiment, job, recipe.name)
    scratch = settings.storage / "runs" / run.id
    try:
        for epoch in launch(job, scratch):
            run.log_epoch(epoch)
    except BaseException as error:
        run.close(Outcome.of(error), str(error))
        raise
    run.close(Outcome.COMPLETED)
    scratch.delete_folder()
    return run
