"""Training what is missing, scoring all of it, and writing the results."""

import logging
import re
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from mlflow.entities import Metric

from eyescribe.comparison import formats
from eyescribe.comparison.destination import Destination
from eyescribe.comparison.judging import Answered, Judged, judge
from eyescribe.comparison.page import page
from eyescribe.comparison.plan import Origin, TablePlan, origins_of
from eyescribe.comparison.results import Comparison
from eyescribe.data.datasets import for_training, label_scheme, with_whole_reports
from eyescribe.evaluation.batch import collect, open_reader
from eyescribe.evaluation.unseen import unseen
from eyescribe.inference.bundle import for_model, read_metadata, with_splits_of
from eyescribe.recipes.loading import changed_settings, deciding_settings
from eyescribe.recipes.schema import Recipe
from eyescribe.registry.models import Registry
from eyescribe.scoring.scorer import ScoringOptions
from eyescribe.settings import Settings
from eyescribe.tracking.client import every_result
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.layout import (
    CHANGED_TAG,
    CONTINUES_TAG,
    FINGERPRINT_TAG,
    LEASE_TAG,
    MODEL_CODE_TAG,
    OUTCOME_TAG,
    PARENT_TAG,
    REPORT_ARTIFACT,
    WINNER_TAG,
    Outcome,
)
from eyescribe.tracking.leases import Leases
from eyescribe.training.model_code import model_code
from eyescribe.training.resume import Unfinished
from eyescribe.training.run import train_once
from eyescribe_data.store import Dataset

LOGGED = ("bleu4", "meteor", "rouge_l", "cider", "finding_f1")
NAME_CHARACTERS = 200

log = logging.getLogger(__name__)


def run_comparison(
    tables: Sequence[TablePlan],
    dataset: Dataset,
    options: ScoringOptions,
    settings: Settings,
    workers: int | None,
    out: Destination,
) -> tuple[Comparison, str]:
    """Returns the results and their MLflow run."""
    # All training comes first, so that nothing is scored twice if it is interrupted.
    bundles = {origin: _bundle(origin, dataset, settings) for origin in origins_of(tables)}
    subjects = {table.contenders[-1].origins[0] for table in tables}
    used = [read_metadata(bundle) for _, bundle in bundles.values()]
    # All are scored on the same records, so what one of them saw is left out for all.
    dataset, _, warnings = unseen(
        with_splits_of(dataset, used[0]), options.split, used, settings.datasets
    )
    answered = {}
    for (origin, (run_id, bundle)), metadata in zip(bundles.items(), used, strict=True):
        reader = open_reader(bundle, for_model(dataset, metadata), settings, workers)
        answers = collect(reader, options.split, retrieval=origin in subjects)
        answered[origin] = Answered(run_id, bundle, answers)

    judged = judge(tables, answered, dataset, options)
    judged.comparison.warnings.extend(warnings)
    files = _files(judged, dataset)
    out.write(files)
    # A run that is reused may have been trained with another setting than is asked for now.
    asked = [origin.tracking.samples for origin in bundles if not isinstance(origin, Path)]
    forbidden = any(metadata.recipe.tracking.samples is False for metadata in used)
    experiment = Experiment(settings, dataset)
    if forbidden or not all(map(experiment.takes_samples, asked or [None])):
        files[REPORT_ARTIFACT] = page(judged, None)
    return judged.comparison, log_comparison(settings, experiment, judged.comparison, files)


def _bundle(origin: Origin, dataset: Dataset, settings: Settings) -> tuple[str | None, Path]:
    """The run and the folder of a model, which is trained first if need be."""
    if isinstance(origin, Path):
        return None, origin
    dataset, registry = for_training(dataset, origin), Registry(settings)
    if run_id := finished_run(Experiment(settings, dataset), origin, registry):
        log.info(f"{origin.name} with seed {origin.train.seed} is trained already: run {run_id}")
    else:
        with train_once(origin, dataset, settings, Unfinished.KEEP) as run:
            run_id = run.id
    return run_id, registry.bundle_of(run_id)


def _files(judged: Judged, dataset: Dataset) -> dict[str, bytes]:
    return {
        "results.md": formats.markdown(judged.comparison).encode(),
        "results.csv": formats.csv(judged.comparison),
        "results.tex": formats.latex(judged.comparison).encode(),
        REPORT_ARTIFACT: page(judged, dataset),
    }


def finished_run(experiment: Experiment, recipe: Recipe, registry: Registry) -> str | None:
    """The latest run with the same settings, code, records and keywords, and no --init."""
    dataset = experiment.dataset
    recipe = with_whole_reports(recipe, dataset)
    wanted, defaults = deciding_settings(recipe), deciding_settings(Recipe())
    query = (
        f"tags.`{FINGERPRINT_TAG}` = '{dataset.manifest.fingerprint}' "
        f"and tags.`{MODEL_CODE_TAG}` = '{model_code(recipe)}' "
        f"and tags.`{OUTCOME_TAG}` = '{Outcome.COMPLETED}'"
    )
    for run in every_result(partial(experiment.client.search_runs, [experiment.id], query)):
        of_another_kind = run.data.tags.keys() & {CONTINUES_TAG, PARENT_TAG, WINNER_TAG}
        resumed = {
            tag.removeprefix(CHANGED_TAG): value
            for tag, value in run.data.tags.items()
            if tag.startswith(CHANGED_TAG)
        }
        if of_another_kind or changed_settings(wanted, run.data.params | resumed, defaults):
            continue
        if recipe.reads_findings:  # its lexicon may have been edited since
            stored = read_metadata(registry.bundle_of(run.info.run_id))
            if stored.labels != label_scheme(dataset, recipe):
                continue
        if dataset.lexicon:  # its file may have been edited since
            known = read_metadata(registry.bundle_of(run.info.run_id)).keywords
            if (
                replace(dataset, lexicon=known.lexicon if known else None).entries
                != dataset.entries
            ):
                continue
        return run.info.run_id
    return None


def log_comparison(
    settings: Settings, experiment: Experiment, comparison: Comparison, files: Mapping[str, bytes]
) -> str:
    """Logs a comparison as an MLflow run, and returns the run's id."""
    split = comparison.split
    params = {"split": split, "tables": "; ".join(table.title for table in comparison.tables)}
    lease = f"comparison-{uuid.uuid4().hex}"
    tags = {"eyescribe.tokens": comparison.tokens, LEASE_TAG: lease}
    values = {
        f"{_metric_name(row.name)}/{split}_{key}": cell.value
        for table in comparison.tables
        for row in table.rows
        for key, cell in row.scores.items()
        if key in LOGGED and cell.value is not None
    }
    client, now, status = experiment.client, int(time.time() * 1000), "FAILED"
    with Leases(settings).hold(lease), tempfile.TemporaryDirectory() as folder:
        run_id = experiment.new_run(f"comparison on {split}", params, tags, "evaluation")
        try:
            client.log_batch(run_id, [Metric(key, value, now, 0) for key, value in values.items()])
            for name, content in files.items():
                Path(folder, name).write_bytes(content)
            client.log_artifacts(run_id, folder)
            status = "FINISHED"
        finally:
            client.set_terminated(run_id, status)
    return run_id


def _metric_name(row: str) -> str:
    """A row's name in the characters that MLflow allows."""
    return re.sub(r"\W+", "-", row).strip("-")[-NAME_CHARACTERS:] or "row"
