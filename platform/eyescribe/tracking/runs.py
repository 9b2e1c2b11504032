"""MLflow runs that can be taken up again, and a sweep's parent run."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mlflow.entities import Metric

from eyescribe.recipes.loading import flatten
from eyescribe.recipes.sweep import Sweep
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.layout import (
    CHANGED_TAG,
    CONTINUES_TAG,
    ERROR_TAG,
    LEASE_TAG,
    OUTCOME_TAG,
    WINNER_TAG,
    Outcome,
)
from eyescribe.training.job import Best, Job, Validation
from eyescribe.training.workspace import Workspace

ERROR_CHARACTERS = 4000

log = logging.getLogger(__name__)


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
                workspace.clear()
            self.id = experiment.new_run(name, params, {**tags, LEASE_TAG: workspace.key})
            workspace.write_ledger(self.id, dict(values or {}))
            return
        self.id = earlier.info.run_id
        if earlier.data.tags.get(OUTCOME_TAG) in Outcome.settled():
            self.outcome = Outcome(earlier.data.tags[OUTCOME_TAG])
            return
        log.info(f"Resuming {name}")
        for tag in earlier.data.tags.keys() & {OUTCOME_TAG, ERROR_TAG}:
            self.client.delete_tag(self.id, tag)
        for key, value in params.items():
            if earlier.data.params.get(key) != str(value) or CHANGED_TAG + key in earlier.data.tags:
                self.client.set_tag(self.id, CHANGED_TAG + key, str(value))
        for key, value in tags.items():
            if earlier.data.tags.get(key) != value:
                self.client.set_tag(self.id, key, value)
        self.client.update_run(self.id, "RUNNING")

    def log_metrics(self, values: Mapping[str, float], step: int = 0) -> None:
        now = int(time.time() * 1000)
        metrics = [Metric(key, value, now, step) for key, value in values.items()]
        self.experiment.log_soon(self.id, metrics)

    def log_best(self, best: Best, job: Job) -> None:
        summary = {"best_epoch": best.epoch, f"constant_val_{job.objective.key}": job.constant}
        self.log_metrics(
            summary | job.coverage | validation_metrics("best_val", best.validation, job)
        )

    @contextmanager
    def closing(self) -> Iterator[None]:
        """Closes it with the outcome of a block."""
        try:
            yield
        except BaseException as error:
            self.close(Outcome.of(error), str(error))
            raise
        self.close(Outcome.COMPLETED)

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
    def __init__(
        self, experiment: Experiment, workspace: Workspace, sweep: Sweep, job: Job
    ) -> None:
        search: dict[str, Any] = sweep.search.model_dump(mode="json")
        search |= {"trials": sweep.trials}
        space = search.pop("space")
        params = flatten(sweep.recipe) | space | {f"sweep.{k}": v for k, v in search.items()}
        super().__init__(experiment, workspace, f"{sweep.recipe.name} sweep", params, job_tags(job))

    def log_winner(self, run_id: str, best: Best, job: Job) -> None:
        self.client.set_tag(self.id, WINNER_TAG, run_id)
        self.log_best(best, job)


def job_tags(job: Job) -> dict[str, str]:
    card = job.card
    tags = {"recipe": job.recipe.name, "tokens": card.tokenizer.description}
    tags["placement"] = str(job.placement)
    if card.keywords:
        tags |= {"training_keywords": card.keywords.origin, "val_keywords": "predicted"}
    tags = {f"eyescribe.{key}": value for key, value in tags.items()}
    if card.earlier_datasets:
        tags[CONTINUES_TAG] = ", ".join(d.reference for d in card.earlier_datasets)
    return tags


def validation_metrics(prefix: str, validation: Validation, job: Job) -> dict[str, float]:
    """Scores with a record's own keywords have their origin in their names."""
    named = {**validation.scores, "threshold": validation.threshold}
    if job.card.keywords and (own := validation.with_own_keywords):
        named |= {f"{job.card.keywords.origin}_{key}": value for key, value in own.items()}
    return {f"{prefix}_{key}": value for key, value in named.items() if value is not None}
