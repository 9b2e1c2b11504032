"""What a model and its controls answered for each record, before anything is scored.

A subgroup is a part of these, and a cross-validation joins those of its folds.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eyescribe.evaluation.batch import Answers, Reader, Reading, collect
from eyescribe.evaluation.controls import (
    best_constant,
    constant_findings,
    from_templates,
    with_own_labels,
)
from eyescribe.evaluation.health import true_health
from eyescribe.evaluation.truth import LabelTruth, to_score
from eyescribe.inference.bundle import BundleMetadata
from eyescribe.inference.prediction import Prediction
from eyescribe.scoring.findings import TrueFindings
from eyescribe.scoring.keywords import KnownKeywords, best_constant_keywords
from eyescribe.scoring.scorer import Reports, ScoringOptions
from eyescribe_data.cohorts import cohorts_of
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError
from eyescribe_data.record import Entry
from eyescribe_data.text import Keep

OWN_SHUFFLED = "own_keywords_shuffled_images"
"""A row that only `compare` shows."""
NO_TRAINING = (
    "No training records are at hand, so there is no retrieval control. With no validation "
    "records either, the constant answers are the best for the scored records themselves."
)


class Labels(NamedTuple):
    chosen: frozenset[str]
    probabilities: Mapping[str, float] | None = None

    def probability(self, name: str) -> float:
        given = self.probabilities
        return float(name in self.chosen) if given is None else given.get(name, 0)


class Outcome(NamedTuple):
    entry: Entry
    reports: dict[str, tuple[str, str]]
    """By row, the model's or a control's: its text, and its draft with blanks."""
    labels: dict[str, Labels]
    """By row."""
    true: frozenset[str] | None
    """Its labels, if it is labelled."""
    unknown: frozenset[str]
    """The labels of which that says nothing."""
    grades: dict[str, str]
    distance: float
    """From the training images. Above 1, a person would get no draft."""
    triage: Prediction
    """It has only the model's `triage` and `abnormal`."""
    is_healthy: bool | None


@dataclass(frozen=True)
class Outcomes:
    metadata: BundleMetadata
    dataset: Dataset
    records: list[Outcome]
    known: KnownKeywords | None
    truth: LabelTruth | None
    """If set, no text is scored."""
    warnings: list[str]

    @classmethod
    def pooled(cls, folds: Sequence["Outcomes"]) -> "Outcomes":
        """The folds' outcomes as one. Together they know every finding that any fold learned."""
        counts: Counter[str] = Counter()
        for known in (every := [fold.known for fold in folds if fold.known]):
            for phrase, count in zip(known.phrases, known.counts, strict=True):
                counts[phrase] = max(counts[phrase], count)
        phrases = sorted(counts)
        joined = {"phrases": phrases, "counts": [counts[phrase] for phrase in phrases]}
        truth = folds[0].truth
        if truth:
            meant: dict[str, frozenset[str]] = defaultdict(frozenset)
            for label, own in (item for f in folds if f.truth for item in f.truth.findings.items()):
                meant[label] |= own
            truth = replace(truth, findings=dict(meant))
        return replace(
            folds[0],
            truth=truth,
            dataset=folds[0].dataset.all_as("test"),
            records=sorted((r for fold in folds for r in fold.records), key=lambda r: r.entry.id),
            known=every[0].model_copy(update=joined) if len(every) == len(folds) else None,
            warnings=[*dict.fromkeys(warning for fold in folds for warning in fold.warnings)],
        )

    def only(self, chosen: Iterable[bool]) -> "Outcomes":
        records = [record for record, kept in zip(self.records, chosen, strict=True) if kept]
        return replace(self, records=records, warnings=[])

    @property
    def entries(self) -> list[Entry]:
        return [record.entry for record in self.records]

    @property
    def has_text(self) -> bool:
        return self.metadata.recipe.traits.writes and not self.truth

    @property
    def reports(self) -> dict[str, Reports]:
        """The reports of each row that every record has."""
        rows = [
            row for row in self.records[0].reports if all(row in r.reports for r in self.records)
        ]
        return {
            row: Reports(*zip(*(r.reports[row] for r in self.records), strict=True)) for row in rows
        }


