"""What a generator attends to, and how much its words depend on those patches.

Attention maps are read from the layers with hooks, so the usual path is not slowed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from eyescribe_models.inputs import Source

MASKS_A_PASS = 16


class AttentionMaps(NamedTuple):
    """One record's attention. Row n of each map is that with which token n + 1 was predicted."""

    patches: Tensor | None = None
    """(step, patch)."""
    keywords: Tensor | None = None
    """(step, keyword token)."""
    arteries: Tensor | None = None
    """(step, artery)."""


class Call(NamedTuple):
    arguments: tuple[Any, ...]
    output: Any


@contextmanager
def calls_to(*modules: nn.Module) -> Iterator[list[Call]]:
    calls: list[Call] = []
    hooks = [
        module.register_forward_hook(lambda _, given, output: calls.append(Call(given, output)))
        for module in modules
    ]
    try:
        yield calls
    finally:
        for hook in hooks:
            hook.remove()


def outputs(calls: list[Call]) -> Tensor:
    """A call a step, each giving (1, row) -> (step, row)."""
    return torch.cat([call.output for call in calls])


def mean_over_heads(queries: Tensor, keys: Tensor) -> Tensor:
    """The weights that fused attention does not return: (1, head, length, -1) -> (query, key)."""
    return (queries @ keys.mT / keys.shape[-1] ** 0.5).softmax(dim=-1)[0].mean(dim=0)


def probabilities(model: nn.Module, source: Source, tokens: Tensor, hidden: Tensor) -> Tensor:
    """The probability of each token while some patches are hidden.

    One record and (1, length) from BOS on, under each of (mask, patch) -> (mask, length - 1).

    A hidden patch is left out as padding is. Zeroing it would show the model an input that it
    has never seen.
    """
    different, which = hidden.unique(dim=0, return_inverse=True)
    parts = []
    for masks in different.split(MASKS_A_PASS):
        copies = replace(source.take(tokens.new_zeros(len(masks))), present=~masks)
        texts = tokens.expand(len(masks), -1)
        every = model(copies, texts[:, :-1]).softmax(dim=-1)
        parts.append(every.take_along_dim(texts[:, 1:, None], dim=-1)[..., 0])
    return torch.cat(parts)[which]


def drops(
    model: nn.Module,
    source: Source,
    tokens: Tensor,
    attention: Tensor,
    count: int,
    chance: Tensor,
) -> tuple[Tensor, Tensor]:
    """Each token's loss of probability without its `count` most attended patches, and without
    random ones. `attention` is (step, patch), and `chance` random numbers (draw, patch).
    """
    scores = torch.cat([attention, chance])
    hidden = torch.zeros_like(scores, dtype=torch.bool).scatter(1, scores.topk(count).indices, True)
    masks = torch.cat([torch.zeros_like(hidden[:1]), hidden])
    whole, attended, random = probabilities(model, source, tokens, masks).split(
        [1, len(attention), len(chance)]
    )
    return whole[0] - attended.diagonal(), whole[0] - random.mean(dim=0)
