"""Cohorts: groups of records that were labelled alike, and the labels that each one assessed.

One dataset's silence about a disease that only another labels says nothing. The same holds for two
sources within a dataset, and for its records with reports beside those with only keywords.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from eyescribe_data.dataset import Dataset
from eyescribe_data.findings.labels import LabelScheme, Scale, declared_grades
from eyescribe_data.record import Entry


@dataclass(frozen=True, eq=False)
class Cohort:
    number: int
    assessed: frozenset[str]
    """The labels that some record of it has or denies. Its other records lack them."""
    ungraded: Mapping[str, frozenset[int]]
    """For a scale whose finding it labels without any grade, the rows that have the finding."""

    def unknown(self, labels: Iterable[str]) -> frozenset[str]:
        return frozenset(labels) - self.assessed


def cohorts_of(dataset: Dataset) -> dict[int, Cohort]:
    """The cohort of each labelled row. Empty if there is only one, which assessed everything."""
    reads_reports = bool(dataset.lexicon or (dataset.scheme and dataset.scheme.lexicon))
    groups: dict[object, list[Entry]] = defaultdict(list)
    for entry in filter(dataset.is_labelled, dataset.entries):
        part = next(rows for _, rows in dataset.parts if entry.row in rows)
        stored = dataset.stored[entry.row]
        kind = "report" if entry.report else "keywords" if stored.keywords else "grades"
        groups[part, entry.source, kind if reads_reports else ""].append(entry)
    if len(groups) < 2:
        return {}
    known = {label for entry in dataset.entries for label in entry.keywords}
    found: dict[int, Cohort] = {}
    for number, entries in enumerate(groups.values()):
        cohort = _cohort(number, entries, dataset, known)
        found |= {entry.row: cohort for entry in entries}
    return found


def _cohort(
    number: int, entries: Sequence[Entry], dataset: Dataset, known: Collection[str]
) -> Cohort:
    assessed = {label for entry in entries for label in entry.keywords}
    if not (scheme := dataset.scheme):
        return Cohort(number, frozenset(assessed), {})
    stated = {entry.row: scheme.truth(dataset.stored[entry.row]).keys() for entry in entries}
    named = assessed.union(*stated.values())
    for report in {entry.report for entry in entries if scheme.lexicon}:
        denied = {m.finding for m in scheme.read.mentions(report) if m.status == "absent"}
        assessed, named = assessed | denied, named | denied
    graded, ungraded = declared_grades(entries), {}
    for scale in scheme.scales(known):
        finding, grades = scheme.finding_graded(scale), _grades(scheme, scale)
        if scale.name in graded or not (scale.bands or assessed.isdisjoint(grades)):
            assessed |= {*filter(None, scale.levels)}
        elif not named.isdisjoint(family := scheme.governed(scale) | {finding}):
            ungraded[scale.name] = frozenset(row for row, own in stated.items() if own & family)
    return Cohort(number, frozenset(assessed), ungraded)


def _grades(scheme: LabelScheme, scale: Scale) -> set[str]:
    """A lexicon's scale also has a level for the finding itself, which is no grade."""
    return {*filter(None, scale.levels)} - {scheme.finding_graded(scale)}
