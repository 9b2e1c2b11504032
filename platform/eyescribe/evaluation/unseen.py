"""Leaving out of a score whatever the scored models saw in training.

A bundle holds no patient ids, so they are looked up in the datasets that it names.
"""

from collections.abc import Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from eyescribe.data.datasets import is_split_by_record, left_out, seen_rows
from eyescribe.inference.bundle import BundleMetadata, TrainingData, with_splits_of
from eyescribe_data import DatasetStore
from eyescribe_data.dataset import Dataset
from eyescribe_data.record import Split
from eyescribe_data.store import DatasetNotes


class Unseen(NamedTuple):
    dataset: Dataset
    """It leaves out the seen records."""
    unknown: list[TrainingData]
    """The training data of which no version is stored here."""
    warnings: list[str]


def unseen(
    dataset: Dataset,
    split: Split,
    models: Sequence[BundleMetadata],
    store: DatasetStore,
    *,
    strict: bool = False,
) -> Unseen:
    """The dataset without the records of a split that these models' training saw.

    Unless it is `strict`, a split that was drawn by record keeps its shared patients.
    """
    seen: set[int] = set()
    unknown, doubts = [], []
    for model in models if split != "train" else ():  # whoever scores that split means to
        for data in dict.fromkeys(model.lineage):
            versions = store.every_version(data.name)
            # If that version was deleted, the others of its name are the best guide.
            found = data.among([dataset.as_stored(), *versions])
            versions = [] if model.from_elsewhere else versions
            unknown += [] if found or versions else [data]
            for source in [found] if found else versions:
                source = with_splits_of(source, model) if data in model.datasets else source
                if any(own.with_test and own.data == data for own in model.calibrations):
                    source = source.all_as("train")
                manifests = (part.manifest for part, _ in dataset.parts)
                own = any(data.name == one.name or data.is_in(one) for one in manifests)
                if strict or not (
                    own and is_split_by_record(source) and is_split_by_record(dataset)
                ):
                    seen |= (rows := seen_rows(dataset, split, source))
                    doubts += [] if own else _doubts(dataset, rows, source, store)
    dataset, unknown = replace(dataset, seen=frozenset(seen)), list(dict.fromkeys(unknown))
    warnings = [
        f"The model trained on {data.reference}, which is not stored here, so it is unknown "
        "whether it has seen these patients."
        for data in unknown
    ]
    return Unseen(dataset, unknown, [*left_out(dataset, split), *dict.fromkeys(doubts), *warnings])


def _doubts(
    dataset: Dataset, seen: Set[int], trained_on: Dataset, store: DatasetStore
) -> list[str]:
    """What cannot be known of the patients that two datasets may share, and how to settle it."""
    doubts, pair = [], (dataset, trained_on)
    keys = {None, *(key.fingerprint for key in store.keys.present())}
    noted = [DatasetNotes.read(one.home).key for one in pair]
    if noted[0] != noted[1] and not keys.issuperset(noted):
        doubts.append(
            f"Without the key of their pseudonyms, it is unknown whether {dataset.manifest.name} "
            f"and {trained_on.manifest.name} share patients. Restore it, and run this again."
        )
    shown = {picture for own in trained_on.pictures for picture in own}
    if any(shown.isdisjoint(dataset.pictures[row]) for row in seen):
        unstated = [one.manifest.name for one in pair if one.manifest.source is None]
        remedy = "import the other site's with `--source NAME`"
        if unstated:
            remedy = f"say whose ids it has: `eyescribe dataset source {unstated[0]} SOURCE`"
        doubts.append(
            f"Some of those share only a patient id with {trained_on.manifest.name}. If they are "
            f"other people, {remedy}."
        )
    return doubts
