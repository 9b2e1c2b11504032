"""One model's training as an MLflow run, the same alone and as a trial."""

import json
import logging
import math
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from eyescribe.recipes.loading import flatten
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.flavor import save_bundle
from eyescribe.tracking.layout import MODEL_ARTIFACT, PARENT_TAG, Outcome
from eyescribe.tracking.runs import Run, job_tags, validation_metrics
from eyescribe.tracking.thresholds import log_threshold_plot
from eyescribe.training.job import PREDICTIONS, Best, Epoch, Job, Validation
from eyescribe.training.workspace import Workspace

SCORES_OF_TAG = "eyescribe.scores_of"
SAMPLES = 20
FEW_STEPS = 300

log = logging.getLogger(__name__)


class TrainingRun(Run):
    def __init__(
        self,
        experiment: Experiment,
        workspace: Workspace,
        job: Job,
        name: str,
        parent: Run | None = None,
        values: Mapping[str, Any] | None = None,
    ) -> None:
        tags = job_tags(job) | ({PARENT_TAG: parent.id} if parent else {})
        super().__init__(experiment, workspace, name, flatten(job.recipe), tags, values)
        self.job, self.parent = job, parent
        earlier = workspace.epochs()
        self.resumed_from_epoch = len(earlier) or None
        # A kill can come between storing an epoch and logging it.
        self.epochs = earlier[: len(self.client.get_metric_history(self.id, "train_loss"))]
        for epoch in earlier:
            self.log_epoch(epoch)

    @property
    def best(self) -> Best:
        return self.epochs[-1].best

    @property
    def score(self) -> float:
        return self.job.objective.of(self.best.validation.scores)

    def log_epoch(self, epoch: Epoch) -> None:
        """Epochs that are logged already are passed over."""
        if epoch.number <= len(self.epochs):
            return
        self.epochs.append(epoch)
        training = {
            "train_loss": epoch.train_loss,
            "learning_rate": epoch.learning_rate,
            "epoch_seconds": epoch.seconds,
        }
        self.log_metrics(
            training | validation_metrics("val", epoch.validation, self.job), epoch.number
        )
        scores, objective = epoch.validation.scores, self.job.objective
        threshold = f" at τ {epoch.validation.threshold}" if self.job.card.keywords else ""
        log.info(
            f"{self.name} epoch {epoch.number}/{self.job.recipe.train.epochs}: "
            f"loss {epoch.train_loss:.3f}, val {objective.label} {objective.of(scores):.3f}"
            f"{threshold}, {scores['distinct']} distinct, {epoch.seconds:.0f} s"
        )

    def close(self, outcome: Outcome, error: str = "") -> None:
        """However the run ended, its best epoch so far is kept as a bundle."""
        if self.outcome:
            return
        if self.epochs:
            try:
                self._save_model()
                if outcome in Outcome.settled():  # a resumed run could not replace these
                    self._save_thresholds()
                    if self.job.recipe.tracking.samples:
                        self._save_samples()
            except BaseException as failure:
                super().close(Outcome.of(failure), str(failure))
                raise
        super().close(outcome, error)
        log.info(f"{self.name} {outcome.replace('_', ' ')}{self.error and ': '}{self.error}")

    def warnings(self) -> list[str]:
        job, objective = self.job, self.job.objective
        warnings = []
        if self.score <= job.constant:
            warnings.append(
                f"The model does not beat {objective.constant}: validation {objective.label} "
                f"{self.score:.3f} against {job.constant:.3f}."
            )
            steps = len(self.epochs) * math.ceil(len(job.training) / job.recipe.train.batch_size)
            if steps < FEW_STEPS:
                warnings.append(
                    f"It trained for only {steps} step(s). On a small dataset, multiply "
                    "train.epochs and optimizer.decay_epochs by 4 or so."
                )
        if self.best.validation.scores["distinct"] == 1 < len(job.validation):
            warnings.append(
                f"The model gives the same {objective.output} for every validation record."
            )
        return warnings

    def _save_model(self) -> None:
        self.log_best(self.best, self.job)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, MODEL_ARTIFACT)
            save_bundle(folder, self.job, self.best)
            self.client.log_artifacts(self.id, str(folder), MODEL_ARTIFACT)

    def _save_thresholds(self) -> None:
        """A generator gets a run for each τ, so that MLflow can compare them like trials."""
        job, best = self.job, self.best
        if not job.recipe.traits.writes:
            log_threshold_plot(self.client, self.id, best.validation)
        elif len(best.validation.by_threshold) > 1:
            tags = job_tags(job) | {PARENT_TAG: (self.parent or self).id, SCORES_OF_TAG: self.id}
            for threshold, scores in best.validation.by_threshold.items():
                params = flatten(job.recipe) | {"keywords.threshold": threshold}
                workspace = self.workspace.child(f"threshold-{threshold}")
                run = Run(self.experiment, workspace, f"{self.name} at τ {threshold}", params, tags)
                if not run.outcome:
                    with run.closing():
                        run.log_best(replace(best, validation=Validation(scores, threshold)), job)

    def _save_samples(self) -> None:
        columns = json.loads((self.best.folder / PREDICTIONS).read())
        stride = max(1, len(self.job.validation) // SAMPLES)
        table = {name: column[::stride][:SAMPLES] for name, column in columns.items()}
        self.client.log_table(self.id, table, "samples.json")
