"""Doppler readings as three more rows for a decoder to attend to."""

import torch
from torch import Tensor, nn

from eyescribe_models.config import ModelConfig
from eyescribe_models.source import ARTERIES, INDICES, Rows


class ArteryTokens(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.dropout = config.flow_dropout
        self.project = nn.Linear(2 * INDICES, config.width)
        self.arteries = nn.Parameter(torch.randn(ARTERIES, config.width))

    def forward(self, flow: Tensor) -> Rows:
        """(record, artery, index), NaN where unmeasured -> a row an artery."""
        if self.training:
            # Three arteries would seldom go together by chance, and requests without flow do.
            lost = torch.rand(len(flow), 1 + ARTERIES, 1, device=flow.device) < self.dropout
            flow = flow.masked_fill(lost[:, :1] | lost[:, 1:], torch.nan)
        # A missing value and a mean one are both 0, so each comes with a flag.
        readings = torch.cat([flow.nan_to_num(), flow.isfinite()], dim=-1)
        return Rows(self.project(readings) + self.arteries)
