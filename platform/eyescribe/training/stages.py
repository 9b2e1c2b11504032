"""The steps that a lone run and a sweep share."""

import logging
from contextlib import closing
from dataclasses import replace

from eyescribe.bundle import KEYWORD_PREDICTOR
from eyescribe.cluster.placement import place
from eyescribe.cluster.readiness import require_ready
from eyescribe.cluster.sizing import Placement
from eyescribe.recipes.schema import Recipe
from eyescribe.settings import Settings
from eyescribe.tracking.runs import Run
from eyescribe.tracking.thresholds import log_threshold_plot
from eyescribe.tracking.training_run import TrainingRun
from eyescribe.training.job import Job
from eyescribe.training.launch import launch
from eyescribe.training.workspace import Workspace

RECORDS_A_GPU = 8
"""With fewer in a step, another GPU would mostly wait for the exchange of gradients."""

log = logging.getLogger(__name__)


def find_room(recipe: Recipe, runs: int, settings: Settings) -> Placement:
    """The nodes are checked afterwards, since an autoscaling cluster may have had none."""
    placement = place(recipe.scaling, runs, max(1, recipe.train.batch_size // RECORDS_A_GPU))
    require_ready(settings, gpus=placement.gpus > 0)
    log.info(f"Training on {placement}")
    return placement


def in_workspace(job: Job, workspace: Workspace) -> Job:
    """Tells a job where `train_first` will leave its keyword predictor."""
    return (
        replace(job, keyword_predictor=workspace.folder / KEYWORD_PREDICTOR) if job.first else job
    )


def train_first(job: Job, parent: Run) -> None:
    """The keyword predictor, as a child run. All of a sweep's trials share it."""
    if not (job.first and job.keyword_predictor) or job.keyword_predictor.exists():
        return
    workspace = parent.workspace.child("keyword-predictor")
    run = TrainingRun(parent.experiment, workspace, job.first, "keyword predictor", parent)
    with run.closing():
        train_to_end(run)
    log_threshold_plot(parent.client, parent.id, run.best.validation)
    job.keyword_predictor.write((run.best.folder / KEYWORD_PREDICTOR).read())


def train_to_end(run: TrainingRun) -> None:
    if not run.outcome:
        with closing(launch(run.job, run.workspace)) as epochs:
            for epoch in epochs:
                run.log_epoch(epoch)
