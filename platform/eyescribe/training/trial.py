"""What Ray Tune runs for each trial. It imports neither torch nor MLflow, to start quickly."""

from collections.abc import Collection
from typing import Any

from ray import tune

from eyescribe.recipes.loading import vary
from eyescribe.training.job import Job
from eyescribe.training.launch import launch
from eyescribe.training.workspace import Workspace

OBJECTIVE = "best_val_bleu4"
"""The best so far, as that is the model that a trial would deliver."""


def run_trial(values: dict[str, Any], job: Job, sweep: Workspace, settled: Collection[str]) -> None:
    """A trial that an earlier command `settled` only recites its epochs, to Optuna and ASHA."""
    name = tune.get_context().get_trial_name()
    job, workspace = job.with_recipe(vary(job.recipe, values)), sweep.trial(name)
    for epoch in workspace.epochs() if name in settled else launch(job, workspace):
        tune.report({OBJECTIVE: epoch.best.scores["bleu4"], "epoch": epoch})
