"""What training and decoding ask of a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence


@dataclass(frozen=True)
class Source:
    """What a batch of reports is written from."""

    patches: Tensor
    """(record, patch, channel): each record's images, joined along the patch axis."""
    present: Tensor | None = None
    """(record, patch), False on padding. None when nothing is padded."""

    @classmethod
    def join(cls, records: list[Tensor]) -> "Source":
        """From one (image, patch, channel) tensor a record. Image counts may differ."""
        joined = [images.flatten(0, 1) for images in records]
        patches = pad_sequence(joined, batch_first=True).float()
        counts = [len(record) for record in joined]
        if min(counts) == max(counts):
            return cls(patches)
        present = torch.arange(max(counts)) < torch.tensor(counts)[:, None]
        return cls(patches, present.to(patches.device))


class Decoding(Protocol):
    """The cached state of reports being written. It starts with one beam a record."""

    def step(self, tokens: Tensor) -> Tensor:
        """Append (record, beam) tokens -> logits of the next ones, (record, beam, class)."""

    def reorder(self, records: Tensor, parents: Tensor) -> None:
        """Keep `records`, ascending; beam j of the i-th continues its old beam `parents[i, j]`."""


class Generator(nn.Module, ABC):
    """Writes a report from a source."""

    @abstractmethod
    def forward(self, source: Source, tokens: Tensor) -> Tensor:
        """Teacher forcing: (record, length) from BOS on -> logits (record, length, class)."""

    @abstractmethod
    def start(self, source: Source) -> Decoding:
        """Do once whatever does not depend on the tokens."""
