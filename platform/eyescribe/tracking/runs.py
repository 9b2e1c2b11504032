"""An experiment per dataset, a run per training, and a parent run per sweep."""

import json
import logging
import tempfile
import time
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any

from mlflow.entities import Dataset as MlflowDataset
from mlflow.entities import DatasetInput, InputTag, Metric, Param
from mlflow.exceptions import MlflowException

from eyescribe.recipes.loading import flatten
from eyescribe.recipes.sweep import Sweep
from eyescribe.scores import Scores
from eyescribe.settings import Settings
from eyescribe.tracking.client import open_client
from eyescribe.tracking.flavor import save_bundle
from eyescribe.tracking.layout import FORMAT_TAG, FORMAT_VERSION, MODEL_ARTIFACT, WINNER_TAG
from eyescribe.tracking.provenance import code_tags
from eyescribe.training.job import PREDICTIONS, Best, Epoch, Job
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError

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

    @property
    def status(self) -> str:
        return {"completed": "FINISHED", "failed": "FAILED"}.get(self, "KILLED")


class Experiment:
    def __init__(self, settings: Settings, dataset: Dataset) -> None:
        self.client = open_client(settings)
        self.dataset = dataset
        name = dataset.manifest.name
        # A server knows where its artifacts belong.
        artifacts = None if settings.tracks_over_http else (settings.artifacts / name).uri
        try:
            self.client.create_experiment(
                name, artifacts, tags={"mlflow.experimentKind": "custom_model_development"}
            )
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None or experiment.lifecycle_stage != "active":
            raise InputError(
                f"The MLflow experiment {name} is deleted. Bring it back with "
                "`mlflow experiments restore`, or import the data under another name."
            )
        self.id = experiment.experiment_id


class Run:
    def __init__(
        self, experiment: Experiment, name: str, params: Mapping[str, Any], tags: Mapping[str, str]
    ) -> None:
        self.experiment, self.client, self.name = experiment, experiment.client, name
        self.outcome: Outcome | None = None
        self.error = ""
        data = experiment.dataset.manifest
        tags = {
            FORMAT_TAG: str(FORMAT_VERSION),
            "eyescribe.dataset": f"{data.name}@{data.version}",
            "eyescribe.dataset_fingerprint": data.fingerprint,
            "eyescribe.synthetic": str(data.synthetic).lower(),
            "eyescribe.tokens": data.tokenizer.description,
            **code_tags(),
            **tags,
        }
        self.id = self.client.create_run(experiment.id, run_name=name, tags=tags).info.run_id
        self.client.log_batch(self.id, params=[Param(k, str(v)) for k, v in params.items()])
        source = json.dumps({"uri": experiment.dataset.shards.folder.uri})
        kind = "local" if experiment.dataset.home.is_local else "s3"
        used = MlflowDataset(data.label, data.fingerprint, kind, source)
        context = [InputTag("mlflow.data.context", "training")]
        self.client.log_inputs(self.id, [DatasetInput(used, context)])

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
            self.client.set_tag(self.id, "eyescribe.error", self.error)
        self.client.set_tag(self.id, "eyescribe.outcome", outcome.value)
        self.client.set_terminated(self.id, outcome.status)
        self.outcome = outcome


class SweepRun(Run):
    def __init__(self, experiment: Experiment, sweep: Sweep) -> None:
        search = sweep.search.model_dump(mode="json") | {"trials": sweep.trials}
        space = search.pop("space")
        params = flatten(sweep.recipe) | space | {f"sweep.{k}": v for k, v in search.items()}
        name = sweep.recipe.name
        super().__init__(experiment, f"{name} sweep", params, {"eyescribe.recipe": name})

    def log_winner(self, winner: "TrainingRun") -> None:
        self.client.set_tag(self.id, WINNER_TAG, winner.id)
        self.log_best(winner.best, winner.job.constant_bleu4)


class TrainingRun(Run):
    """The same alone and as a trial."""

    def __init__(
        self, experiment: Experiment, job: Job, name: str, parent: Run | None = None
    ) -> None:
        tags = {"eyescribe.recipe": job.recipe.name}
        if parent:
            tags["mlflow.parentRunId"] = parent.id
        super().__init__(experiment, name, flatten(job.recipe), tags)
        self.job = job
        self.epochs: list[Epoch] = []

    @property
    def best(self) -> Best:
        return self.epochs[-1].best

    def log_epoch(self, epoch: Epoch) -> None:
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
                self._save()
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

    def _save(self) -> None:
        self.log_best(self.best, self.job.constant_bleu4)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, MODEL_ARTIFACT)
            save_bundle(folder, self.job, self.best)
            self.client.log_artifacts(self.id, str(folder), MODEL_ARTIFACT)
        if self.job.recipe.tracking.samples:
            generated = dict(json.loads((self.best.checkpoint / PREDICTIONS).read()))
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
