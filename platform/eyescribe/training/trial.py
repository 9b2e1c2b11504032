"""What Ray Tune runs for each trial. It imports neither torch nor MLflow, to start quickly."""

from typing import Any

from ray import tune

from eyescribe.recipes.loading import vary
from eyescribe.training.job import Job
from eyescribe.training.launch import launch
from eyescribe_data.storage import Location

OBJECTIVE = "best_val_bleu4"
"""The best so far, as that is the model that a trial would deliver."""


def run_trial(values: dict[str, Any], job: Job, scratch: Location) -> None:
    job = job.with_recipe(vary(job.recipe, values))
    for epoch in launch(job, scratch / tune.get_context().get_trial_id()):
        tune.report({OBJECTIVE: epoch.best.scores["bleu4"], "epoch": epoch})
