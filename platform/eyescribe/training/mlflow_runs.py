"""Training as MLflow runs that can be taken up again: a lone run, a sweep and its trials."""

import json
import logging
import math
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric

from eyescribe.data.datasets import left_out, one_sided, unlearned
from eyescribe.inference.bundle import write_bundle
from eyescribe.recipes.loading import flatten
from eyescribe.recipes.sweep import Sweep
from eyescribe.scoring.display import SCORE_NAMES
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.flavor import start_model_folder
from eyescribe.tracking.layout import (
    CHANGED_TAG,
    CONTINUES_TAG,
    ERROR_TAG,
    LEASE_TAG,
    MODEL_ARTIFACT,
    MODEL_CODE_TAG,
    OUTCOME_TAG,
    PARENT_TAG,
    SAMPLES_ARTIFACT,
    WINNER_TAG,
    Outcome,
)
from eyescribe.training.model_code import model_code
from eyescribe.training.plan import PREDICTIONS, Best, Epoch, TrainingPlan, Validation
from eyescribe.training.resume import Workspace
from eyescribe_data.errors import shortened

ERROR_CHARACTERS = 4000

SCORES_OF_TAG = "eyescribe.scores_of"
SAMPLES = 20
FEW_STEPS = 300

CURVES = {"precision": "Precision", "recall": "Recall", "micro_f1": "F1"}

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
        stored_run = workspace.stored_run()
        if not (earlier := stored_run and experiment.find(stored_run.run_id)):
            if stored_run:  # its run was deleted, or is in another tracking store
                workspace.clear()
            self.id = experiment.new_run(name, params, {**tags, LEASE_TAG: workspace.key})
            workspace.write_run(self.id, dict(values or {}))
            return
        self.id = earlier.info.run_id
        if earlier.data.tags.get(OUTCOME_TAG) in Outcome.settled():
            self.outcome = Outcome(earlier.data.tags[OUTCOME_TAG])
            return
        log.info(f"Resuming {name}")
        for tag in earlier.data.tags.keys() & {OUTCOME_TAG, ERROR_TAG}:
            self.client.delete_tag(self.id, tag)
        for key, value in params.items():
            if key not in earlier.data.params:  # a later release added it
                self.client.log_param(self.id, key, str(value))
            elif earlier.data.params[key] != str(value) or CHANGED_TAG + key in earlier.data.tags:
                self.client.set_tag(self.id, CHANGED_TAG + key, str(value))
        for key, value in tags.items():
            if earlier.data.tags.get(key) != value and key != MODEL_CODE_TAG:  # it began with that
                self.client.set_tag(self.id, key, value)
        self.client.update_run(self.id, "RUNNING")

    @property
    def is_deleted(self) -> bool:
        return not self.experiment.find(self.id)

    def log_metrics(self, values: Mapping[str, float], step: int = 0) -> None:
        now = int(time.time() * 1000)
        metrics = [Metric(key, value, now, step) for key, value in values.items()]
        self.experiment.log_soon(self.id, metrics)

    def log_best(self, best: Best, plan: TrainingPlan) -> None:
        summary = {"best_epoch": best.epoch, f"constant_val_{plan.objective.key}": plan.constant}
        self.log_metrics(
            summary | plan.coverage | validation_metrics("best_val", best.validation, plan)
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
        """End the run with this outcome. Only the first call counts."""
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
        self, experiment: Experiment, workspace: Workspace, sweep: Sweep, plan: TrainingPlan
    ) -> None:
        search: dict[str, Any] = sweep.search.model_dump(mode="json")
        search |= {"trials": sweep.trials}
        space = search.pop("space")
        params = flatten(sweep.recipe) | space | {f"sweep.{k}": v for k, v in search.items()}
        super().__init__(
            experiment, workspace, f"{sweep.recipe.name} sweep", params, plan_tags(plan)
        )

    def log_winner(self, run_id: str, best: Best, plan: TrainingPlan) -> None:
        self.client.set_tag(self.id, WINNER_TAG, run_id)
        self.log_best(best, plan)


