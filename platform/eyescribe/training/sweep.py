"""A sweep on Ray Tune. Only this process writes to MLflow, so no run is doubled or lost."""

import logging
import os
from dataclasses import dataclass
from typing import Any

import optuna
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from eyescribe.cluster.placement import place
from eyescribe.recipes.loading import vary
from eyescribe.recipes.schema import Range, Search
from eyescribe.recipes.sweep import Sweep
from eyescribe.settings import Settings
from eyescribe.tracking.runs import Experiment, Outcome, SweepRun, TrainingRun
from eyescribe.training.job import Job
from eyescribe.training.trial import OBJECTIVE, run_trial
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError
from eyescribe_data.storage import Location

# Tune refuses a trial that asks for nothing. Placement leaves room for many of these.
TRIAL_DRIVER = {"cpu": 0.001}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepResult:
    run_id: str
    trials: list[TrainingRun]
    winner: TrainingRun


def run_sweep(sweep: Sweep, dataset: Dataset, settings: Settings) -> SweepResult:
    at_most = min(sweep.trials, sweep.search.max_concurrent or sweep.trials)
    placement = place(sweep.recipe.scaling, at_most)
    from eyescribe.training.prepare import prepare  # after the refusal above, as it loads torch

    experiment = Experiment(settings, dataset)
    job = prepare(sweep.recipe, dataset, settings.storage, placement)
    log.info("Running %d trials, %d at a time", sweep.trials, placement.concurrent)
    parent = SweepRun(experiment, sweep)
    recorder = Recorder(job, parent)
    scratch = settings.storage / "runs" / parent.id
    try:
        _tuner(sweep, job, scratch, recorder).fit()
        trials = list(recorder.runs.values())
        completed = [run for run in trials if run.outcome is Outcome.COMPLETED]
        if not completed:
            cause = next((run.error for run in trials if run.error), "")
            raise InputError(f"No trial completed. The first error: {cause}")
        winner = max(completed, key=lambda run: run.best.scores["bleu4"])
        parent.log_winner(winner)
    except BaseException as error:
        for run in [*recorder.runs.values(), parent]:
            run.close(Outcome.of(error), str(error))
        raise
    parent.close(Outcome.COMPLETED)
    scratch.delete_folder()
    return SweepResult(parent.id, trials, winner)


class Recorder(tune.Callback):
    """Gives each trial a child run."""

    def __init__(self, job: Job, parent: SweepRun) -> None:
        self.job, self.parent = job, parent
        self.runs: dict[str, TrainingRun] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return tune.Callback, ()  # Tune stores its callbacks, and this one holds reports

    def _run(self, trial: Any) -> TrainingRun:
        if trial.trial_id not in self.runs:
            job = self.job.with_recipe(vary(self.job.recipe, trial.config))
            name = f"trial-{len(self.runs) + 1}"
            self.runs[trial.trial_id] = TrainingRun(self.parent.experiment, job, name, self.parent)
        return self.runs[trial.trial_id]

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._run(trial)

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        self._run(trial).log_epoch(result["epoch"])

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        run = self._run(trial)
        run.close(Outcome.COMPLETED if run.epochs[-1].last else Outcome.STOPPED_EARLY)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        error = trial.get_error()
        self._run(trial).close(Outcome.FAILED, str(getattr(error, "cause", error)))


def _tuner(sweep: Sweep, job: Job, scratch: Location, recorder: Recorder) -> tune.Tuner:
    os.environ["TUNE_DISABLE_SIGINT_HANDLER"] = "1"  # it would pass Ctrl-C off as the end
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # the recorder reports failures
    search = sweep.search
    return tune.Tuner(
        tune.with_resources(
            tune.with_parameters(run_trial, job=job, scratch=scratch), TRIAL_DRIVER
        ),
        param_space={key: _domain(values, search.grid) for key, values in search.space.items()},
        tune_config=tune.TuneConfig(
            metric=OBJECTIVE,
            mode="max",
            search_alg=None if search.grid else _optuna(search),
            scheduler=_asha(sweep) if search.early_stopping else None,
            num_samples=1 if search.grid else search.trials,
            max_concurrent_trials=job.placement.concurrent,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="tune",
            storage_path=scratch.path,
            storage_filesystem=scratch.filesystem,
            callbacks=[recorder],
            verbose=0,
        ),
    )


def _domain(values: list[Any] | Range, grid: bool) -> Any:
    if isinstance(values, list):
        return tune.grid_search(values) if grid else tune.choice(values)
    low, high = values.low, values.high
    if isinstance(low, int) and isinstance(high, int):
        return (tune.lograndint if values.log else tune.randint)(low, high + 1)
    return (tune.loguniform if values.log else tune.uniform)(low, high)


def _optuna(search: Search) -> OptunaSearch:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    # Optuna's ten random starts would be the whole of a small sweep.
    random_starts = min(10, max(2, search.trials // 2))
    sampler = optuna.samplers.TPESampler(n_startup_trials=random_starts, seed=search.seed)
    return OptunaSearch(sampler=sampler)


def _asha(sweep: Sweep) -> ASHAScheduler:
    longest = max(recipe.train.epochs for recipe in sweep.corners())
    return ASHAScheduler(
        max_t=longest,
        grace_period=min(sweep.search.grace_epochs, longest),
        reduction_factor=sweep.search.reduction_factor,
        stop_last_trials=False,
    )
