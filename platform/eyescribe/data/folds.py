"""The folds of a cross-validation. They depend on the dataset and a seed, and on no model."""

import hashlib
import warnings
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.migrations import was_drawn_with
from eyescribe_data.privacy.patients import Patient
from eyescribe_data.record import Entry, Split
from eyescribe_data.splits import SHARES

VALIDATION_PARTS = 6
"""One part in this many of what a fold may learn from chooses its epoch and thresholds."""

_drawn: dict[Hashable, list[tuple[Split, ...]]] = {}
"""Drawing reads every report, and each fold asks several times."""


def with_fold(
    dataset: Dataset, folds: int, fold: int, seed: int, include_test: bool = True
) -> Dataset:
    """The fold, counted from 1, is its test split. The other records are train and val.

    Each of several datasets has the folds that it would have alone.
    """
    assigned, unused = tuple[Split, ...](), set[int]()
    for part, rows in dataset.parts:
        kept = frozenset() if include_test else stated_test(part)
        key = part.manifest.fingerprint, part.withdrawn, kept, part.lexicons, folds, seed
        if key not in _drawn:
            _drawn[key] = _draw(replace(part.as_stored(), unused=kept), folds, seed)
        assigned, unused = assigned + _drawn[key][fold - 1], unused | {rows[row] for row in kept}
    return replace(dataset, assigned=assigned, unused=frozenset(unused))


def stated_test(dataset: Dataset) -> frozenset[int]:
    """The rows of a test split that the user's files stated, unless it has no other records."""
    manifest, entries = dataset.manifest, dataset.stored.values()
    tested = frozenset(entry.row for entry in entries if entry.split == "test")
    if manifest.draw or manifest.split_by_record or len(tested) == len(entries):
        return frozenset()
    return frozenset() if was_drawn_with(dataset.as_stored(), (0, SHARES)) else tested


def split_digest(dataset: Dataset) -> str | None:
    """Tells a fold from that of the same number after the records have changed.

    It has a word for each of several datasets.
    """
    if not dataset.assigned:
        return None
    texts = (
        f"{part.manifest.fingerprint}{dataset.assigned[rows.start : rows.stop]}"
        for part, rows in dataset.parts
    )
    return " ".join(hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts)


def _draw(dataset: Dataset, folds: int, seed: int) -> list[tuple[Split, ...]]:
    groups, strata = _groups(dataset), np.array(_strata(dataset))
    if (patients := len(set(groups))) < folds + 2:
        raise InputError(
            f"{dataset.manifest.label} has {patients} patient(s) with pictures of their own, and "
            f"{folds} folds need {folds + 2}. Import more, or lower --folds."
        )
    rows, numbers = np.array([e.row for e in dataset.entries]), _deal(strata, groups, folds, seed)
    drawn = []
    for fold in range(folds):
        rest = numbers != fold
        parts = min(VALIDATION_PARTS, len(set(groups[rest])))
        splits = np.full(dataset.manifest.records, "train")
        splits[[*rows[~rest], *dataset.unused]] = "test"
        splits[rows[rest][_deal(strata[rest], groups[rest], parts, seed + fold) == 0]] = "val"
        drawn.append(tuple(splits.tolist()))
    return drawn


def _groups(dataset: Dataset) -> np.ndarray:
    """A number for each record. Records that share a patient or a picture share it."""
    from scipy.cluster.hierarchy import DisjointSet

    joined = DisjointSet(entry.patient for entry in dataset.entries)
    holders: dict[str, Patient] = {}
    for entry in dataset.entries:
        for picture in dataset.pictures[entry.row]:
            joined.merge(entry.patient, holders.setdefault(picture, entry.patient))
    # Groups are numbered in the order of these names, on which stored folds depend.
    roots = [
        f"patient {root.written}\t{root.source}" if root.is_known else f"record {root.written}"
        for root in (joined[entry.patient] for entry in dataset.entries)
    ]
    return np.unique(roots, return_inverse=True)[1]


def _strata(dataset: Dataset) -> list[str]:
    """A record's first grade, or else the rarest of its keywords or findings."""
    read = cache(load_lexicon(None, dataset.lexicons).reader(dataset.manifest.language))

    def labels(entry: Entry) -> Sequence[str]:
        if entry.grades:
            return [f"{entry.grades[0]['name']} {entry.grades[0]['band']}"]
        # Where the lexicon reads nothing, equal reports are at least spread evenly.
        return entry.keywords or [*read(entry.report)] or [entry.report]

    every = [*map(labels, dataset.entries)]
    counts = Counter(label for own in every for label in own)
    return [
        min((label for label in own if counts[label] > 1), key=counts.__getitem__, default="")
        for own in every
    ]


def _deal(strata: np.ndarray, groups: np.ndarray, parts: int, seed: int) -> np.ndarray:
    """Each record's part, from 0. No group is divided, and no part is empty."""
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    def by(kind: type) -> np.ndarray:
        numbers = np.empty(len(groups), int)
        splitter = kind(parts, shuffle=True, random_state=seed % 2**32)
        for number, (_, held) in enumerate(splitter.split(groups, strata, groups)):
            numbers[held] = number
        return numbers

    if max(Counter(strata).values()) >= parts:
        # It warns of a label that is too rare to be in every part.
        with warnings.catch_warnings(action="ignore"):
            if len(set(numbers := by(StratifiedGroupKFold))) == parts:
                return numbers
    return by(GroupKFold)
