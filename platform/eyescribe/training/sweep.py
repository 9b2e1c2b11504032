"""A sweep on Ray Tune. Only this process writes to MLflow, so no run is doubled or lost."""

import logging
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import tune

from eyescribe.recipes.loading import vary
from eyescribe.recipes.sweep import Sweep
from eyescribe.settings import Settings
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.layout import Outcome
from eyescribe.tracking.runs import SweepRun
from eyescribe.tracking.training_run import TrainingRun
from eyescribe.training.job import Job
from eyescribe.training.resuming import Unfinished, claim
from eyescribe.training.stages import find_room, in_workspace, train_first
from eyescribe.training.trial import Trial
from eyescribe.training.tuner import build_tuner, trial_name
from eyescribe_data.errors import InputError
from eyescribe_data.store import Dataset

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepResult:
    run_id: str
    trials: list[TrainingRun]
    winner: TrainingRun


def run_sweep(
    sweep: Sweep, dataset: Dataset, settings: Settings, unfinished: Unfinished
) -> SweepResult:
    at_most = min(sweep.trials, sweep.search.max_concurrent or sweep.trials)
    placement = find_room(sweep.recipe, at_most, settings)
    from eyescribe.training.prepare import prepare  # after the refusals above, as it loads torch

    experiment = Experiment(settings, dataset)
    job = prepare(sweep.recipe, dataset, settings.storage, placement)
    with claim(settings, experiment, job, sweep.search, unfinished) as workspace:
        parent = SweepRun(experiment, workspace, sweep, job)
        recorder = Recorder(in_workspace(job, workspace), parent)
        try:
            train_first(recorder.job, parent)
            log.info("Running %d trials, %d at a time", sweep.trials, placement.concurrent)
            result = _search(sweep, recorder)
        except BaseException as error:
            for run in [*recorder.runs.values(), parent]:
                run.close(Outcome.of(error), str(error))
            raise
        parent.close(Outcome.COMPLETED)
    return result


def _search(sweep: Sweep, recorder: "Recorder") -> SweepResult:
    job, parent = recorder.job, recorder.parent
    earlier = recorder.reopen_trials()
    settled = {name for name, run in recorder.runs.items() if run.outcome}
    build_tuner(
        sweep,
        tune.with_parameters(Trial, job=job, sweep=parent.workspace, settled=settled),
        recorder,
        concurrent=job.placement.concurrent,
        folder=parent.workspace.folder,
        earlier=earlier,
    ).fit()

    trials = list(recorder.runs.values())
    completed = [run for run in trials if run.outcome is Outcome.COMPLETED]
    if not completed:
        cause = next((run.error for run in trials if run.error), "")
        raise InputError(f"No trial completed. The first error: {cause}")
    winner = max(completed, key=lambda run: run.score)
    parent.log_winner(winner.id, winner.best, winner.job)
    return SweepResult(parent.id, trials, winner)


class Recorder(tune.Callback):
    """Gives each trial a child run."""

    def __init__(self, job: Job, parent: SweepRun) -> None:
        self.job, self.parent = job, parent
        self.runs: dict[str, TrainingRun] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return tune.Callback, ()  # Tune stores its callbacks, and this one holds reports

    def reopen_trials(self) -> list[dict[str, Any]]:
        """Those of an earlier command. Returns their points in the search space, in order."""
        points: list[dict[str, Any]] = []
        while ledger := self.parent.workspace.child(name := trial_name(len(points) + 1)).ledger():
            self._open(name, ledger.values)
            points.append(ledger.values)
        return points

    def _open(self, name: str, values: dict[str, Any]) -> TrainingRun:
        if name not in self.runs:
            parent, job = self.parent, self.job.with_recipe(vary(self.job.recipe, values))
            workspace = parent.workspace.child(name)
            self.runs[name] = TrainingRun(parent.experiment, workspace, job, name, parent, values)
        return self.runs[name]

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        for known in trials:  # in order, though they may start out of it, so names have no gaps
            self._open(str(known), known.config)

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        self.runs[str(trial)].log_epoch(result["epoch"])

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        run = self.runs[str(trial)]
        run.close(Outcome.COMPLETED if run.job.ends_with(run.epochs[-1]) else Outcome.STOPPED_EARLY)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        # From Tune's local files: its own getters read a copy that is not yet in storage.
        error = Path(trial.error_file).read_text()
        if trial.pickled_error_file:
            error = pickle.loads(Path(trial.pickled_error_file).read_bytes())
        run = self._open(str(trial), trial.config)
        run.close(Outcome.FAILED, str(getattr(error, "cause", error)))
