"""One optimisation step, the same on one device or as one rank of many."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.generator import Learner
from eyescribe_models.source import Cues, Source


class Loss(nn.Module):
    """Everything that learns, as one module that DistributedDataParallel can wrap."""

    def __init__(self, model: Learner, encoder: ImageEncoder | None = None) -> None:
        super().__init__()
        self.model = model
        self.encoder = encoder

    def forward(
        self, records: list[Tensor], targets: Sequence[Sequence[int]], cues: Sequence[Cues] = ()
    ) -> Tensor:
        """A record is its pixels if there is an encoder, else its features."""
        features = self.encoder.per_record(records) if self.encoder else records
        return self.model.loss(Source.join(features, cues), targets)


def update(loss: Tensor, optimizer: torch.optim.Optimizer, clip_value: float | None) -> None:
    loss.backward()
    if clip_value is not None:
        for group in optimizer.param_groups:
            nn.utils.clip_grad_value_(group["params"], clip_value)
    optimizer.step()
    optimizer.zero_grad()
