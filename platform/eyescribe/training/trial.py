"""What Ray Tune runs for each trial. It is apart from the sweep so that it loads no MLflow."""

import traceback
from collections.abc import Collection
from typing import Any

from ray import tune

from eyescribe.recipes.loading import vary
from eyescribe.settings import tune_process
from eyescribe.training.plan import TrainingPlan
from eyescribe.training.resume import Workspace, launch
from eyescribe_data.errors import InputError

OBJECTIVE = "best_val_score"
"""The best score so far, as that is the model that a trial would deliver."""


class Trial(tune.Trainable):
    """A class, because Tune kills a function that ASHA stops, and Ray Train then leaks an actor."""

    def setup(  # type: ignore[override]
        self, values: dict[str, Any], plan: TrainingPlan, sweep: Workspace, settled: Collection[str]
    ) -> None:
        tune_process()
        self.shared, self.sweep, self.settled = plan, sweep, settled
        self._start(values)

    def reset_config(self, values: dict[str, Any]) -> bool:
        """The next trial takes this actor over, and so need not import torch again."""
        self.cleanup()
        self._start(values)
        return True

    def _start(self, values: dict[str, Any]) -> None:
        workspace = self.sweep.child(self.trial_name)
        self.plan = self.shared.with_recipe(vary(self.shared.recipe, values))
        self.epochs = launch(self.plan, workspace)
        # A trial that an earlier command settled only recites its epochs, to Optuna and ASHA.
        self.settled_at = len(workspace.epochs()) if self.trial_name in self.settled else None

    def step(self) -> dict[str, Any]:
        """Tune starts a trial again if this raises, so an error that would recur is returned."""
        try:
            epoch = next(self.epochs)
        except OSError:
            raise
        except Exception as error:
            known = isinstance(error, InputError)
            return {"error": str(error) if known else traceback.format_exc(), "done": True}
        done = self.plan.ends_with(epoch) or epoch.number == self.settled_at
        value = self.plan.objective.rank(epoch.best.validation.scores)
        return {OBJECTIVE: value, "epoch": epoch, "done": done}

    def cleanup(self) -> None:
        self.epochs.close()
