"""Transformer layers with their KV cache, and the layers for image features and blood flow."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eyescribe_models.attribution import mean_over_heads
from eyescribe_models.config import ModelConfig
from eyescribe_models.inputs import ARTERIES, INDICES, Rows
from eyescribe_models.precision import Linear

GROWTH = 32
"""Positions that are added to a full cache."""

HOST = {"cpu"}
"""The devices whose values can be read without waiting. A GPU is given needless work instead."""

POSITION_BASE = 10_000

FLOOR = 0.01
"""Of the mean variance, so that a channel that hardly varies is not blown up."""


class KeysValues(NamedTuple):
    """Projected once and attended to many times. Each is (row, head, length, head width)."""

    keys: Tensor
    values: Tensor

    def rows(self, index: Tensor) -> "KeysValues":
        return KeysValues(self.keys.index_select(0, index), self.values.index_select(0, index))

    def then(self, later: "KeysValues") -> "KeysValues":
        return KeysValues(
            torch.cat([self.keys, later.keys], dim=2), torch.cat([self.values, later.values], dim=2)
        )


class KVCache:
    """Every decoder layer's keys and values, with a row for each beam."""

    def __init__(self, layers: int, rows: int, heads: int, like: Tensor) -> None:
        """`like` has the model's width, type and device."""
        # (layer, keys or values, row, head, position, head width), with positions to spare
        self.stored = like.new_empty(layers, 2, rows, heads, 0, like.shape[-1] // heads)
        # (row, position): the row that each entry was first written in
        self.writers = torch.empty(rows, 0, dtype=torch.long, device=like.device)

    @property
    def length(self) -> int:
        return self.writers.shape[1]

    def advance(self) -> None:
        """Makes room for one more position, which every layer must then `add`."""
        *outer, room, head_width = self.stored.shape
        if self.length == room:
            full, self.stored = (
                self.stored,
                self.stored.new_empty(*outer, room + GROWTH, head_width),
            )
            self.stored[..., :room, :] = full
        own = torch.arange(len(self.writers), device=self.writers.device)
        self.writers = torch.cat([self.writers, own[:, None]], dim=1)

    def add(self, layer: int, new: KeysValues) -> KeysValues:
        """The newest position's -> those of all positions."""
        keys, values = self.stored[layer, ..., : self.length, :].unbind()
        keys[:, :, -1:], values[:, :, -1:] = new
        return KeysValues(keys, values)

    def reorder(self, parents: Tensor) -> None:
        """Row n continues the old row `parents[n]`."""
        writers = self.writers[parents]
        if len(writers) == len(self.writers) and parents.device.type in HOST:
            # A record's beams differ only in their last few tokens, so only those are moved.
            rows, positions = (writers != self.writers).nonzero(as_tuple=True)
            self.stored[:, :, rows, :, positions] = self.stored[:, :, parents[rows], :, positions]
        else:
            self.stored = self.stored.index_select(2, parents)
        self.writers = writers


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
        """The layout of a (row, length) mask that is False on padding."""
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
    def __init__(self, config: ModelConfig, linear: type[nn.Linear] = Linear) -> None:
        super().__init__()
        self.heads = config.heads
        self.dropout = config.dropout
        self.query = linear(config.width, config.width)
        self.key = linear(config.width, config.width)
        self.value = linear(config.width, config.width)
        self.output = linear(config.width, config.width)

    def _heads(self, x: Tensor, layout: Layout) -> Tensor:
        return layout.padded(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def project(self, x: Tensor, layout: Layout) -> KeysValues:
        return KeysValues(self._heads(self.key(x), layout), self._heads(self.value(x), layout))

    def weights(self, x: Tensor, layout: Layout, over: KeysValues) -> Tensor:
        """One record's attention, (position, key)."""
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
            Linear(config.width, config.feedforward),
            activation(),
            nn.Dropout(config.dropout),
            Linear(config.feedforward, config.width),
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


class Standardise(nn.Module):
    """Brings image features to the scale of their training set.

    Scans of one organ look alike to a general encoder, and this leaves what tells them apart.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("scale", torch.ones(channels))

    def fit(self, records: Iterable[Tensor]) -> None:
        """Take the mean and the scale from records, each (image, patch, channel)."""
        count, sums = 0, torch.zeros(2, len(self.mean), dtype=torch.float64)
        for record in records:
            patches = record.flatten(0, 1).cpu().double()
            count += len(patches)
            sums += torch.stack([patches.sum(dim=0), patches.square().sum(dim=0)])
        mean, mean_square = sums / count
        variance = (mean_square - mean.square()).clamp(min=1e-8)
        self.mean.copy_(mean)
        self.scale.copy_((variance + FLOOR * variance.mean()).rsqrt())

    def forward(self, patches: Tensor) -> Tensor:
        return torch.addcmul(-self.mean * self.scale, patches, self.scale)


class ArteryTokens(nn.Module):
    """Doppler readings as three more rows for a decoder to attend to."""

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