def plan_tags(plan: TrainingPlan) -> dict[str, str]:
    metadata = plan.metadata
    tags = {"recipe": plan.recipe.name, "tokens": metadata.tokenizer.description}
    tags["placement"] = str(plan.placement)
    tags["chosen_by"] = metadata.chosen_by
    if metadata.keywords and not plan.recipe.traits.decides:
        tags |= {"training_keywords": metadata.keywords.origin, "val_keywords": "predicted"}
    tags = {f"eyescribe.{key}": value for key, value in tags.items()}
    if metadata.earlier_datasets:
        tags[CONTINUES_TAG] = ", ".join(d.reference for d in metadata.earlier_datasets)
    return tags


def validation_metrics(prefix: str, validation: Validation, plan: TrainingPlan) -> dict[str, float]:
    """Scores with a record's own keywords have their origin in their names."""
    named = {**validation.scores, "threshold": validation.threshold}
    if plan.metadata.keywords and (own := validation.with_own_keywords):
        named |= {f"{plan.metadata.keywords.origin}_{key}": value for key, value in own.items()}
    for reference, scores in validation.by_dataset.items():
        named |= {f"{key}/{reference.partition('@')[0]}": value for key, value in scores.items()}
    return {f"{prefix}_{key}": value for key, value in named.items() if value is not None}


