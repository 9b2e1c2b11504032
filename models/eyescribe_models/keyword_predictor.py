"""The multi-label keyword predictor: an MLP on the mean patch, with a sigmoid for each phrase."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eyescribe_models.config import ModelConfig
from eyescribe_models.generator import Learner
from eyescribe_models.source import Rows, Source


class Labeller(Learner):
    """Gives logits, (record, keyword)."""

    classify: nn.Linear

    def expect(self, shares: Sequence[float]) -> None:
        """Start each keyword at its share of the records, so that no step is spent learning it."""
        self.classify.bias.data.copy_(torch.tensor(shares).logit(eps=1e-4))

    def loss(self, source: Source, targets: Sequence[Sequence[int]]) -> Tensor:
        """Each target is the numbers of a record's keywords."""
        logits = self(source)
        true = torch.zeros(logits.shape)
        for record, keywords in zip(true, targets, strict=True):
            record[list(keywords)] = 1
        return F.binary_cross_entropy_with_logits(logits, true.to(logits), reduction="sum")


class KeywordPredictor(Labeller):
    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(
            nn.Linear(channels, config.feedforward), nn.ReLU(), nn.Dropout(config.dropout)
        )
        self.classify = nn.Linear(config.feedforward, classes)

    def forward(self, source: Source) -> Tensor:
        return self.classify(self.hidden(Rows(source.patches, source.present).mean()))
