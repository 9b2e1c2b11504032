"""What a generator attends to, read from its layers without slowing their usual path."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Attended(NamedTuple):
    """For one record. Row n of each is the attention with which token n + 1 was predicted."""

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
