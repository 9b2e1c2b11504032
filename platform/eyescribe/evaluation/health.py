"""Which records are truly healthy, and how well a model's triage tells them from the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eyescribe.inference.bundle import BundleMetadata
from eyescribe.inference.prediction import Prediction
from eyescribe.scoring.accuracy import Diagnoses, accuracy
from eyescribe.scoring.bootstrap import Bootstrap, Interval
from eyescribe_data.dataset import Dataset
from eyescribe_data.record import Entry
from eyescribe_data.statements.reading import StatementReader


def true_health(
    metadata: BundleMetadata, dataset: Dataset, entries: Sequence[Entry]
) -> list[bool | None]:
    """Whether each record is free of findings, also of those that the model never learned.

    It is None for a record with no report and no label.
    """
    scheme, stored = metadata.labels, dataset.as_stored()
    assert scheme
    reader = StatementReader(metadata.template) if metadata.template else None
    findings = {n for pool in metadata.pools for n in pool}

    def is_healthy(entry: Entry) -> bool | None:
        is_read = entry.report and (scheme.lexicon or findings)
        if not (is_read or entry.grades or stored.is_labelled(entry)):
            return None
        labels = {*entry.keywords, *scheme.labelled(entry).keywords}
        clauses = reader.clauses(entry.report, entry.eye) if reader else []
        return all(map(scheme.is_normal, labels)) and findings.isdisjoint(n for _, n in clauses)

    return [is_healthy(dataset.stored[entry.row]) for entry in entries]


def clears(metadata: BundleMetadata, prediction: Prediction) -> bool:
    """Whether an answer is an all-clear. One of an earlier release's is if it has no finding."""
    if metadata.triage or not metadata.labels:
        return prediction.triage == "nothing found"
    return all(map(metadata.labels.is_normal, prediction.keywords))


@dataclass(frozen=True)
class TriageScores:
    diseased: int
    healthy: int
    ungradable: int
    false_all_clears: int
    sensitivity: float | None
    """The share of the diseased records that were not cleared."""
    specificity: float | None
    """The share of the healthy records that were cleared."""
    auroc: float | None
    intervals: dict[str, Interval | None]

    @classmethod
    def of(
        cls, healthy: Sequence[bool | None], answers: Sequence[Prediction], bootstrap: Bootstrap
    ) -> "TriageScores":
        known = np.array([own is not None for own in healthy])
        diseased = np.array([own is False for own in healthy])
        cleared = np.array([answer.triage == "nothing found" for answer in answers])
        abnormal = np.array([answer.abnormal for answer in answers], float)
        estimates = accuracy(Diagnoses(known, diseased, ~cleared, abnormal), bootstrap)
        keys = "sensitivity", "specificity", "auroc"
        return cls(
            int(diseased.sum()),
            int((known & ~diseased).sum()),
            sum(answer.triage == "ungradable" for answer in answers),
            int((diseased & cleared).sum()),
            estimates["sensitivity"].value,
            estimates["specificity"].value,
            estimates["auroc"].value,
            {key: estimates[key].interval for key in keys},
        )