class TrainingRun(Run):
    """One model's training, the same alone and as a trial."""

    def __init__(
        self,
        experiment: Experiment,
        workspace: Workspace,
        plan: TrainingPlan,
        name: str,
        parent: Run | None = None,
        values: Mapping[str, Any] | None = None,
    ) -> None:
        tags = plan_tags(plan) | ({PARENT_TAG: parent.id} if parent else {})
        tags[MODEL_CODE_TAG] = model_code(plan.recipe)
        super().__init__(experiment, workspace, name, flatten(plan.recipe), tags, values)
        self.plan, self.parent = plan, parent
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
        return self.plan.objective.of(self.best.validation.scores)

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
            training | validation_metrics("val", epoch.validation, self.plan), epoch.number
        )
        scores, objective = epoch.validation.scores, self.plan.objective
        aside = f" at τ {epoch.validation.threshold}" if self.plan.metadata.keywords else ""
        if second := objective.then:
            aside = f", {SCORE_NAMES[second]} {scores[second]:.3f}"
        log.info(
            f"{self.name} epoch {epoch.number}/{self.plan.recipe.train.epochs}: "
            f"loss {epoch.train_loss:.3f}, val {objective.label} {objective.of(scores):.3f}"
            f"{aside}, {scores['distinct']} distinct, {epoch.seconds:.0f} s"
        )

    def close(self, outcome: Outcome, error: str = "") -> None:
        """However the run ended, its best epoch so far is kept as a bundle."""
        if self.outcome:
            return
        if self.epochs:
            try:
                self._save_model(outcome in Outcome.settled())
                if outcome in Outcome.settled():  # a resumed run could not replace these
                    self._save_thresholds()
                    if self.experiment.takes_samples(self.plan.recipe.tracking.samples):
                        self._save_samples()
            except BaseException as failure:
                super().close(Outcome.of(failure), str(failure))
                raise
        super().close(outcome, error)
        log.info(f"{self.name} {outcome.replace('_', ' ')}{self.error and ': '}{self.error}")

    def warnings(self) -> list[str]:
        plan, objective = self.plan, self.plan.objective
        warnings = left_out(self.experiment.dataset, "val")
        dataset = self.experiment.dataset
        if plan.metadata.keywords and (rare := unlearned(dataset, plan.recipe)):
            records = sum(not rare.isdisjoint(e.keywords) for e in dataset.as_stored().entries)
            warnings.append(
                f"{len(rare)} keyword(s) of {records} record(s) were not learned, so the model "
                f"never states them. Fewer than {plan.recipe.train.min_patients} patients have "
                "each, and it may be a name. --set train.min_patients=1 learns them."
            )
        if plan.metadata.keywords and (confounded := one_sided(dataset)):
            warnings.append(
                f"These labels were not learned: {shortened(', '.join(sorted(confounded)), 300)}. "
                "Every record of the sources that assessed them has them, so the model would only "
                "learn the camera. Add records of those sources that lack them."
            )
        used = {example.row for stage in (plan, plan.first) if stage for example in stage.training}
        training = [entry for entry in dataset.entries if entry.split == "train"]
        if unused := len(training) - len(used):
            warnings.append(
                f"{unused} of the {len(training)} training records were not used, as they have no "
                f"{'label' if not plan.recipe.traits.writes else 'report'} that it can learn."
            )
        if cut := sum(example.is_cut for example in plan.training):
            warnings.append(
                f"text.cut took the end off {cut} of {len(plan.training)} training reports."
            )
        if self.score <= plan.constant:
            warnings.append(
                f"The model does not beat {objective.constant}: validation {objective.label} "
                f"{self.score:.3f} against {plan.constant:.3f}."
            )
            steps = len(self.epochs) * plan.passes * math.ceil(len(plan.training) / plan.batch_size)
            if steps < FEW_STEPS:
                warnings.append(
                    f"It trained for only {steps} step(s). On a small dataset, add "
                    "--set train.min_records=500."
                )
        if self.best.validation.scores["distinct"] == 1 < len(plan.validation):
            warnings.append(
                f"The model gives the same {objective.output} for every validation record."
            )
        return warnings

    def _save_model(self, is_settled: bool) -> None:
        self.log_best(self.best, self.plan)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, MODEL_ARTIFACT)
            start_model_folder(folder)
            write_bundle(folder, *self.plan.bundle_at(self.best))
            # Ctrl-C must not wait for this, and a model with no triage clears nobody.
            if is_settled and self.plan.metadata.triages and not self.plan.recipe.traits.decodes:
                from eyescribe.training.triage import add_triage  # it loads torch

                add_triage(folder, self.experiment.dataset, self.experiment.storage)
            self.client.log_artifacts(self.id, str(folder), MODEL_ARTIFACT)

    def _save_thresholds(self) -> None:
        """A generator gets a run for each τ, so that MLflow can compare them like trials."""
        plan, best = self.plan, self.best
        if not plan.recipe.traits.writes:
            log_threshold_plot(self.client, self.id, best.validation)
        elif len(best.validation.by_threshold) > 1:
            tags = plan_tags(plan) | {PARENT_TAG: (self.parent or self).id, SCORES_OF_TAG: self.id}
            for threshold, scores in best.validation.by_threshold.items():
                params = flatten(plan.recipe) | {"keywords.threshold": threshold}
                workspace = self.workspace.child(f"threshold-{threshold}")
                run = Run(self.experiment, workspace, f"{self.name} at τ {threshold}", params, tags)
                if not run.outcome:
                    with run.closing():
                        run.log_best(replace(best, validation=Validation(scores, threshold)), plan)

    def _save_samples(self) -> None:
        columns = json.loads((self.best.folder / PREDICTIONS).read())
        stride = max(1, len(self.plan.validation) // SAMPLES)
        table = {name: column[::stride][:SAMPLES] for name, column in columns.items()}
        self.client.log_table(self.id, table, SAMPLES_ARTIFACT)


def log_threshold_plot(client: MlflowClient, run_id: str, validation: Validation) -> None:
    from matplotlib.figure import Figure  # a second to import, and most runs have no plot

    figure = Figure(figsize=(6, 4), dpi=120, layout="constrained")
    axes, curve = figure.subplots(), validation.by_threshold
    for key, label in CURVES.items():
        axes.plot(list(curve), [scores[key] for scores in curve.values()], ".-", label=label)
    axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="Threshold τ", ylabel="Micro average")
    axes.set_title("Predicted keywords on the validation split")
    axes.grid(alpha=0.3)
    axes.legend()
    client.log_figure(run_id, figure, "thresholds.png")
