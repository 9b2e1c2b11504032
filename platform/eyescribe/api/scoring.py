"""`evaluate` and `crossval`, each of which can write a study report."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import PositiveInt

from eyescribe.api.calls import checked, listed, open_settings
from eyescribe.api.training import recipe_for
from eyescribe.cluster.connect import connect, has_cluster
from eyescribe.data.datasets import folds_of, label_scheme, open_dataset
from eyescribe.data.templates import users_template
from eyescribe.evaluation.columns import Grouping
from eyescribe.evaluation.results import CrossValidation, Evaluation, Fold
from eyescribe.evaluation.truth import (
    REPORT,
    LabelTruth,
    Matches,
    check_source,
    label_truth,
    to_score,
)
from eyescribe.inference.bundle import BundleMetadata, check_language, for_model, read_metadata
from eyescribe.publication.destination import STUDY_FILES, Destination
from eyescribe.recipes.effect import check_effect
from eyescribe.recipes.loading import Overrides, identity_of
from eyescribe.registry.references import find_bundle
from eyescribe.scoring.scorer import ScoringOptions
from eyescribe.settings import Settings
from eyescribe.training.resume import Unfinished, as_resumed
from eyescribe_data.dataset import Dataset
from eyescribe_data.findings.labels import LabelScheme
from eyescribe_data.record import Split
from eyescribe_data.statements.template import Template

if TYPE_CHECKING:
    from eyescribe.evaluation.evaluate import Judged


@dataclass(frozen=True)
class Question:
    """What to score a model on. Making one refuses all that can be refused without the model."""

    dataset: Dataset
    options: ScoringOptions
    truth: LabelTruth | None

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        metadata: BundleMetadata,
        split: Split | Literal["all"],
        *,
        lexicon: str | Path | None = None,
        meteor: bool = True,
        sources: Sequence[str] = (),
        matches: Matches = (),
    ) -> "Question":
        dataset = for_model(dataset, metadata)
        if split == "all":
            dataset, split = dataset.all_as("test"), "test"
        own = metadata.template if metadata.recipe.findings.template else None
        options = _options(dataset, split, metadata.labels, lexicon, meteor, sources, own)
        if not (truth := label_truth(dataset, split, metadata, options.lexicon, sources, matches)):
            check_language(dataset, metadata)
        to_score(dataset, metadata, split, truth)
        return cls(dataset, options, truth)

    def judge(
        self, bundle: Path, settings: Settings, workers: int | None, decoded: bool = False
    ) -> "Judged":
        from eyescribe.evaluation.batch import open_reader
        from eyescribe.evaluation.evaluate import Judged, answer_unseen

        reader = open_reader(bundle, self.dataset, settings, workers)
        outcomes = answer_unseen(reader, settings.datasets, self.options, self.truth)
        return Judged(outcomes, self.options, decoded)


@checked
def evaluate(
    model: str | Path,
    data: str,
    *,
    split: Split | Literal["all"] = "test",
    by: str | None = None,
    truth: str | Sequence[str] | None = None,
    label: str | Matches | None = None,
    out: str | Path | None = None,
    gallery: bool = True,
    lexicon: str | Path | None = None,
    references: Literal["whole", "decoded"] = "whole",
    meteor: bool = True,
    workers: PositiveInt | None = None,
) -> Evaluation:
    """Score a model beside constant answers, retrieval and shuffled images.

    `by` adds subgroups, `truth` and `label` say which labels to score against, and `out` is a
    folder for a study report.
    """
    settings = open_settings()
    dataset, folder = open_dataset(settings.datasets, data), find_bundle(str(model), settings)
    metadata, matches = read_metadata(folder), [label] if isinstance(label, str) else label or ()
    question = Question.of(
        dataset,
        metadata,
        split,
        lexicon=lexicon,
        meteor=meteor,
        sources=listed(truth),
        matches=matches,
    )
    entries = to_score(question.dataset, metadata, question.options.split, question.truth)
    grouping = Grouping.of(dataset, entries, by) if by else None
    asked = str(folder), dataset.manifest.fingerprint, split
    destination = Destination.of(Path(out), asked, STUDY_FILES, "") if out else None

    judged = question.judge(folder, settings, workers, references == "decoded")
    result = _with_groups(replace(judged.scores(), split=split), judged, grouping)
    if destination:
        from eyescribe.publication.study_report import StudyReport

        StudyReport(result, judged).write(destination, gallery)
    return result


@checked
def crossval(
    recipe: str | Path,
    data: str,
    *,
    folds: int = 5,
    overrides: Overrides | None = None,
    by: str | None = None,
    truth: str | Sequence[str] | None = None,
    label: str | Matches | None = None,
    out: str | Path | None = None,
    gallery: bool = True,
    lexicon: str | Path | None = None,
    meteor: bool = True,
    workers: PositiveInt | None = None,
    fresh: bool = False,
) -> CrossValidation:
    """Score every record with a model that never saw its patient, and write a study report.

    The same call resumes it, or uses its finished folds again. `fresh` trains them anew.
    """
    settings = open_settings()
    loaded, stated, named = recipe_for(recipe, overrides, settings, data, fresh)
    dataset = open_dataset(settings.datasets, data)
    parts = folds_of(dataset if fresh else as_resumed(dataset, loaded, settings), loaded, folds)
    check_effect(stated, [named, parts[0][0]])
    grouping = Grouping.of(dataset, dataset.entries, by) if by else None
    sources, matches = listed(truth), [label] if isinstance(label, str) else label or ()
    for source in sources:
        check_source(dataset, source)
    # One meaning of "true" for all folds, so that a finding counts where a fold never met it.
    scheme = label_scheme(dataset.all_as("train"), loaded) if loaded.has_scheme else None
    template = users_template(dataset, loaded, scheme) if scheme else None
    options = _options(dataset.all_as("train"), "test", scheme, lexicon, meteor, sources, template)
    asked = identity_of(parts[0][0]), dataset.manifest.fingerprint
    destination = Destination.of(Path(out) if out else None, asked, STUDY_FILES, "crossval")

    from eyescribe.evaluation.evaluate import Judged
    from eyescribe.evaluation.outcomes import Outcomes
    from eyescribe.publication.study_report import StudyReport
    from eyescribe.registry.models import Registry
    from eyescribe.training.folds import log_scores, train_folds

    with connect(settings) if has_cluster(settings) else nullcontext():  # once for all its work
        trained = train_folds(parts, settings, Unfinished.DISCARD if fresh else Unfinished.RESUME)
        registry, held_out = Registry(settings), []
        bundles = [*map(registry.bundle_of, trained.folds)]
        for bundle in bundles:
            view = for_model(dataset, metadata := read_metadata(bundle))
            view = replace(view, scheme=view.scheme and scheme)
            labels = label_truth(view, "test", metadata, options.lexicon, sources, matches)
            held_out.append(
                Question(view, options, labels).judge(bundle, settings, workers).outcomes
            )

    judged = Judged(Outcomes.pooled(held_out), options)
    pooled, each = judged.scores(), []
    for number, (run_id, bundle, outcomes) in enumerate(
        zip(trained.folds, bundles, held_out, strict=True), 1
    ):
        rows = {entry.row for entry in outcomes.entries}
        own = judged.only([entry.row in rows for entry in judged.outcomes.entries])
        epoch = int(registry.run(run_id).data.metrics["best_epoch"])
        each.append(Fold.of(own.scores(), number, run_id, str(bundle), epoch, own.values()))
    result = CrossValidation.of(
        _with_groups(pooled, judged, grouping), trained.run_id, each, judged.values()
    )
    study = StudyReport(result, judged, [outcomes.entries for outcomes in held_out])
    study.write(destination, gallery)
    log_scores(registry.client, result, study.page(gallery=False))
    return result


def _options(
    dataset: Dataset,
    split: Split,
    scheme: LabelScheme | None,
    lexicon: str | Path | None,
    meteor: bool,
    sources: Sequence[str],
    template: Template | None,
) -> ScoringOptions:
    """A truth that is read from the reports uses the scheme's lexicon, unless another is named."""
    named = str(lexicon) if lexicon else None
    options = ScoringOptions.of(dataset, split, named, meteor, scheme, template)
    if REPORT in sources and scheme and scheme.lexicon and not lexicon:
        return replace(options, lexicon=scheme.lexicon)
    return options


def _with_groups(result: Evaluation, judged: "Judged", grouping: Grouping | None) -> Evaluation:
    from eyescribe.evaluation.subgroups import with_groups

    return with_groups(result, judged, grouping) if grouping else result
