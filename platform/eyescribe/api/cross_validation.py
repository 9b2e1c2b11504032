"""`crossval`: every record scored by a model that never saw its patient, and a learning curve."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from pydantic import PositiveInt

from eyescribe import migrations
from eyescribe.api.calls import checked, listed, open_settings
from eyescribe.api.scoring import UNREPORTED, Question, scoring_options, unscored, with_subgroups
from eyescribe.api.training import recipe_for
from eyescribe.cluster.connect import connect, has_cluster
from eyescribe.data.datasets import folds_of, label_scheme, learned, open_datasets
from eyescribe.data.folds import stated_test
from eyescribe.data.templates import users_template
from eyescribe.evaluation.columns import Grouping
from eyescribe.evaluation.results import CrossValidation, CurvePoint, Evaluation, Fold
from eyescribe.evaluation.truth import Matches, check_source, label_truth
from eyescribe.inference.bundle import BundleMetadata, for_model, read_metadata
from eyescribe.publication.destination import STUDY_FILES, Destination
from eyescribe.recipes.effect import check_effect
from eyescribe.recipes.loading import Overrides, identity_of, vary
from eyescribe.recipes.schema import Recipe
from eyescribe.scoring.scorer import ScoringOptions
from eyescribe.settings import Settings
from eyescribe.training.resume import Unfinished, as_resumed, unfinished_facts
from eyescribe_data.dataset import Dataset
from eyescribe_data.findings.labels import LabelScheme

if TYPE_CHECKING:
    from eyescribe.evaluation.evaluate import Judged

CURVE_SHARES = (0.25, 0.5)
"""Of the training patients. The folds themselves give the curve's last point."""

Folds = Sequence[tuple[Recipe, Dataset]]


@checked
def crossval(
    recipe: str | Path,
    data: str | Sequence[str],
    *,
    folds: int = 5,
    overrides: Overrides | None = None,
    by: str | None = None,
    truth: str | Sequence[str] | None = None,
    label: str | Matches | None = None,
    include_test: bool = False,
    learning_curve: bool = False,
    out: str | Path | None = None,
    gallery: bool = True,
    lexicon: str | Path | None = None,
    meteor: bool = True,
    workers: PositiveInt | None = None,
    fresh: bool = False,
) -> CrossValidation:
    """Score each record with a model that never saw its patient, and write a study report.

    A test split that your files stated is left alone, unless `include_test`. Of several datasets,
    the first is the subject of the report, and the rest are scored in `others`. The same call
    resumes it, or uses its finished folds again. `fresh` trains them anew.
    """
    settings = open_settings()
    loaded, stated, named = recipe_for(recipe, overrides, settings, data, fresh)
    dataset = open_datasets(settings.datasets, listed(data))
    begun = dataset if fresh else as_resumed(dataset, loaded, settings)
    if not fresh:
        include_test |= migrations.pooled_its_test(unfinished_facts(loaded, dataset, settings))
    parts = folds_of(begun, loaded, folds, include_test)
    check_effect(stated, [named, parts[0][0]])
    shares = [loaded.split.training_share * share for share in CURVE_SHARES if learning_curve]
    thinned = [
        folds_of(begun, vary(loaded, {"split.training_share": share}), folds, include_test)
        for share in shares
    ]
    subject, *others = (part for part, _ in dataset.parts)
    grouping = Grouping.of(subject, subject.entries, by) if by else None
    sources, matches = listed(truth), [label] if isinstance(label, str) else label or ()
    for source in sources:
        check_source(subject, source)

    # One meaning of "true" for all folds, so that a finding counts where a fold never met it.
    pooled = replace(dataset, unused=parts[0][1].unused).all_as("train")
    scheme = label_scheme(pooled, loaded) if loaded.has_scheme else None
    template = users_template(dataset, loaded, scheme) if scheme else None
    options = scoring_options(pooled, "test", scheme, lexicon, meteor, sources, template)
    scoring = FoldScoring(settings, options, scheme, workers, sources, matches)
    asked = identity_of(parts[0][0]), dataset.manifest.fingerprint
    destination = Destination.of(Path(out) if out else None, asked, STUDY_FILES, "crossval")

    from eyescribe.publication.study_report import StudyReport
    from eyescribe.registry.models import Registry
    from eyescribe.training.folds import log_scores, train_folds
    from eyescribe.training.prepare import metadata_for

    if sources or matches:  # a label that the models will not know is refused before they train
        scoring.question(subject, metadata_for(*parts[0], 0, None))
    unfinished = Unfinished.DISCARD if fresh else Unfinished.RESUME
    with connect(settings) if has_cluster(settings) else nullcontext():  # once for all its work
        trained, registry = train_folds(parts, settings, unfinished), Registry(settings)
        bundles = [*map(registry.bundle_of, trained.folds)]
        judged, held_out = scoring.pooled(subject, bundles)
        further = scoring.further(subject, others, bundles)
        smaller = []
        for own in thinned:
            runs = train_folds(own, settings, unfinished if fresh else Unfinished.KEEP).folds
            smaller.append(scoring.pooled(subject, [*map(registry.bundle_of, runs)])[0])

    each = []
    for number, (run_id, bundle, fold) in enumerate(
        zip(trained.folds, bundles, held_out, strict=True), 1
    ):
        rows = {entry.row for entry in fold.outcomes.entries}
        fold = judged.only([entry.row in rows for entry in judged.outcomes.entries])
        epoch = int(registry.run(run_id).data.metrics["best_epoch"])
        each.append(Fold.of(fold.scores(), number, run_id, str(bundle), epoch, fold.values()))
    scores = replace(with_subgroups(judged.scores(), judged, grouping), others=further)
    result = CrossValidation.of(scores, trained.run_id, each, judged.values())
    kept = 0 if include_test else len(stated_test(subject))
    result.warnings += unscored(result, len(subject.entries) - kept)
    if kept:
        result.warnings.append(
            f"The {kept} records of the test split that your files state were left alone, for one "
            "final score. --include-test puts them into the folds."
        )
    result.learning_curve = _curve([*thinned, parts], [*smaller, judged]) if thinned else []
    study = StudyReport(result, judged, [fold.outcomes.entries for fold in held_out])
    study.write(destination, gallery)
    log_scores(registry.client, result, study.page(gallery=False))
    return result


