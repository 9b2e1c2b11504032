"""What Ray Tune runs for each trial. It imports neither torch nor MLflow, to start quickly."""

from collections.abc import Collection
from typing import Any

from ray import tune

from eyescribe.recipes.loading import vary
from eyescribe.training.job import Job
from eyescribe.training.launch import launch
from eyescribe.training.workspace import Workspace

OBJECTIVE = "best_val_score"
"""The best so far, as that is the model that a trial would deliver."""


class Trial(tune.Trainable):
    """A class, because Tune kills a function that ASHA stops, and Ray Train then leaks an actor."""

    def setup(  # type: ignore[override]
        self, values: dict[str, Any], job: Job, sweep: Workspace, settled: Collection[str]
    ) -> None:
        workspace = sweep.child(self.trial_name)
        self.job = job.with_recipe(vary(job.recipe, values))
        self.epochs = launch(self.job, workspace)
        # A trial that an earlier command settled only recites its epochs, to Optuna and ASHA.
        self.settled_at = len(workspace.epochs()) if self.trial_name in settled else None

    def step(self) -> dict[str, Any]:
        epoch = next(self.epochs)
        done = self.job.ends_with(epoch) or epoch.number == self.settled_at
        value = self.job.objective.of(epoch.best.validation.scores)
        return {OBJECTIVE: value, "epoch": epoch, "done": done}

    def cleanup(self) -> None:
        self.epochs.close()
