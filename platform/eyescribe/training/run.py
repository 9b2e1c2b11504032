"""One training run from recipe to bundle, in steps that a sweep shares."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from eyescribe.cluster.connect import connect, has_cluster, is_connected
from eyescribe.cluster.placement import Placement, place, place_on_this_machine
from eyescribe.inference.bundle import ENCODER, KEYWORD_PREDICTOR
from eyescribe.recipes.schema import Recipe
from eyescribe.settings import Settings
from eyescribe.tracking.experiment import Experiment
from eyescribe.training.mlflow_runs import Run, TrainingRun, log_threshold_plot
from eyescribe.training.plan import TrainingPlan
from eyescribe.training.resume import Unfinished, Workspace, claim, launch
from eyescribe_data.dataset import Dataset

RECORDS_A_GPU = 8
"""With fewer in a step, another GPU would mostly wait for the exchange of gradients."""

log = logging.getLogger(__name__)


@contextmanager
def train_once(
    recipe: Recipe,
    dataset: Dataset,
    settings: Settings,
    unfinished: Unfinished,
    init: Path | None = None,
) -> Iterator[TrainingRun]:
    """Gives the finished run. Until the block ends, the same command would give it again."""
    with _room_for_one(recipe, settings) as placement:
        from eyescribe.training.prepare import prepare  # after the refusals, as it loads torch

        log.info(f"Training on {placement}")
        experiment = Experiment(settings, dataset)
        plan = prepare(recipe, dataset, settings, placement, init)
        with claim(settings, experiment, plan, None, unfinished) as workspace:
            run = TrainingRun(experiment, workspace, in_workspace(plan, workspace), recipe.name)
            with run.closing():
                train_first(run.plan, run)
                train_to_end(run)
            yield run


@contextmanager
def _room_for_one(recipe: Recipe, settings: Settings) -> Iterator[Placement]:
    """A single worker with no cluster to use is this process. Any other run is Ray Train's."""
    if not has_cluster(settings):
        placement = place_on_this_machine(recipe.scaling, _most_gpus(recipe))
        if placement.in_process:
            yield placement
            return
    with connect(settings):
        yield find_room(recipe, 1, settings)


def find_room(recipe: Recipe, runs: int, settings: Settings) -> Placement:
    """Place runs on the cluster, and check that it is ready.

    On the connected cluster. Its nodes are checked last, as it may have had none before.
    """
    from eyescribe.cluster.doctor import require_ready  # it loads Ray

    placement = place(recipe.scaling, runs, _most_gpus(recipe))
    require_ready(settings, gpus=placement.gpus > 0)
    return placement


def _most_gpus(recipe: Recipe) -> int:
    return max(1, recipe.train.batch_size // RECORDS_A_GPU)


def in_workspace(plan: TrainingPlan, workspace: Workspace) -> TrainingPlan:
    """Tells a plan where `train_first` will leave its predictor, and the encoder that it tuned."""
    if not plan.first:
        return plan
    encoder = plan.encoder_weights if plan.recipe.encoder.frozen else workspace.folder / ENCODER
    return replace(
        plan, keyword_predictor=workspace.folder / KEYWORD_PREDICTOR, encoder_weights=encoder
    )


def train_first(plan: TrainingPlan, parent: Run) -> None:
    """Trains the keyword predictor or findings head, as a child run. A sweep's trials share it."""
    if run := first_run(plan, parent):
        with run.closing():
            train_to_end(run)
        hand_on(plan, run, parent)


def first_run(plan: TrainingPlan, parent: Run, as_task: bool = False) -> TrainingRun | None:
    """The run of the keyword predictor or findings head that is trained first.

    None if there is none to train. Unless it is to be a Ray task, this process drives it.
    """
    if not (plan.first and plan.keyword_predictor) or plan.keyword_predictor.exists():
        return None
    workspace = parent.workspace.child("keyword-predictor")
    # A sweep's driver cannot use a GPU itself, since Ray has given it none.
    lacks_gpu = plan.placement.gpus and is_connected() and not as_task
    placement = replace(plan.placement, in_process=plan.placement.in_process and not lacks_gpu)
    name = "findings head" if plan.recipe.traits.decides else "keyword predictor"
    name = f"{parent.name}, {name}" if plan.recipe.split.fold else name
    return TrainingRun(
        parent.experiment, workspace, replace(plan.first, placement=placement), name, parent
    )


def hand_on(plan: TrainingPlan, first: TrainingRun, parent: Run) -> None:
    """Leaves that run's weights where the plan expects them."""
    assert plan.keyword_predictor
    log_threshold_plot(parent.client, parent.id, first.best.validation)
    if not plan.recipe.encoder.frozen:
        plan.encoder_weights.write((first.best.folder / ENCODER).read())
    plan.keyword_predictor.write((first.best.folder / KEYWORD_PREDICTOR).read())


def train_to_end(run: TrainingRun) -> None:
    if not run.outcome:
        with closing(launch(run.plan, run.workspace)) as epochs:
            for epoch in epochs:
                run.log_epoch(epoch)
