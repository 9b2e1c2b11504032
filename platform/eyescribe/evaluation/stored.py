"""A model with the records that it is to read, in a form that any worker can be sent."""

from collections.abc import Sequence

import torch
from torch import Tensor

from eyescribe.features import FeatureCache
from eyescribe.predictor import Model
from eyescribe_data.storage import Location
from eyescribe_data.store import Dataset


class ModelOnData:
    def __init__(self, model: Model, dataset: Dataset, storage: Location) -> None:
        """Load the model on the CPU: only its worker knows whether it has a GPU."""
        self.model, self.shards = model, dataset.shards
        self.cache = FeatureCache.of(storage, dataset, model.encoder.fingerprint())
        self.grid = self.cache.grid()

    def start(self) -> Model:
        # The order of a sum depends on the threads, and a near tie between two words on that.
        torch.set_num_threads(1)
        self.model.move()
        return self.model

    def features(self, rows: Sequence[int]) -> list[Tensor]:
        """From the cache, if training left one for this encoder."""
        if self.grid:
            return [torch.tensor(record) for record in self.cache.take(rows, self.grid)]
        return self.model.features(self.shards.take("images", rows))
