"""The cross-modal memory network (Chen et al., ACL 2021), and its ablation BASE+MEM.

Patches and words look themselves up in one learned memory and add its response, which gives
the two modalities a common set of coordinates.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eyescribe_models.base import Base
from eyescribe_models.config import ModelConfig
from eyescribe_models.layers import Attention, KeysValues, Layout, xavier
from eyescribe_models.transformer import Inputs

GROUP = 8


def best_places(scores: Tensor, count: int) -> Tensor:
    """Those of `topk`. It is slow on long rows, so the groups with the best maxima go first."""
    groups, rest = divmod(scores.shape[-1], GROUP)
    if rest or groups < 4 * count:
        return scores.topk(count, sorted=False).indices
    best = scores.unflatten(-1, (GROUP, groups)).amax(dim=-2).topk(count, sorted=False).indices
    members = groups * torch.arange(GROUP, device=scores.device)
    places = (best[..., None, :] + members[:, None]).flatten(-2)
    return places.gather(-1, scores.gather(-1, places).topk(count, sorted=False).indices)


def _gather(scores: Tensor, places: Tensor) -> Tensor:
    """As `scores.gather(-1, places)`, which would keep every score until the backward pass."""
    starts = torch.arange(0, scores.numel(), scores.shape[-1], device=scores.device)
    flat = places.flatten(0, -2) + starts[:, None]
    return scores.flatten().index_select(0, flat.flatten()).view_as(places)


class CrossModalMemory(nn.Module):
    """Attention over learned slots, in which each head hears only its `top_k` best.

    It works in float32 under mixed precision too: slots start so alike that rounding would choose
    among them.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.top_k = config.top_k
        self.slots = nn.Parameter(torch.randn(config.memory_size, config.width) / config.width)
        self.attention = Attention(config)
        self.dropout = nn.Dropout(config.dropout)
        xavier(self.attention)

    def project(self) -> KeysValues:
        """Keys and values, (head, slot, head width): the same for every record and position."""
        with torch.autocast(self.slots.device.type, enabled=False):
            keys, values = self.attention.project(self.slots, Layout(1, len(self.slots)))
        return KeysValues(keys[0] / math.sqrt(keys.shape[-1]), values[0].contiguous())

    def recall(self) -> Callable[[Tensor], Tensor]:
        """Adds the response to any vectors, from one projection of the slots."""
        projected = self.project()
        return lambda x: x + self(x, projected)

    def forward(self, x: Tensor, memory: KeysValues) -> Tensor:
        """(..., width) -> the memory's response, (..., width)."""
        with torch.autocast(x.device.type, enabled=False):
            return self._respond(x.to(self.slots.dtype), memory)

    def _respond(self, x: Tensor, memory: KeysValues) -> Tensor:
        heads, slots, head_width = memory.keys.shape
        queries = self.attention.query(x).reshape(-1, heads, head_width).transpose(0, 1)
        scores = queries @ memory.keys.mT
        chosen = best_places(scores.detach(), self.top_k)  # (head, query, top_k)
        weights = self.dropout(_gather(scores, chosen).softmax(dim=-1))

        # An embedding-bag sums the chosen rows in place. Gathering them first would make the
        # backward pass allocate a copy of the memory for every query.
        first_row = torch.arange(heads, device=x.device)[:, None, None] * slots
        response = F.embedding_bag(
            (chosen + first_row).flatten(0, 1),
            memory.values.flatten(0, 1),
            per_sample_weights=weights.flatten(0, 1),
            mode="sum",
        )
        joined = response.view(heads, -1, head_width).transpose(0, 1).reshape(x.shape)
        return self.attention.output(joined)


class CMN(Base):
    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__(config, channels, classes)
        self.memory = CrossModalMemory(config)

    def inputs(self) -> Inputs:
        recall = self.memory.recall()
        return Inputs(patches=recall, words=recall)


class BaseMem(Base):
    """CMN without the sharing: patches and words each have a memory of their own."""

    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__(config, channels, classes)
        self.patch_memory = CrossModalMemory(config)
        self.word_memory = CrossModalMemory(config)

    def inputs(self) -> Inputs:
        return Inputs(patches=self.patch_memory.recall(), words=self.word_memory.recall())
