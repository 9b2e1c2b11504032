"""Training what is missing, scoring all of it, and writing the results."""

import logging
import re
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from mlflow.entities import Metric

from eyescribe.comparison import formats
from eyescribe.comparison.page import page
from eyescribe.comparison.plan import Origin, TablePlan, origins_of
from eyescribe.comparison.results import Comparison
from eyescribe.comparison.tables import Compared, Evaluated, side_by_side
from eyescribe.data.datasets import folds_of, for_training
from eyescribe.evaluation.batch import open_reader
from eyescribe.evaluation.evaluate import Judged
from eyescribe.evaluation.outcomes import Outcomes, answer
from eyescribe.evaluation.unseen import unseen
from eyescribe.inference.bundle import for_model, read_metadata, with_splits_of
from eyescribe.publication.destination import GALLERY, Destination
from eyescribe.registry.models import Registry
from eyescribe.scoring.scorer import ScoringOptions
from eyescribe.settings import Settings
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.layout import (
    LEASE_TAG,
    REPORT_ARTIFACT,
)
from eyescribe.tracking.leases import Leases
from eyescribe.training.folds import train_folds
from eyescribe.training.resume import Unfinished
from eyescribe.training.reuse import finished_run
from eyescribe.training.run import train_once
from eyescribe_data.dataset import Dataset
from eyescribe_data.text import strictest

LOGGED = ("bleu4", "meteor", "rouge_l", "cider", "finding_f1", "statement_f1")
NAME_CHARACTERS = 200

log = logging.getLogger(__name__)


def run_comparison(
    tables: Sequence[TablePlan],
    dataset: Dataset,
    options: ScoringOptions,
    settings: Settings,
    workers: int | None,
    out: Destination,
    folds: int | None = None,
) -> tuple[Comparison, str]:
    """Train what a comparison lacks, and score its rows.

    Returns the results and their MLflow run. With `folds`, every recipe has the same ones.
    """
    # All training comes first, so that nothing is scored twice if it is interrupted.
    bundles = {origin: _bundles(origin, dataset, settings, folds) for origin in origins_of(tables)}
    subjects = {origin for table in tables for origin in table.contenders[-1].origins}
    used = [read_metadata(folders[0]) for _, folders in bundles.values()]
    # A model that never learned punctuation must not lose points for that.
    keep = strictest(metadata.recipe.text.keep for metadata in used)
    warnings: list[str] = []
    if not folds:  # all are scored on the same records, so what one saw is left out for all
        dataset, _, warnings = unseen(
            with_splits_of(dataset, used[0]), options.split, used, settings.datasets
        )
    evaluated = {}
    for origin, (run_id, folders) in bundles.items():
        parts = []
        for folder in folders:
            reader = open_reader(
                folder, for_model(dataset, read_metadata(folder)), settings, workers
            )
            parts.append(answer(reader, options, keep=keep, controls=origin in subjects))
        outcomes = Outcomes.pooled(parts) if folds else parts[0]
        evaluated[origin] = Evaluated(
            run_id, None if folds else folders[0], Judged(outcomes, options, keep=keep)
        )

    compared = side_by_side(tables, evaluated)
    compared.comparison.warnings.extend(warnings)
    files = _files(compared, dataset)
    out.write(files)
    out.for_patients().write({GALLERY: (with_cases := page(compared, dataset, cases=True))})
    # A run that is reused may have been trained with another setting than is asked for now.
    asked = [origin.tracking.samples for origin in bundles if not isinstance(origin, Path)]
    forbidden = any(metadata.recipe.tracking.samples is False for metadata in used)
    experiment = Experiment(settings, dataset)
    if not forbidden and all(map(experiment.takes_samples, asked or [None])):
        files[REPORT_ARTIFACT] = with_cases
    return compared.comparison, log_comparison(settings, experiment, compared.comparison, files)


def _bundles(
    origin: Origin, dataset: Dataset, settings: Settings, folds: int | None
) -> tuple[str | None, list[Path]]:
    """The run of a model, and its folder or those of its folds. It is trained first if need be."""
    if isinstance(origin, Path):
        return None, [origin]
    registry = Registry(settings)
    if folds:
        trained = train_folds(folds_of(dataset, origin, folds), settings, Unfinished.KEEP)
        return trained.run_id, [*map(registry.bundle_of, trained.folds)]
    dataset = for_training(dataset, origin)
    if finished := finished_run(Experiment(settings, dataset), origin, registry):
        run_id = finished.info.run_id
        log.info(f"{origin.name} with seed {origin.train.seed} is trained already: run {run_id}")
    else:
        with train_once(origin, dataset, settings, Unfinished.KEEP) as run:
            run_id = run.id
    return run_id, [registry.bundle_of(run_id)]


def _files(compared: Compared, dataset: Dataset) -> dict[str, bytes]:
    return {
        "results.md": formats.markdown(compared.comparison).encode(),
        "results.csv": formats.csv(compared.comparison),
        "results.tex": formats.latex(compared.comparison).encode(),
        REPORT_ARTIFACT: page(compared, dataset, cases=False),
    }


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
