"""`dataset_audit` and `dataset_relabel`: finding wrong labels, and taking corrections back."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from eyescribe.api.calls import checked, open_settings
from eyescribe.api.cross_validation import FoldScoring
from eyescribe.api.importing import ImportResult
from eyescribe.api.scoring import Question
from eyescribe.cluster.connect import connect, has_cluster
from eyescribe.data.datasets import folds_of, open_dataset
from eyescribe.inference.bundle import BundleMetadata, for_model, read_metadata
from eyescribe.recipes.loading import vary
from eyescribe.registry.references import find_bundle
from eyescribe.scoring.display import Part, Result
from eyescribe.scoring.scorer import ScoringOptions
from eyescribe.settings import Settings
from eyescribe.training.resume import Unfinished
from eyescribe_data.dataset import Dataset
from eyescribe_data.documents import check_destination, write_table
from eyescribe_data.errors import InputError, shortened
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.label_sheet import ID, VERSION, label_columns, relabel

if TYPE_CHECKING:
    from eyescribe.evaluation.outcomes import Outcome


@dataclass(frozen=True, repr=False)
class AuditResult(Result):
    dataset: str
    doubtful: list[str]
    """The ids of the records whose labels are most likely wrong, the likeliest first."""
    to_label: list[str]
    """Those of the unlabelled records, the most valuable first."""
    judged: int
    path: str | None
    warnings: list[str]

    def parts(self) -> list[Part]:
        name = self.dataset.partition("@")[0]
        return [
            f"{self.dataset}: the {len(self.doubtful)} most doubtful of {self.judged} labelled "
            f"records, and {len(self.to_label)} unlabelled ones that are worth labelling.",
            f"Look at each image, correct {self.path}, and run `eyescribe dataset relabel {name} "
            f"{self.path}`."
            if self.path
            else "--out FILE.csv writes them as a spreadsheet.",
        ]


@checked
def dataset_audit(
    data: str,
    model: str | Path,
    *,
    out: str | Path | None = None,
    share: Annotated[float, Field(gt=0, le=1)] = 0.2,
    unlabelled: NonNegativeInt = 100,
    folds: int = 3,
    workers: PositiveInt | None = None,
) -> AuditResult:
    """List the `share` of labels that are most likely wrong, and the images most worth labelling.

    If the model learned from this dataset, its recipe is trained again in `folds`, so that every
    label is judged by a model that never saw it.
    """
    if out:
        check_destination(Path(out), (".csv",))
        if Path(out).exists():
            raise InputError(f"{out} exists, and may hold your edits. Delete it, or name another.")
    settings = open_settings()
    dataset, bundle = open_dataset(settings.datasets, data), find_bundle(str(model), settings)
    if not (metadata := read_metadata(bundle)).keywords:
        raise InputError(f"{metadata.recipe.name} predicts no labels. Name a model of `best-cpu`.")
    from eyescribe.evaluation.audit import Doubt, worth_labelling
    from eyescribe.evaluation.batch import Pass, open_reader

    blank = [
        entry
        for entry in dataset.entries
        if not (entry.report or entry.grades or dataset.is_labelled(entry))
    ]
    with connect(settings) if has_cluster(settings) else nullcontext():
        is_labelled = len(blank) < len(dataset.entries)
        outcomes = _judged(dataset, bundle, settings, folds, workers) if is_labelled else []
        reader = open_reader(bundle, for_model(dataset, metadata), settings, workers)
        [reading] = reader.read([Pass(blank)]) if blank and unlabelled else [None]
    doubts = sorted(((Doubt.of(one), one) for one in outcomes), key=lambda pair: -pair[0].surprise)
    rows = [
        (
            one.entry,
            f"Doubtful: {doubt.reason or 'the model is unsure'}",
            one.labels["model"].chosen,
        )
        for doubt, one in doubts[: math.ceil(share * len(doubts))]
    ]
    doubtful = len(rows)
    if reading:
        chosen = worth_labelling(reading, unlabelled)
        rows += [(blank[n], "Not labelled yet", frozenset(reading.keywords[n])) for n in chosen]
    entries = [dataset.stored[entry.row] for entry, _, _ in rows]
    if out:
        write_table(
            Path(out),
            {
                ID: [entry.id for entry in entries],
                "why": [why for _, why, _ in rows],
                "model says": [", ".join(sorted(stated)) for _, _, stated in rows],
                **label_columns(dataset, entries),
                "split": [entry.split for entry in entries],
                VERSION: [dataset.manifest.reference] * len(entries),
            },
        )
    left = len(dataset.entries) - len(blank) - len(outcomes)
    warnings = [f"{left} labelled record(s) have no label that the model can judge."] * (left > 0)
    ids = [entry.id for entry in entries]
    reference, path = dataset.manifest.reference, str(out) if out else None
    return AuditResult(reference, ids[:doubtful], ids[doubtful:], len(outcomes), path, warnings)


def _judged(
    dataset: Dataset, bundle: Path, settings: Settings, folds: int, workers: int | None
) -> list["Outcome"]:
    """Each labelled record's outcome, from a model that did not train on it."""
    metadata = read_metadata(bundle)
    if metadata.learned_from(dataset.manifest):
        questions = _of_folds(dataset, metadata, settings, folds)
    else:
        questions = {bundle: Question.of(dataset, metadata, "all", meteor=False)}
    return [
        outcome
        for model, question in questions.items()
        for own in filter(None, [question, question.unreported(read_metadata(model))])
        for outcome in own.judge(model, settings, workers).outcomes.records
        if outcome.true is not None
    ]


