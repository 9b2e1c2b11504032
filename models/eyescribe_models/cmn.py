"""The cross-modal memory network (Chen et al., ACL 2021), and its ablation BASE+MEM.

Patches and words look themselves up in one learned memory and add its response, which gives
the two modalities a common set of coordinates.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eyescribe_models.base import Base
from eyescribe_models.config import ModelConfig
from eyescribe_models.layers import Attention, KeysValues, Layout, xavier
from eyescribe_models.transformer import Inputs

GROUP = 8
CACHED_SCORES = 2**20


def best_places(scores: Tensor, count: int) -> Tensor:
    """The indices that `topk` gives. That is slow on long rows, so the best groups go first."""
    groups, rest = divmod(scores.shape[-1], GROUP)
    if rest or groups < 4 * count:
        return scores.topk(count, sorted=False).indices
    best = scores.unflatten(-1, (GROUP, groups)).amax(dim=-2).topk(count, sorted=False).indices
    members = groups * torch.arange(GROUP, device=scores.device)
    places = (best[..., None, :] + members[:, None]).flatten(-2)
    return places.gather(-1, scores.gather(-1, places).topk(count, sorted=False).indices)


def _weighted_rows(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """From each head's (slot, head width), the sum of its (query, top_k) `rows` by `weights`.

    An embedding-bag sums them in place. Gathering them first would make the backward pass
    allocate a copy of the memory for every query.
    """
    heads, slots, head_width = table.shape
    first_row = torch.arange(0, heads * slots, slots, device=table.device)[:, None, None]
    sums = F.embedding_bag(
        (rows + first_row).flatten(0, 1),
        table.flatten(0, 1),
        per_sample_weights=weights.flatten(0, 1),
        mode="sum",
    )
    return sums.view(heads, -1, head_width)


class BestScores(torch.autograd.Function):
    """Each query's `count` best scores against the keys, and their slots: (head, query, count).

    Left to itself, the backward pass would multiply out all the scores, of which 63 in 64 have no
    gradient.
    """

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, count: int) -> tuple[Tensor, Tensor]:
        parts = []
        # A CPU ranks the scores while they are still in its cache.
        size = max(1, CACHED_SCORES // (queries.shape[1] * keys.shape[1]))
        size = size if queries.is_cpu else len(keys)
        for own_queries, own_keys in zip(queries.split(size), keys.split(size), strict=True):
            scores = own_queries @ own_keys.mT
            places = best_places(scores, count)
            parts.append((scores.gather(-1, places), places))
        best, slots = map(torch.cat, zip(*parts, strict=True))
        ctx.save_for_backward(queries, keys, slots)
        return best, slots

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor, Tensor, None]:
        queries, keys, slots = ctx.saved_tensors
        with torch.enable_grad(), torch.autocast(keys.device.type, enabled=False):
            keys = keys.detach().requires_grad_()
            of_queries = _weighted_rows(keys, slots, gradient)
        # The keys' gradient is the transpose of that same sum, applied to the queries.
        [of_keys] = torch.autograd.grad(of_queries, keys, queries)
        return of_queries.detach(), of_keys, None


class CrossModalMemory(nn.Module):
    """Attention over learned slots, in which each head hears only its `top_k` best.

    It works in float32 under mixed precision too: slots start so alike that rounding would choose
    among them.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.top_k = config.top_k
        self.slots = nn.Parameter(torch.randn(config.memory_size, config.width) / config.width)
        self.attention = Attention(config, nn.Linear)
        self.dropout = nn.Dropout(config.dropout)
        xavier(self.attention)

    def project(self) -> KeysValues:
        """Keys and values, (head, slot, head width): the same for every record and position."""
        with torch.autocast(self.slots.device.type, enabled=False):
            keys, values = self.attention.project(self.slots, Layout(1, len(self.slots)))
        return KeysValues(keys[0].contiguous() / math.sqrt(keys.shape[-1]), values[0].contiguous())

    def recall(self) -> Callable[[Tensor], Tensor]:
        """Adds the response to any vectors, from one projection of the slots."""
        projected = self.project()
        return lambda x: x + self(x, projected)

    def forward(self, x: Tensor, memory: KeysValues) -> Tensor:
        """(..., width) -> the memory's response, (..., width)."""
        with torch.autocast(x.device.type, enabled=False):
            return self._respond(x.to(self.slots.dtype), memory)

    def _respond(self, x: Tensor, memory: KeysValues) -> Tensor:
        heads, _, head_width = memory.keys.shape
        queries = self.attention.query(x).reshape(-1, heads, head_width).transpose(0, 1)
        scores, slots = BestScores.apply(queries, memory.keys, self.top_k)
        response = _weighted_rows(memory.values, slots, self.dropout(scores.softmax(dim=-1)))
        joined = response.transpose(0, 1).reshape(x.shape)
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
