"""Leaving out of a score whatever the scored models saw in training.

A bundle holds no patient ids, so they are looked up in the datasets that it names.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from eyescribe.data.datasets import is_split_by_record, left_out, seen_rows
from eyescribe.inference.bundle import BundleMetadata, TrainingData, with_splits_of
from eyescribe_data import DatasetStore
from eyescribe_data.record import Split
from eyescribe_data.store import Dataset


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
    """Unless it is `strict`, a split that was drawn by record keeps its shared patients."""
    seen: set[int] = set()
    unknown = []
    for model in models if split != "train" else ():  # whoever scores that split means to
        for data in dict.fromkeys([*model.earlier_datasets, model.dataset]):
            versions = store.every_version(data.name)
            # If that version was deleted, the others of its name are the best guide.
            found = data.among([dataset.as_stored(), *versions])
            versions = [] if model.from_elsewhere else versions
            unknown += [] if found or versions else [data]
            for source in [found] if found else versions:
                source = with_splits_of(source, model) if data == model.dataset else source
                own = data.name == dataset.manifest.name or data.is_in(dataset.manifest)
                if strict or not (
                    own and is_split_by_record(source) and is_split_by_record(dataset)
                ):
                    seen |= seen_rows(dataset, split, source)
    dataset, unknown = replace(dataset, seen=frozenset(seen)), list(dict.fromkeys(unknown))
    warnings = [
        f"The model trained on {data.reference}, which is not stored here, so it is unknown "
        "whether it has seen these patients."
        for data in unknown
    ]
    return Unseen(dataset, unknown, left_out(dataset, split) + warnings)
