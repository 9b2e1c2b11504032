"""A sweep on Ray Tune. Only this process writes to MLflow, so no run is doubled or lost."""

import logging
import os
import pickle
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import optuna
import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from eyescribe.cluster.placement import (
    RECOUNT_S,
    Placement,
    live_nodes,
    no_nodes,
    own_resources,
    within_memory,
)
from eyescribe.recipes.loading import vary
from eyescribe.recipes.sweep import Range, Search, Sweep
from eyescribe.settings import Settings
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.layout import Outcome
from eyescribe.training.mlflow_runs import SweepRun, TrainingRun
from eyescribe.training.plan import TrainingPlan
from eyescribe.training.resume import Unfinished, claim
from eyescribe.training.run import find_room, in_workspace, train_first
from eyescribe.training.trial import OBJECTIVE, Trial
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError
from eyescribe_data.storage import Location

RESTARTS = 3
"""The most in one epoch, for a trial whose own actor is lost."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FinishedSweep:
    run_id: str
    trials: list[TrainingRun]
    winner: TrainingRun


@contextmanager
def run_sweep(
    sweep: Sweep, dataset: Dataset, settings: Settings, unfinished: Unfinished
) -> Iterator[FinishedSweep]:
    """Run a sweep with Ray Tune, or resume it.

    Until the block ends, the same command would give this sweep again, without training.
    """
    at_most = min(sweep.trials, sweep.search.max_concurrent or sweep.trials)
    placement = find_room(sweep.recipe, at_most, settings)
    from eyescribe.training.prepare import prepare  # after the refusals above, as it loads torch

    # Ray Train would start seven processes for each trial, where Tune keeps one for them all.
    if placement.workers == 1:
        placement = replace(placement, in_process=True)
    else:
        placement = within_memory(placement, own_resources())
    log.info(f"Training on {placement}")
    experiment = Experiment(settings, dataset)
    plan = prepare(sweep.recipe, dataset, settings, placement)
    with claim(settings, experiment, plan, sweep.search, unfinished) as workspace:
        parent = SweepRun(experiment, workspace, sweep, plan)
        recorder = Recorder(in_workspace(plan, workspace), parent)
        try:
            train_first(recorder.plan, parent)
            log.info("Running %d trials, %d at a time", sweep.trials, placement.concurrent)
            result = _search(sweep, recorder)
        except BaseException as error:
            for run in [*recorder.runs.values(), parent]:
                run.close(Outcome.of(error), str(error))
            raise
        parent.close(Outcome.COMPLETED)
        yield result


def _search(sweep: Sweep, recorder: "Recorder") -> FinishedSweep:
    plan, parent = recorder.plan, recorder.parent
    earlier = recorder.reopen_trials()
    settled = {name for name, run in recorder.runs.items() if run.outcome}
    build_tuner(
        sweep,
        tune.with_parameters(Trial, plan=plan, sweep=parent.workspace, settled=settled),
        recorder,
        placement=plan.placement,
        folder=parent.workspace.folder,
        earlier=earlier,
    ).fit()

    trials = list(recorder.runs.values())
    completed = [run for run in trials if run.outcome is Outcome.COMPLETED and not run.is_deleted]
    if not completed:
        cause = next((run.error for run in trials if run.error), "they were deleted in MLflow.")
        raise InputError(f"No trial completed. The first error: {cause}")
    winner = max(completed, key=lambda run: plan.objective.rank(run.best.validation.scores))
    parent.log_winner(winner.id, winner.best, winner.plan)
    return FinishedSweep(parent.id, trials, winner)


class Recorder(tune.Callback):
    """Gives each trial a child run."""

    def __init__(self, plan: TrainingPlan, parent: SweepRun) -> None:
        self.plan, self.parent = plan, parent
        self.runs: dict[str, TrainingRun] = {}
        self._counted = self._fitted = time.monotonic()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return tune.Callback, ()  # Tune stores its callbacks, and this one holds reports

    def reopen_trials(self) -> list[dict[str, Any]]:
        """Opens an earlier command's trials. Returns their points in the search space, in order."""
        points: list[dict[str, Any]] = []
        while stored_run := self.parent.workspace.child(
            name := trial_name(len(points) + 1)
        ).stored_run():
            self._open(name, stored_run.values)
            points.append(stored_run.values)
        return points

    def _open(self, name: str, values: dict[str, Any]) -> TrainingRun:
        if name not in self.runs:
            parent, plan = self.parent, self.plan.with_recipe(vary(self.plan.recipe, values))
            workspace = parent.workspace.child(name)
            self.runs[name] = TrainingRun(parent.experiment, workspace, plan, name, parent, values)
        return self.runs[name]

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        for known in trials:  # in order, though they may start out of it, so names have no gaps
            self._open(str(known), known.config)

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        if "error" in result:
            self.runs[str(trial)].close(Outcome.FAILED, result["error"])
            return
        run = self.runs[str(trial)]
        if result["epoch"].number > len(run.epochs):  # one that starts again recites the others
            trial.max_failures = trial.num_failures + RESTARTS
        run.log_epoch(result["epoch"])

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        """Tune itself would wait for ever for nodes that are gone."""
        placement, scaling, now = self.plan.placement, self.plan.recipe.scaling, time.monotonic()
        if placement.in_process and now > self._counted + RECOUNT_S:
            self._counted, nodes = now, live_nodes()
            if placement.fits(nodes):
                self._fitted = now
            elif now > self._fitted + 60 * scaling.node_wait_minutes:
                raise no_nodes(scaling, placement.gpus, nodes)

    def on_trial_recover(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        log.warning(f"{trial} was lost, and goes on from its last epoch")

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        run = self.runs[str(trial)]
        if not run.outcome:
            whole = run.plan.ends_with(run.epochs[-1])
            run.close(Outcome.COMPLETED if whole else Outcome.STOPPED_EARLY)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        # From Tune's local files: its own getters read a copy that is not yet in storage.
        error = Path(trial.error_file).read_text()
        if trial.pickled_error_file:
            error = pickle.loads(Path(trial.pickled_error_file).read_bytes())
        run = self._open(str(trial), trial.config)
        run.close(Outcome.FAILED, str(getattr(error, "cause", error)))


def trial_name(number: int) -> str:
    return f"trial-{number}"


def build_tuner(
    sweep: Sweep,
    trainable: type[tune.Trainable],
    callback: tune.Callback,
    *,
    placement: Placement,
    folder: Location,
    earlier: Sequence[dict[str, Any]],
) -> tune.Tuner:
    """The `earlier` points of a resumed sweep come first again, under the same names."""
    os.environ["TUNE_DISABLE_SIGINT_HANDLER"] = "1"  # it would pass Ctrl-C off as the end
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    os.environ["TUNE_DISABLE_STRICT_METRIC_CHECKING"] = "1"  # a failed trial has no score
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # the callback reports failures
    search, numbers = sweep.search, count(1)
    needs = {"CPU": placement.cpus, "GPU": placement.gpus}
    if not placement.in_process:
        # Ray Train is driven from this node, which may have no CPUs, so that it outlives any
        # other. Tune refuses a trial that asks for nothing.
        needs = {f"node:{ray.util.get_node_ip_address()}": 0.001}
    return tune.Tuner(
        tune.with_resources(trainable, tune.PlacementGroupFactory([needs])),
        param_space={key: _domain(values, search.grid) for key, values in search.space.items()},
        tune_config=tune.TuneConfig(
            metric=OBJECTIVE,
            mode="max",
            search_alg=None if search.grid else _optuna(search, earlier),
            scheduler=_asha(sweep) if search.early_stopping else None,
            num_samples=1 if search.grid else search.trials,
            max_concurrent_trials=placement.concurrent,
            reuse_actors=placement.in_process,
            trial_name_creator=lambda _: trial_name(next(numbers)),
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="tune",
            storage_path=folder.path,
            storage_filesystem=folder.filesystem,
            callbacks=[callback],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),  # the loop does
            failure_config=tune.FailureConfig(max_failures=RESTARTS),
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


def _optuna(search: Search, earlier: Sequence[dict[str, Any]]) -> OptunaSearch:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # Optuna's ten random starts would be the whole of a small sweep.
    random_starts = min(10, max(2, search.trials // 2))
    seed = search.seed + len(earlier)  # the same seed would draw the earlier points again
    sampler = optuna.samplers.TPESampler(n_startup_trials=random_starts, seed=seed)
    return OptunaSearch(sampler=sampler, points_to_evaluate=list(earlier))


def _asha(sweep: Sweep) -> ASHAScheduler:
    longest = max(recipe.train.epochs for recipe in sweep.corners())
    return ASHAScheduler(
        max_t=longest,
        grace_period=min(sweep.search.grace_epochs, longest),
        reduction_factor=sweep.search.reduction_factor,
        stop_last_trials=False,
    )
