"""The keys and values of the tokens that beams have read, kept so that little is ever copied."""

from typing import NamedTuple

import torch
from torch import Tensor

GROWTH = 32
"""Positions that are added to a full cache."""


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


class Past:
    """Of every decoder layer, with a row for each beam."""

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
        if len(writers) == len(self.writers):
            # A record's beams differ only in their last few tokens, so only those are moved.
            rows, positions = (writers != self.writers).nonzero(as_tuple=True)
            self.stored[:, :, rows, :, positions] = self.stored[:, :, parents[rows], :, positions]
        else:
            self.stored = self.stored.index_select(2, parents)
        self.writers = writers
