"""A bundle's pass over the records of a dataset."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from eyescribe.features import FeatureCache
from eyescribe.predictor import Model, Prediction
from eyescribe_data.dataset import Dataset, Entry
from eyescribe_data.progress import with_progress
from eyescribe_data.storage import Location


@dataclass(frozen=True)
class Reading:
    """What one pass over some records' images gives."""

    entries: list[Entry]
    means: np.ndarray
    """Of their features, (record, channel)."""
    probabilities: np.ndarray | None
    predictions: list[Prediction]
    from_own_keywords: list[str]
    """Reports. Empty unless the model writes from keywords and the records have some."""

    @property
    def reports(self) -> list[str]:
        return [prediction.text for prediction in self.predictions]


@dataclass(frozen=True)
class Reader:
    model: Model
    dataset: Dataset
    storage: Location

    @cached_property
    def cache(self) -> FeatureCache:
        return FeatureCache.of(self.storage, self.dataset, self.model.encoder.fingerprint())

    def read(self, entries: list[Entry], task: str, *, own_keywords: bool = True) -> Reading:
        model = self.model
        own_keywords &= model.card.recipe.traits.reads_keywords and any(e.keywords for e in entries)
        means, probabilities, predictions, from_own = [], [], [], []
        for batch, features in self._batches(entries, task):
            flows = [entry.flow for entry in batch]
            means.append(_means(features))
            predictions += model.predict(features, flows)
            if model.tagger:
                probabilities.append(model.tagger.probabilities(features))
            if own_keywords:
                written = model.predict(features, flows, [entry.keywords for entry in batch])
                from_own += [prediction.text for prediction in written]
        stacked = np.vstack(probabilities) if probabilities else None
        return Reading(entries, np.vstack(means), stacked, predictions, from_own)

    def means(self, entries: list[Entry], task: str) -> np.ndarray:
        return np.vstack([_means(features) for _, features in self._batches(entries, task)])

    def table(self) -> dict[str, list[str]]:
        """A row for every record. Reports from predicted and from expert keywords stay apart."""
        entries = self.dataset.entries
        reading = self.read(entries, "Predicting", own_keywords=not self.dataset.lexicon)
        columns = {"id": [e.id for e in entries], "split": [str(e.split) for e in entries]}
        if self.model.writer:
            columns |= {"report": reading.reports, "reference": [e.report for e in entries]}
        if self.model.tagger:
            origin = self.model.tagger.known.origin
            columns["predicted_keywords"] = [", ".join(p.keywords) for p in reading.predictions]
            columns[f"{origin}_keywords"] = [", ".join(entry.keywords) for entry in entries]
        if reading.from_own_keywords:
            columns["report_from_expert_keywords"] = reading.from_own_keywords
        return columns

    def _batches(
        self, entries: list[Entry], task: str
    ) -> Iterator[tuple[list[Entry], list[Tensor]]]:
        """With their features: from the cache, if training left one for this encoder."""
        grid, size = self.cache.grid(), self.model.card.recipe.decoding.batch_size
        for start in with_progress(range(0, len(entries), size), task):
            batch = entries[start : start + size]
            rows = [entry.row for entry in batch]
            if grid:
                yield batch, [torch.tensor(record) for record in self.cache.take(rows, grid)]
            else:
                yield batch, self.model.features(self.dataset.shards.take("images", rows))


def _means(features: list[Tensor]) -> np.ndarray:
    return torch.stack([record.float().mean(dim=(0, 1)) for record in features]).cpu().numpy()
