"""The ways in which a good score can mislead."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from eyescribe.bundle import Card
from eyescribe.corpus import with_splits_of
from eyescribe.objective import Objective
from eyescribe.scoring.bootstrap import Difference, Estimates
from eyescribe.scoring.overlap import Pair
from eyescribe_data import DatasetStore
from eyescribe_data.store import Dataset, Entry

MOST, FEW, TIMES_FEWER = 0.9, 10, 3
DERIVED = "Derived keywords come from the true report, so rows that are given them are inflated."


def against_controls(
    objective: Objective, model: Estimates, constant: Estimates, shuffled: Estimates
) -> list[str]:
    gain, from_images = (model[objective.key].minus(c[objective.key]) for c in (constant, shuffled))
    warnings = []
    if not gain.clearly_positive:
        beats = "clearly beat" if (gain.value or 0) > 0 else "beat"
        warnings.append(f"The model does not {beats} {objective.constant} {_by(objective, gain)}.")
    if not from_images.clearly_positive:
        warnings.append(
            "The model may ignore its images: it does not clearly beat itself with shuffled ones "
            f"{_by(objective, from_images)}."
        )
    return warnings


def _by(objective: Objective, gap: Difference) -> str:
    interval = ", 95% interval {:+.3f} to {:+.3f}".format(*gap.interval) if gap.interval else ""
    return f"({objective.label} {gap.value:+.3f}{interval})"


def collapse(pairs: Sequence[Pair]) -> list[str]:
    """True reports repeat too, so they are the yardstick."""
    written = _covering([pair.hypothesis for pair in pairs])
    true = _covering([pair.references[0] for pair in pairs])
    if written > min(FEW, true / TIMES_FEWER):
        return []
    return [
        f"The model's reports have collapsed: {written} cover {MOST:.0%} of the records, "
        f"where it takes {true} true ones."
    ]


def _covering(texts: Sequence[str]) -> int:
    covered = accumulate(count for _, count in Counter(texts).most_common())
    return next(n for n, count in enumerate(covered, 1) if count >= MOST * len(texts))


def seen_in_training(
    card: Card, dataset: Dataset, entries: Sequence[Entry], store: DatasetStore
) -> list[str]:
    """A bundle holds no patient ids, so they are looked up in the datasets that it names."""
    warnings = []
    for data in dict.fromkeys([*card.earlier_datasets, card.dataset]):
        label = data.reference
        if not (source := data.among([dataset, *store.every_version(data.name)])):
            warnings.append(
                f"The model trained on {label}, which is not stored here, so it is unknown "
                "whether it has seen these patients."
            )
            continue
        trained = {e.patient for e in with_splits_of(source, card).entries if e.split == "train"}
        if seen := [entry for entry in entries if entry.patient in trained]:
            warnings.append(
                f"{len(seen)} of the {len(entries)} records, first {seen[0].id}, are of patients "
                f"that the model trained on in {label}, going by their ids. That inflates scores."
            )
    return warnings
