"""Pre-norm transformer layers, with the caches that decoding needs."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eyescribe_models.config import ModelConfig

POSITION_BASE = 10_000


def positions(like: Tensor, first: int = 0) -> Tensor:
    """Interleaved sines and cosines for (..., length, width), counted from `first`."""
    length, width = like.shape[-2:]
    steps = torch.arange(first, first + length, device=like.device)
    rates = POSITION_BASE ** (-torch.arange(0, width, 2, device=like.device) / width)
    angles = steps[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1).to(like.dtype)


def xavier(module: nn.Module) -> None:
    for parameter in module.parameters():
        if parameter.dim() > 1:
            nn.init.xavier_uniform_(parameter)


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


class Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.dropout = config.dropout
        self.query = nn.Linear(config.width, config.width)
        self.key = nn.Linear(config.width, config.width)
        self.value = nn.Linear(config.width, config.width)
        self.output = nn.Linear(config.width, config.width)

    def split_heads(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def project(self, x: Tensor) -> KeysValues:
        return KeysValues(self.split_heads(self.key(x)), self.split_heads(self.value(x)))

    def forward(
        self, x: Tensor, over: KeysValues, present: Tensor | None = None, causal: bool = False
    ) -> Tensor:
        """(row, query, width) -> the same. `present` is (row, key), False on padding."""
        attended = F.scaled_dot_product_attention(
            self.split_heads(self.query(x)),
            over.keys,
            over.values,
            attn_mask=None if present is None else present[:, None, None],
            dropout_p=self.dropout if self.training else 0.0,
            is_causal=causal,
        )
        return self.output(attended.transpose(1, 2).flatten(2))


class FeedForward(nn.Sequential):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(
            nn.Linear(config.width, config.feedforward),
            nn.ReLU(),
            nn.Dropout(config.dropout),
            nn.Linear(config.feedforward, config.width),
        )


class EncoderLayer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.attention = Attention(config)
        self.feedforward = FeedForward(config)
        self.norms = nn.ModuleList(nn.LayerNorm(config.width) for _ in range(2))
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, present: Tensor | None) -> Tensor:
        normed = self.norms[0](x)
        x = x + self.dropout(self.attention(normed, self.attention.project(normed), present))
        return x + self.dropout(self.feedforward(self.norms[1](x)))


class DecoderLayer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.text_attention = Attention(config)
        self.source_attention = Attention(config)
        self.feedforward = FeedForward(config)
        self.norms = nn.ModuleList(nn.LayerNorm(config.width) for _ in range(3))
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self, x: Tensor, source: KeysValues, present: Tensor | None, past: KeysValues | None = None
    ) -> tuple[Tensor, KeysValues]:
        """(record * beam, length, width) -> the same, and the text's keys and values so far.

        With a `past`, x holds the newest position alone.
        """
        normed = self.norms[0](x)
        text = self.text_attention.project(normed)
        if past is not None:
            text = past.then(text)
        x = x + self.dropout(self.text_attention(normed, text, causal=past is None))

        # A record's beams query its source as one sequence, so the source is never copied.
        queries = self.norms[1](x).reshape(len(source.keys), -1, x.shape[-1])
        x = x + self.dropout(self.source_attention(queries, source, present).view_as(x))
        return x + self.dropout(self.feedforward(self.norms[2](x))), text