@dataclass(frozen=True)
class FoldScoring:
    """How each fold's model is scored on the records that it held out."""

    settings: Settings
    options: ScoringOptions
    scheme: LabelScheme | None
    workers: int | None
    sources: Sequence[str] = ()
    matches: Matches = ()

    def question(self, dataset: Dataset, metadata: BundleMetadata) -> Question:
        view = for_model(dataset, metadata)
        view = replace(view, scheme=view.scheme and self.scheme)
        truth = label_truth(
            view, "test", metadata, self.options.lexicon, self.sources, self.matches
        )
        return Question(view, self.options, truth)

    def pooled(self, dataset: Dataset, bundles: Sequence[Path]) -> tuple["Judged", list["Judged"]]:
        """All folds together, and each one."""
        return self._judged({one: self.question(dataset, read_metadata(one)) for one in bundles})

    def further(
        self, subject: Dataset, others: Sequence[Dataset], bundles: Sequence[Path]
    ) -> dict[str, Evaluation]:
        """The scores of the subject's records that have no report, and of the other datasets."""
        plain, judged = replace(self, sources=(), matches=()), {}
        models = {bundle: read_metadata(bundle) for bundle in bundles}
        if rest := {
            bundle: question
            for bundle, metadata in models.items()
            if (question := self.question(subject, metadata).unreported(metadata))
        }:
            judged[UNREPORTED] = self._judged(rest)[0]
        judged |= {other.manifest.label: plain.pooled(other, bundles)[0] for other in others}
        return {name: replace(own.scores(), split="all") for name, own in judged.items()}

    def _judged(self, questions: dict[Path, Question]) -> tuple["Judged", list["Judged"]]:
        from eyescribe.evaluation.evaluate import Judged
        from eyescribe.evaluation.outcomes import Outcomes

        each = [own.judge(bundle, self.settings, self.workers) for bundle, own in questions.items()]
        return Judged(Outcomes.pooled([own.outcomes for own in each]), self.options), each


def _curve(folds: Sequence[Folds], scored: Sequence["Judged"]) -> list[CurvePoint]:
    key, points, before = next(iter(scored[-1].headline)), [], None
    for own, judged in zip(folds, scored, strict=True):
        estimate = judged.bootstrap.estimate(judged.headline[key])[key]
        records = round(fmean(len(learned(view, recipe, "train")) for recipe, view in own))
        # Resamples pair up only if both have the same records.
        rows = [entry.row for entry in judged.outcomes.entries]
        is_paired = before and before[0] == rows
        gain = estimate.minus(before[1]) if before and is_paired else None
        points.append(CurvePoint(records, estimate.value, estimate.interval, key, gain))
        before = rows, estimate
    return points
