"""One optimisation step, the same on one device or as one rank of many."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.generator import Generator, Source
from eyescribe_models.tokens import PAD


class ReportLoss(nn.Module):
    """Everything that learns, as one module that DistributedDataParallel can wrap."""

    def __init__(self, generator: Generator, encoder: ImageEncoder | None = None) -> None:
        super().__init__()
        self.generator = generator
        self.encoder = encoder

    def forward(self, records: list[Tensor], reports: list[Tensor]) -> Tensor:
        """Teacher-forced cross-entropy, summed over the targets.

        A record is its pixels if there is an encoder, else its features. A report starts with BOS.
        """
        source = Source.join(self.encoder.per_record(records) if self.encoder else records)
        tokens = pad_sequence(reports, batch_first=True, padding_value=PAD)
        tokens = tokens.to(source.patches.device)
        logits = self.generator(source, tokens[:, :-1])
        return F.cross_entropy(
            logits.flatten(0, 1), tokens[:, 1:].flatten(), ignore_index=PAD, reduction="sum"
        )


def update(loss: Tensor, optimizer: torch.optim.Optimizer, clip_value: float | None) -> None:
    loss.backward()
    if clip_value is not None:
        for group in optimizer.param_groups:
            nn.utils.clip_grad_value_(group["params"], clip_value)
    optimizer.step()
    optimizer.zero_grad()
