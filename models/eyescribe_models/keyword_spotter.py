"""A keyword predictor that judges every patch, since a mean over patches hides a small lesion."""

import torch
from torch import Tensor, nn

from eyescribe_models.config import ModelConfig
from eyescribe_models.keyword_predictor import Labeller
from eyescribe_models.source import Rows, Source
from eyescribe_models.standardising import Standardise


class KeywordSpotter(Labeller):
    standardise: Standardise

    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__()
        width = config.feedforward
        self.standardise = Standardise(channels)
        self.dropout = nn.Dropout(config.dropout)
        self.hidden = nn.Linear(channels, width)
        self.classify_attention = nn.Linear(width, classes, bias=False)
        self.classify_patch = nn.Linear(width, classes, bias=False)
        self.classify = nn.Linear(2 * width, classes)

    def forward(self, source: Source) -> Tensor:
        patches = self.standardise(source.patches)
        # A channel is dropped from all of a record's patches, or its neighbours would fill in.
        patches = patches * self.dropout(torch.ones_like(patches[:, :1]))
        rows = Rows(self.hidden(patches).relu(), source.present)
        real = rows.mask[..., None]

        # Each keyword weighs the patches in its own way: (record, patch, keyword).
        weights = self.classify_attention(rows.values).masked_fill(~real, -torch.inf).softmax(dim=1)
        spotted = (weights * self.classify_patch(rows.values)).sum(dim=1)
        strongest = (rows.values * real).amax(dim=1)
        return spotted + self.classify(torch.cat([rows.mean(), strongest], dim=1))
