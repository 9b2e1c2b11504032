"""What training and prediction ask of a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eyescribe_models.attribution import AttentionMaps
from eyescribe_models.decoding import Decoding, Found, Uncached, beam_search, sample
from eyescribe_models.inputs import PAD, Cues, Source
from eyescribe_models.layers import Standardise
from eyescribe_models.precision import whole_float32


class Learner(nn.Module, ABC):
    """Any registered model.

    Its parameters with a row for each class belong to modules named `embedding` or `classify…`,
    which is how they are found when the classes change.
    """

    standardise: Standardise | None
    """If a model has this layer, it is fitted to the features before training."""
    is_wide = False
    """Whether it trains and decodes faster in bfloat16, on a CPU that has it."""

    def __init__(self) -> None:
        super().__init__()
        self.standardise = None

    def pooled(self, features: Tensor) -> Tensor:
        """A record's (image, patch, channel) features as this model reads them."""
        return features

    def loss_of(
        self, records: Sequence[Tensor], targets: Sequence[Sequence[int]], cues: Sequence[Cues]
    ) -> Tensor:
        """The loss, from each record's (image, patch, channel) features."""
        return self.loss(Source.join([*map(self.pooled, records)], cues), targets)

    @abstractmethod
    def loss(self, source: Source, targets: Sequence[Sequence[int]]) -> Tensor:
        """The summed loss. It is not averaged, so that the losses of a batch's parts add up."""


class Generator(Learner):
    """Writes a report from a source."""

    full_stops: Sequence[int] = ()
    """The ids that end a sentence, for a model that plans by sentence."""

    @abstractmethod
    def forward(self, source: Source, tokens: Tensor) -> Tensor:
        """Teacher forcing: (record, length) from BOS on -> logits (record, length, class)."""

    @abstractmethod
    def start(self, source: Source) -> Decoding:
        """Do once whatever does not depend on the tokens."""

    def attended(self, source: Source, tokens: Tensor) -> AttentionMaps:
        """One record's attention as it reads (1, length) from BOS on. It may be empty."""
        return AttentionMaps()

    def loss(self, source: Source, targets: Sequence[Sequence[int]]) -> Tensor:
        """The summed cross-entropy. Each target is a report from BOS on."""
        tokens = padded(targets, source)
        return cross_entropy(self(source, tokens[:, :-1]), tokens)

    @torch.inference_mode()
    @whole_float32()
    def search(self, source: Source, width: int, max_length: int, cached: bool = True) -> Found:
        decoding = self.start(source) if cached else Uncached(self, source)
        return beam_search(decoding, source, width=width, max_length=max_length)

    def write(
        self, source: Source, *, width: int, max_length: int, cached: bool = True
    ) -> list[list[int]]:
        """Each record's ids, without BOS and EOS."""
        return self.search(source, width, max_length, cached).texts

    @torch.inference_mode()
    @whole_float32()
    def draw(self, source: Source, *, samples: int, max_length: int) -> list[list[list[int]]]:
        """Several reports for each record, each without BOS and EOS."""
        return sample(self.start(source), source, count=samples, max_length=max_length)


def padded(reports: Sequence[Sequence[int]], source: Source) -> Tensor:
    """(record, length), on the source's device."""
    length = max(map(len, reports))
    return source.keywords.new_tensor([[*ids, *[PAD] * (length - len(ids))] for ids in reports])


def cross_entropy(logits: Tensor, tokens: Tensor) -> Tensor:
    """The cross-entropy, summed over the tokens after the first."""
    return F.cross_entropy(
        logits.flatten(0, 1), tokens[:, 1:].flatten(), ignore_index=PAD, reduction="sum"
    )