def answer(
    reader: Reader,
    options: ScoringOptions,
    truth: LabelTruth | None = None,
    *,
    keep: Keep | None = None,
    controls: bool = True,
) -> Outcomes:
    """What a model and its controls answer for these records.

    `keep` is the characters that will be scored. Shuffled images are a control in any case.
    """
    dataset, metadata, training = reader.dataset, reader.model.metadata, []
    entries = to_score(dataset, metadata, options.split, truth)
    with suppress(InputError):  # another site's test set has none
        training = to_score(dataset, metadata, "train", truth)
    answers = collect(reader, entries, training if controls else [])

    reports: dict[str, Reports] = {}
    if metadata.recipe.traits.writes:
        reports = _of_model(answers)
        if controls and not truth:
            reports |= _controls(answers, dataset, options, keep or metadata.recipe.text.keep)
        reports["shuffled_images"] = answers.shuffled.reports
    known, labels = truth.known if truth else metadata.keywords, {}
    if known:
        labels = _labels(answers, dataset, options, truth, known)

    healthy = true_health(metadata, dataset, entries) if metadata.triages else [None] * len(entries)
    records, cohorts = [], cohorts_of(dataset) if known and not truth else {}
    for n, (entry, own) in enumerate(zip(entries, answers.model.answers, strict=True)):
        unknown: Iterable[str] = (
            truth.findings.keys() - truth.rows[entry.row].keys() if truth else ()
        )
        if known and (cohort := cohorts.get(entry.row)):
            unknown = cohort.unknown(known.phrases)
        records.append(
            Outcome(
                entry=entry,
                reports={row: (texts[n], drafts[n]) for row, (texts, drafts) in reports.items()},
                labels={row: every[n] for row, every in labels.items()},
                true=_true_labels(entry, dataset, truth) if known else None,
                unknown=frozenset(unknown),
                grades=own.prediction.grades,
                distance=own.distance,
                triage=Prediction(
                    None, triage=own.prediction.triage, abnormal=own.prediction.abnormal
                ),
                is_healthy=healthy[n],
            )
        )
    warnings = [*(truth.warnings if truth else ()), *([] if training else [NO_TRAINING])]
    return Outcomes(metadata, dataset, records, known, truth, warnings)


def _of_model(answers: Answers) -> dict[str, Reports]:
    reports = {"model": answers.model.reports}
    if (known := answers.metadata.keywords) and (own := answers.model.from_own_keywords):
        reports[f"{known.origin}_keywords"] = Reports.of(own)
        reports[OWN_SHUFFLED] = Reports.of(answers.shuffled.from_own_keywords)
    return reports


def _controls(
    answers: Answers, dataset: Dataset, options: ScoringOptions, keep: Keep
) -> dict[str, Reports]:
    entries, reports = answers.model.entries, {}
    if answers.neighbours and (
        filled := from_templates(dataset, answers.metadata, entries, answers.model.keywords)
    ):
        reports["template"] = filled
    split = replace(dataset.manifest.tokenizer, keep=keep).split
    constant = best_constant(dataset, split)
    author = next(entry for entry in dataset.entries if entry.report == constant)
    reports["constant"] = with_own_labels([author] * len(entries), options.lexicon)
    reports["constant_findings"] = Reports.of(constant_findings(dataset, options.lexicon, entries))
    if answers.neighbours:
        reports["retrieval"] = with_own_labels(answers.neighbours, options.lexicon)
    return reports


def _true_labels(entry: Entry, dataset: Dataset, truth: LabelTruth | None) -> frozenset[str] | None:
    if not truth:
        return frozenset(entry.keywords) if dataset.is_labelled(entry) else None
    answers = truth.rows.get(entry.row)
    return frozenset(filter(answers.__getitem__, answers)) if answers else None


def _labels(
    answers: Answers,
    dataset: Dataset,
    options: ScoringOptions,
    truth: LabelTruth | None,
    known: KnownKeywords,
) -> dict[str, list[Labels]]:
    metadata, entries = answers.metadata, answers.model.entries

    def of(reading: Reading) -> list[Labels]:
        if truth and metadata.recipe.traits.writes and not metadata.findings:
            read = TrueFindings.of([], options.lexicon, metadata.language).read
            return [Labels(truth.stated(read(draft))) for draft in reading.reports.drafts]
        phrases = metadata.keywords.phrases if metadata.keywords else []
        chances = (dict(zip(phrases, own.tolist(), strict=True)) for own in reading.probabilities)
        return [
            Labels(truth.stated(chosen), truth.probabilities(own))
            if truth
            else Labels(frozenset(chosen), own)
            for chosen, own in zip(reading.keywords, chances, strict=True)
        ]

    def labelled(some: Iterable[Entry]) -> list[list[str]]:
        every = (_true_labels(entry, dataset, truth) for entry in some)
        return [sorted(own) for own in every if own is not None]

    true = labelled(e for e in dataset.entries if e.split == "val") or labelled(entries) or [[]]
    # How common a finding was in training says little of another site's labels.
    ranked = KnownKeywords.of(true, None) if truth and any(true) else known
    constant = np.array(ranked.phrases)[best_constant_keywords(true, ranked)[0]].tolist()
    rows = {"model": of(answers.model), "constant": [Labels(frozenset(constant))] * len(entries)}
    if answers.neighbours:
        nearest = (_true_labels(entry, dataset, truth) for entry in answers.neighbours)
        rows["retrieval"] = [Labels(own or frozenset()) for own in nearest]
    return rows | {"shuffled_images": of(answers.shuffled)}
