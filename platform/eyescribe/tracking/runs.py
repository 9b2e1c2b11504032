"""A run per training, and a parent run per sweep."""

import json
import logging
import tempfile
import time
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any

from mlflow.entities import Metric

from eyescribe.recipes.loading import flatten
from eyescribe.recipes.sweep import Sweep
from eyescribe.scores import Scores
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.flavor import save_bundle
from eyescribe.tracking.layout import MODEL_ARTIFACT, WINNER_TAG
from eyescribe.training.job import PREDICTIONS, Best, Epoch, Job
from eyescribe.training.workspace import Workspace

OUTCOME_TAG, ERROR_TAG = "eyescribe.outcome", "eyescribe.error"
SAMPLES = 20
ERROR_CHARACTERS = 4000

log = logging.getLogger(__name__)


class Outcome(StrEnum):
    """Finer than MLflow's status, which has one word for ASHA's stop and the user's."""

    COMPLETED = "completed"
    STOPPED_EARLY = "stopped_early"
    INTERRUPTED = "interrupted"
    FAILED = "failed"

    @classmethod
    def of(cls, error: BaseException) -> "Outcome":
        return cls.FAILED if isinstance(error, Exception) else cls.INTERRUPTED

    @classmethod
    def settled(cls) -> tuple["Outcome", ...]:
        """Those after which there is nothing to resume."""
        return cls.COMPLETED, cls.STOPPED_EARLY

    @property
    def status(self) -> str:
        return {"completed": "FINISHED", "failed": "FAILED"}.get(self, "KILLED")


class Run:
    """The run that `workspace` names, taken up again, or else a new one."""

    def __init__(
        self,
        experiment: Experiment,
        workspace: Workspace,
        name: str,
        params: Mapping[str, Any],
        tags: Mapping[str, str],
        values: Mapping[str, Any] | None = None,
    ) -> None:
        self.experiment, self.client = experiment, experiment.client
        self.workspace, self.name = workspace, name
        self.outcome: Outcome | None = None
        self.error = ""
        ledger = workspace.ledger()
        if not (earlier := ledger and experiment.find(ledger.run_id)):
            if ledger:  # its run was deleted, or is in another tracking store
                workspace.folder.delete_folder()
            self.id = experiment.new_run(name, params, tags)
            workspace.write_ledger(self.id, dict(values or {}))
            return
        self.id = earlier.info.run_id
        if earlier.data.tags.get(OUTCOME_TAG) in Outcome.settled():
            self.outcome = Outcome(earlier.data.tags[OUTCOME_TAG])
            return
        log.info(f"Resuming {name}")
        for tag in earlier.data.tags.keys() & {OUTCOME_TAG, ERROR_TAG}:
            self.client.delete_tag(self.id, tag)
        self.client.update_run(self.id, "RUNNING")

    def log_metrics(self, values: Mapping[str, float], step: int = 0) -> None:
        now = int(time.time() * 1000)
        self.client.log_batch(self.id, [Metric(k, v, now, step) for k, v in values.items()])

    def log_best(self, best: Best, constant_bleu4: float) -> None:
        summary = {"best_epoch": best.epoch, "constant_val_bleu4": constant_bleu4}
        self.log_metrics(summary | _named("best_val", best.scores))

    def close(self, outcome: Outcome, error: str = "") -> None:
        """Only the first call counts."""
        if self.outcome:
            return
        if outcome is Outcome.FAILED:
            self.error = error[-ERROR_CHARACTERS:]
            self.client.set_tag(self.id, ERROR_TAG, self.error)
        self.client.set_tag(self.id, OUTCOME_TAG, outcome.value)
        self.client.set_terminated(self.id, outcome.status)
        self.outcome = outcome


class SweepRun(Run):
    def __init__(self, experiment: Experiment, workspace: Workspace, sweep: Sweep) -> None:
        search: dict[str, Any] = sweep.search.model_dump(mode="json")
        search |= {"trials": sweep.trials}
        space = search.pop("space")
        params = flatten(sweep.recipe) | space | {f"sweep.{k}": v for k, v in search.items()}
        name = sweep.recipe.name
        super().__init__(experiment, workspace, f"{name} sweep", params, {"eyescribe.recipe": name})

    def log_winner(self, winner: "TrainingRun") -> None:
        self.client.set_tag(self.id, WINNER_TAG, winner.id)
        self.log_best(winner.best, winner.job.constant_bleu4)


class TrainingRun(Run):
    """The same alone and as a trial."""

    def __init__(
        self,
        experiment: Experiment,
        workspace: Workspace,
        job: Job,
        name: str,
        parent: Run | None = None,
        values: Mapping[str, Any] | None = None,
    ) -> None:
        tags = {"eyescribe.recipe": job.recipe.name}
        if parent:
            tags["mlflow.parentRunId"] = parent.id
        super().__init__(experiment, workspace, name, flatten(job.recipe), tags, values)
        self.job = job
        earlier = workspace.epochs()
        self.resumed_from_epoch = len(earlier) or None
        # A kill can come between storing an epoch and logging it.
        self.epochs = earlier[: len(self.client.get_metric_history(self.id, "train_loss"))]
        for epoch in earlier:
            self.log_epoch(epoch)

    @property
    def best(self) -> Best:
        return self.epochs[-1].best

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
        self.log_metrics(training | _named("val", epoch.scores), epoch.number)
        scores = epoch.scores
        log.info(
            f"{self.name} epoch {epoch.number}/{self.job.recipe.train.epochs}: "
            f"loss {epoch.train_loss:.3f}, val BLEU-4 {scores['bleu4']:.3f}, "
            f"CIDEr {scores['cider']:.2f}, {scores['distinct']} distinct, {epoch.seconds:.0f} s"
        )

    def close(self, outcome: Outcome, error: str = "") -> None:
        """However the run ended, its best epoch so far is kept as a bundle."""
        if self.outcome:
            return
        if self.epochs:
            try:
                self._save_model()
                # MLflow appends to a table, so not for a run that may yet be resumed.
                if self.job.recipe.tracking.samples and outcome in Outcome.settled():
                    self._save_samples()
            except BaseException as failure:
                super().close(Outcome.of(failure), str(failure))
                raise
        super().close(outcome, error)
        log.info(f"{self.name} {outcome.replace('_', ' ')}{self.error and ': '}{self.error}")

    def warnings(self) -> list[str]:
        scores, constant = self.best.scores, self.job.constant_bleu4
        warnings = []
        if scores["bleu4"] <= constant:
            warnings.append(
                f"The model does not beat one constant report: validation BLEU-4 "
                f"{scores['bleu4']:.3f} against {constant:.3f}."
            )
        if scores["distinct"] == 1 < len(self.job.validation):
            warnings.append("The model writes the same report for every validation record.")
        return warnings

    def _save_model(self) -> None:
        self.log_best(self.best, self.job.constant_bleu4)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, MODEL_ARTIFACT)
            save_bundle(folder, self.job, self.best)
            self.client.log_artifacts(self.id, str(folder), MODEL_ARTIFACT)

    def _save_samples(self) -> None:
        generated = json.loads((self.best.folder / PREDICTIONS).read())
        validation = self.job.validation
        shown = validation[:: max(1, len(validation) // SAMPLES)][:SAMPLES]
        table = {
            "id": [entry.id for entry in shown],
            "true": [entry.report for entry in shown],
            "generated": [generated[entry.id] for entry in shown],
        }
        self.client.log_table(self.id, table, "samples.json")


def _named(prefix: str, scores: Scores) -> dict[str, float]:
    return {f"{prefix}_{k}": v for k, v in scores.items() if isinstance(v, int | float)}
