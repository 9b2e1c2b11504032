"""`evaluate`, and the question that it and other commands put to a model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import PositiveInt

from eyescribe.api.calls import checked, listed, open_settings
from eyescribe.data.datasets import open_dataset
from eyescribe.evaluation.columns import Grouping
from eyescribe.evaluation.results import Evaluation
from eyescribe.evaluation.truth import (
    REPORT,
    LabelTruth,
    Matches,
    label_truth,
    to_score,
)
from eyescribe.inference.bundle import BundleMetadata, check_language, for_model, read_metadata
from eyescribe.publication.destination import STUDY_FILES, Destination
from eyescribe.registry.references import find_bundle
from eyescribe.scoring.scorer import ScoringOptions
from eyescribe.settings import Settings
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError
from eyescribe_data.findings.labels import LabelScheme
from eyescribe_data.record import Split
from eyescribe_data.statements.template import Template

if TYPE_CHECKING:
    from eyescribe.evaluation.evaluate import Judged

UNREPORTED = "Records with labels and no report"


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
        options = scoring_options(dataset, split, metadata.labels, lexicon, meteor, sources, own)
        if not (truth := label_truth(dataset, split, metadata, options.lexicon, sources, matches)):
            check_language(dataset, metadata)
        to_score(dataset, metadata, split, truth)
        return cls(dataset, options, truth)

    def unreported(self, metadata: BundleMetadata) -> "Question | None":
        """The same question for the records that have labels and no report, if it left them out."""
        dataset, split = self.dataset, self.options.split
        if self.truth or not (metadata.findings and metadata.recipe.traits.writes):
            return None
        reported = frozenset(entry.row for entry in dataset.entries if entry.report)
        dataset = replace(dataset, unused=dataset.unused | reported)
        with suppress(InputError):  # there are none, or the model knows none of their labels
            if truth := label_truth(dataset, split, metadata, self.options.lexicon):
                to_score(dataset, metadata, split, truth)
                return Question(dataset, self.options, truth)
        return None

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
    result = with_subgroups(replace(judged.scores(), split=split), judged, grouping)
    if rest := question.unreported(metadata):
        result.others[UNREPORTED] = replace(
            rest.judge(folder, settings, workers).scores(), split=split
        )
    records = sum(entry.split == question.options.split for entry in question.dataset.entries)
    result.warnings += unscored(result, records)
    if destination:
        from eyescribe.publication.study_report import StudyReport

        StudyReport(result, judged).write(destination, gallery)
    return result


def unscored(result: Evaluation, records: int) -> list[str]:
    """A sentence on those of so many records that no score counts and training never saw."""
    rest = result.others.get(UNREPORTED)
    left = records - result.records - result.left_out - (rest.records if rest else 0)
    return [f"{left} of the {records} records have nothing to be scored against."] * (left > 0)


def scoring_options(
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


def with_subgroups(result: Evaluation, judged: "Judged", grouping: Grouping | None) -> Evaluation:
    from eyescribe.evaluation.subgroups import with_groups

    return with_groups(result, judged, grouping) if grouping else result
