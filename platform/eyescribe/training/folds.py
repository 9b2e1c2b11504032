"""Training a recipe once for each fold, as the children of one run.

A fold is an ordinary run whose recipe names its `split.fold`, so nothing that it fits can see
another fold's test records. Only this process writes to MLflow.
"""

import logging
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from mlflow import MlflowClient
from mlflow.entities import Metric

from eyescribe.cluster.connect import connect, has_cluster
from eyescribe.cluster.placement import Placement, place_on_this_machine
from eyescribe.evaluation.results import CrossValidation
from eyescribe.recipes.loading import flatten
from eyescribe.recipes.schema import Recipe
from eyescribe.registry.models import Registry
from eyescribe.settings import Settings
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.layout import OUTCOME_TAG, PARENT_TAG, REPORT_ARTIFACT, Outcome
from eyescribe.training.mlflow_runs import Run, TrainingRun, plan_tags
from eyescribe.training.plan import TrainingPlan
from eyescribe.training.resume import Unfinished, claim, finish
from eyescribe.training.reuse import finished_run
from eyescribe.training.run import find_room, first_run, hand_on, in_workspace, train_to_end
from eyescribe_data.batches import usable_cpus
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError

MIN_CPUS = 4
"""With fewer, starting a private cluster costs about what it saves."""
POLL_S, RESTARTS = 2, 3

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainedFolds:
    run_id: str
    folds: list[str]
    """Each one's run."""


def train_folds(
    folds: Sequence[tuple[Recipe, Dataset]], settings: Settings, unfinished: Unfinished
) -> TrainedFolds:
    """Train the folds of a cross-validation.

    Each is a recipe with the dataset as it sees it. Equal, finished folds are used again.
    """
    experiments = [Experiment(settings, dataset) for _, dataset in folds]
    recipes = [recipe for recipe, _ in folds]
    if unfinished is not Unfinished.DISCARD and (
        found := _finished(experiments, recipes, settings)
    ):
        log.info(f"The folds of {recipes[0].name} are trained already: run {found.run_id}")
        return found

    with _room(recipes[0], len(folds), settings) as (placement, side_by_side):
        from eyescribe.training.prepare import prepare  # after the refusals, as it loads torch

        log.info(f"Training {len(folds)} folds, {placement.concurrent} at a time, on {placement}")
        plans = [prepare(recipe, dataset, settings, placement) for recipe, dataset in folds]
        first, kind = plans[0], "cross-validation"
        with claim(settings, experiments[0], first, None, unfinished, kind) as workspace:
            params = {k: v for k, v in flatten(recipes[0]).items() if k != "split.fold"}
            name = f"{first.recipe.name} {kind}"
            parent = Run(experiments[0], workspace, name, params, plan_tags(first))
            with parent.closing(), ExitStack() as closing:
                runs = []
                for number, (plan, experiment) in enumerate(
                    zip(plans, experiments, strict=True), 1
                ):
                    own = workspace.child(f"fold-{number}")
                    run = TrainingRun(
                        experiment, own, in_workspace(plan, own), f"fold {number}", parent
                    )
                    closing.enter_context(run.closing())
                    runs.append(run)
                for group in [runs] if side_by_side else [[run] for run in runs]:
                    _train(group, side_by_side)
            return TrainedFolds(parent.id, [run.id for run in runs])


def _finished(
    experiments: Sequence[Experiment], recipes: Sequence[Recipe], settings: Settings
) -> TrainedFolds | None:
    registry, runs = Registry(settings), []
    for experiment, recipe in zip(experiments, recipes, strict=True):
        if not (run := finished_run(experiment, recipe, registry)):
            return None
        runs.append(run)
    parent_id, *others = {run.data.tags[PARENT_TAG] for run in runs}
    parent = experiments[0].find(parent_id)
    if others or not parent or parent.data.tags.get(OUTCOME_TAG) != Outcome.COMPLETED:
        return None
    return TrainedFolds(parent_id, [run.info.run_id for run in runs])


@contextmanager
def _room(recipe: Recipe, folds: int, settings: Settings) -> Iterator[tuple[Placement, bool]]:
    """With whether each fold is a Ray task. One of several workers is Ray Train's, in its turn."""
    if not has_cluster(settings):
        alone, together = (place_on_this_machine(recipe.scaling, 1, n) for n in (1, folds))
        pays = together.concurrent > 1 and (together.gpus or usable_cpus() >= MIN_CPUS)
        if alone.in_process and not pays:
            yield alone, False
            return
    with connect(settings):
        scaling = recipe.scaling.model_copy(update={"workers": recipe.scaling.workers or 1})
        as_tasks = scaling.workers == 1
        placement = find_room(
            recipe.model_copy(update={"scaling": scaling}), folds if as_tasks else 1, settings
        )
        yield replace(placement, in_process=as_tasks), as_tasks


def _train(runs: Sequence[TrainingRun], on_ray: bool) -> None:
    """First their findings heads or keyword predictors, if they have any."""
    train_all = _side_by_side if on_ray else _in_turn
    with ExitStack() as closing:
        firsts = {}
        for run in runs:
            if first := first_run(run.plan, run, on_ray):
                closing.enter_context(first.closing())
                firsts[run] = first
        train_all(list(firsts.values()))
    for run, first in firsts.items():
        hand_on(run.plan, first, run)
    train_all(runs)


def _in_turn(runs: Sequence[TrainingRun]) -> None:
    for run in runs:
        train_to_end(run)
        run.close(Outcome.COMPLETED)


def _side_by_side(runs: Sequence[TrainingRun]) -> None:
    """A task that is lost starts again from its checkpoint. Its epochs are read from storage."""
    import ray

    def submit(plan: TrainingPlan, run: TrainingRun) -> "ray.ObjectRef[str | None]":
        needs = {"num_cpus": plan.placement.cpus, "num_gpus": plan.placement.gpus}
        return ray.remote(finish).options(max_retries=RESTARTS, **needs).remote(plan, run.workspace)

    tasks = {submit(run.plan, run): run for run in runs if not run.outcome}
    try:
        while tasks:
            done, _ = ray.wait(list(tasks), timeout=POLL_S)
            for run in tasks.values():
                for epoch in run.workspace.epochs():
                    run.log_epoch(epoch)
            for task in done:
                if mistake := ray.get(task):
                    raise InputError(mistake)
                tasks.pop(task).close(Outcome.COMPLETED)
    finally:
        for task in tasks:
            ray.cancel(task, force=True)


def log_scores(client: MlflowClient, result: CrossValidation, page: bytes) -> None:
    """The pooled scores go to the parent run, and each fold's to its own."""
    every = {fold.run_id: ("test", fold.scores) for fold in result.folds}
    every[result.run_id] = "pooled", {key: spread.pooled for key, spread in result.spread.items()}
    now = int(time.time() * 1000)
    for run_id, (prefix, scores) in every.items():
        names = {re.sub(r"\W+", "_", key): value for key, value in scores.items()}
        client.log_batch(
            run_id, [Metric(f"{prefix}_{k}", v, now, 0) for k, v in names.items() if v is not None]
        )
    client.log_text(result.run_id, page.decode(), REPORT_ARTIFACT)
