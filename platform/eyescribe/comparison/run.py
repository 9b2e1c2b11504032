"""Training what is missing, scoring all of it, and writing the results."""

import logging
from collections.abc import Sequence
from pathlib import Path

from eyescribe.cluster.model_work import spread_reader
from eyescribe.comparison import formats
from eyescribe.comparison.judging import Answered, Judged, judge
from eyescribe.comparison.page import page
from eyescribe.comparison.plan import Origin, TablePlan, origins_of
from eyescribe.comparison.results import Comparison
from eyescribe.corpus import for_model, for_training, with_splits_of
from eyescribe.evaluation.answers import collect
from eyescribe.evaluation.checks import seen_in_training
from eyescribe.evaluation.options import Options
from eyescribe.predictor import Model
from eyescribe.settings import Settings
from eyescribe.tracking.comparisons import log_comparison
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.finished import finished_run
from eyescribe.tracking.registry import Registry
from eyescribe.training.resuming import Unfinished
from eyescribe.training.single import train_once
from eyescribe_data.store import Dataset

log = logging.getLogger(__name__)


def compare(
    tables: Sequence[TablePlan],
    dataset: Dataset,
    options: Options,
    settings: Settings,
    workers: int | None,
    out: Path,
) -> tuple[Comparison, str]:
    """Returns the results and their MLflow run."""
    # All training comes first, so that nothing is scored twice if it is interrupted.
    bundles = {origin: _bundle(origin, dataset, settings) for origin in origins_of(tables)}
    subjects = {table.contenders[-1].origins[0] for table in tables}
    answered = {}
    for origin, (run_id, bundle) in bundles.items():
        model = Model(bundle, "cpu")
        reader = spread_reader(model, for_model(dataset, model.card), settings, workers)
        answers = collect(reader, options.split, retrieval=origin in subjects)
        leaks = seen_in_training(model.card, dataset, answers.model.entries, settings.datasets)
        answered[origin] = Answered(run_id, bundle, answers, leaks)

    cards = [model.answers.card for model in answered.values()]
    judged = judge(tables, answered, with_splits_of(dataset, cards[0]), options)
    files = _files(judged, dataset)
    for name, content in files.items():
        (out / name).write_bytes(content)
    # A run that is reused may have been trained with another setting than is asked for now.
    asked = [origin for origin in bundles if not isinstance(origin, Path)]
    if not all(recipe.tracking.samples for recipe in asked + [card.recipe for card in cards]):
        files["report.html"] = page(judged, None)
    return judged.comparison, log_comparison(settings, dataset, judged.comparison, files)


def _bundle(origin: Origin, dataset: Dataset, settings: Settings) -> tuple[str | None, Path]:
    """With its run."""
    if isinstance(origin, Path):
        return None, origin
    dataset, registry = for_training(dataset, origin), Registry(settings)
    if run_id := finished_run(Experiment(settings, dataset), origin, registry):
        log.info(f"{origin.name} with seed {origin.train.seed} is trained already: run {run_id}")
    else:
        run_id = train_once(origin, dataset, settings, Unfinished.KEEP).id
    return run_id, registry.bundle_of(run_id)


def _files(judged: Judged, dataset: Dataset) -> dict[str, bytes]:
    return {
        "results.md": formats.markdown(judged.comparison).encode(),
        "results.csv": formats.csv(judged.comparison),
        "results.tex": formats.latex(judged.comparison).encode(),
        "report.html": page(judged, dataset),
    }
