"""Transformer layers."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eyescribe_models.attended import mean_over_heads
from eyescribe_models.config import ModelConfig
from eyescribe_models.past import KeysValues
from eyescribe_models.source import Rows

POSITION_BASE = 10_000


def positions(like: Tensor, first: int = 0) -> Tensor:
    """Interleaved sines and cosines for (..., length, width), counted from `first`."""
    length, width = like.shape[-2:]
    steps = torch.arange(first, first + length, device=like.device)
    rates = POSITION_BASE ** (-torch.arange(0, width, 2, device=like.device) / width)
    angles = steps[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1).to(like.dtype)


def xavier(*modules: nn.Module) -> None:
    for parameter in nn.ModuleList(modules).parameters():
        if parameter.dim() > 1:
            nn.init.xavier_uniform_(parameter)


class Layout(NamedTuple):
    """How flat (position, width) vectors form `rows` sequences.

    Layers work on the flat form, which leaves padding out. Only attention needs the sequences.
    Batches can thus be drawn at random, at little more cost than batches of equal lengths.
    """

    rows: int
    length: int
    real: Tensor | None = None
    """The places in `rows * length` that are not padding. None if all are real."""

    @classmethod
    def of(cls, real: Tensor) -> "Layout":
        """From (row, length), False on padding."""
        return cls(len(real), real.shape[1], real.flatten().nonzero()[:, 0])

    @classmethod
    def of_rows(cls, rows: Rows) -> "Layout":
        if rows.present is None:
            return cls(len(rows.values), rows.values.shape[1])
        return cls.of(rows.present)

    def flat(self, x: Tensor) -> Tensor:
        x = x.flatten(0, 1)
        return x if self.real is None else x.index_select(0, self.real)

    def padded(self, x: Tensor) -> Tensor:
        if self.real is not None:
            x = x.new_zeros(self.rows * self.length, x.shape[1]).index_copy_(0, self.real, x)
        return x.view(self.rows, self.length, -1)


class Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.dropout = config.dropout
        self.query = nn.Linear(config.width, config.width)
        self.key = nn.Linear(config.width, config.width)
        self.value = nn.Linear(config.width, config.width)
        self.output = nn.Linear(config.width, config.width)

    def _heads(self, x: Tensor, layout: Layout) -> Tensor:
        return layout.padded(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def project(self, x: Tensor, layout: Layout) -> KeysValues:
        return KeysValues(self._heads(self.key(x), layout), self._heads(self.value(x), layout))

    def weights(self, x: Tensor, layout: Layout, over: KeysValues) -> Tensor:
        """Of one record: (position, key)."""
        return mean_over_heads(self._heads(self.query(x), layout), over.keys)

    def forward(
        self,
        x: Tensor,
        layout: Layout,
        over: KeysValues,
        present: Tensor | None = None,
        causal: bool = False,
    ) -> Tensor:
        """(position, width) -> the same. `present` is (row, key), False on padding."""
        attended = F.scaled_dot_product_attention(
            self._heads(self.query(x), layout),
            over.keys,
            over.values,
            attn_mask=None if present is None else present[:, None, None],
            dropout_p=self.dropout if self.training else 0.0,
            is_causal=causal,
        )
        return self.output(layout.flat(attended.transpose(1, 2).flatten(2)))


class FeedForward(nn.Sequential):
    def __init__(self, config: ModelConfig, activation: type[nn.Module] = nn.ReLU) -> None:
        super().__init__(
            nn.Linear(config.width, config.feedforward),
            activation(),
            nn.Dropout(config.dropout),
            nn.Linear(config.feedforward, config.width),
        )


class EncoderLayer(nn.Module):
    def __init__(self, config: ModelConfig, activation: type[nn.Module] = nn.ReLU) -> None:
        super().__init__()
        self.attention = Attention(config)
        self.feedforward = FeedForward(config, activation)
        self.norms = nn.ModuleList(nn.LayerNorm(config.width) for _ in range(2))
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self, x: Tensor, layout: Layout, present: Tensor | None = None, causal: bool = False
    ) -> Tensor:
        normed = self.norms[0](x)
        others = self.attention.project(normed, layout)
        x = x + self.dropout(self.attention(normed, layout, others, present, causal))
        return x + self.dropout(self.feedforward(self.norms[1](x)))


class DecoderLayer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.text_attention = Attention(config)
        self.source_attention = Attention(config)
        self.feedforward = FeedForward(config)
        self.norms = nn.ModuleList(nn.LayerNorm(config.width) for _ in range(3))
        self.dropout = nn.Dropout(config.dropout)

    def residual(
        self, norm: nn.Module, x: Tensor, block: Callable[[Tensor], Tensor], memory: Tensor | None
    ) -> Tensor:
        """Pre-norm. Other decoders differ only in this."""
        return x + self.dropout(block(norm(x)))

    def forward(
        self,
        x: Tensor,
        layout: Layout,
        source: KeysValues,
        present: Tensor | None,
        remember: Callable[[KeysValues], KeysValues] | None,
        memory: Tensor | None,
    ) -> Tensor:
        """(position, width) -> the same. The layout has a row for each beam of each record.

        With `remember`, which adds the earlier tokens' keys and values, its length is one.
        """

        def attend_to_text(x: Tensor) -> Tensor:
            text = self.text_attention.project(x, layout)
            if remember:
                return self.text_attention(x, layout, remember(text))
            return self.text_attention(x, layout, text, causal=True)

        def attend_to_source(x: Tensor) -> Tensor:
            # A record's beams query its source as one sequence, so the source is never copied.
            records = len(source.keys)
            by_record = Layout(records, layout.rows // records * layout.length, layout.real)
            return self.source_attention(x, by_record, source, present)

        blocks = attend_to_text, attend_to_source, self.feedforward.forward
        for norm, block in zip(self.norms, blocks, strict=True):
            x = self.residual(norm, x, block, memory)
        return x