def _of_folds(
    dataset: Dataset, metadata: BundleMetadata, settings: Settings, folds: int
) -> dict[Path, Question]:
    from eyescribe.registry.models import Registry
    from eyescribe.training.folds import train_folds

    whole = {"split.folds": None, "split.fold": None, "split.random": False}
    parts = folds_of(dataset, vary(metadata.recipe, whole), folds, include_test=True)
    runs = train_folds(parts, settings, Unfinished.KEEP).folds
    questions = {}
    for bundle in map(Registry(settings).bundle_of, runs):
        own = read_metadata(bundle)
        reader = own.labels if own.labels and own.labels.lexicon else load_lexicon(None)
        scoring = FoldScoring(settings, ScoringOptions("test", reader, False), own.labels, None)
        questions[bundle] = scoring.question(dataset, own)
    return questions


@dataclass(frozen=True, repr=False)
class RelabelResult(ImportResult):
    changed: list[str] = field(default_factory=list)
    """The ids of the records whose labels changed."""
    test_changes: list[str] = field(default_factory=list)
    """Those of the test split that the sheet changes, whether or not that was allowed."""

    def parts(self) -> list[Part]:
        return [self.summary(), f"{len(self.changed)} record(s) have new labels.", self.path]


@checked
def dataset_relabel(
    data: str, file: str | Path, *, change_test: bool = False, encoding: str = "utf-8"
) -> RelabelResult:
    """Store the labels of an edited spreadsheet as a new version of the dataset `data`.

    Test records keep their labels unless `change_test`.
    """
    if "@" in data:
        raise InputError("Corrections go into the latest version. Leave out the @.")
    done = relabel(open_settings().datasets, data, Path(file), encoding, change_test)
    result = ImportResult.of_import(done.imported)
    result.warnings[:0] = _of_test(done.test_changes, change_test)
    return RelabelResult(**vars(result), changed=done.changed, test_changes=done.test_changes)


def _of_test(ids: Sequence[str], were_changed: bool) -> list[str]:
    listed = f"{len(ids)} test record(s) ({shortened(', '.join(ids), 200)})"
    changed = (
        f"The labels of {listed} changed. Earlier test scores no longer compare with new ones."
    )
    kept = (
        f"The sheet's changes to {listed} were not stored, since correcting only what a model "
        "doubts flatters its test score. --change-test stores them."
    )
    return [changed if were_changed else kept] if ids else []
