"""How probable a report's tokens stay when patches are hidden from the generator."""

from dataclasses import replace

import torch
from torch import Tensor

from eyescribe_models.generator import Generator
from eyescribe_models.source import Source

BATCH = 16


def probabilities(model: Generator, source: Source, tokens: Tensor, hidden: Tensor) -> Tensor:
    """One record and (1, length) from BOS on, under each of (mask, patch) -> (mask, length - 1).

    A hidden patch is left out as padding is. Zeroing it would show the model an input that it
    has never seen.
    """
    different, which = hidden.unique(dim=0, return_inverse=True)
    parts = []
    for masks in different.split(BATCH):
        copies = replace(source.take(tokens.new_zeros(len(masks))), present=~masks)
        texts = tokens.expand(len(masks), -1)
        every = model(copies, texts[:, :-1]).softmax(dim=-1)
        parts.append(every.take_along_dim(texts[:, 1:, None], dim=-1)[..., 0])
    return torch.cat(parts)[which]


def drops(
    model: Generator, source: Source, tokens: Tensor, attention: Tensor, count: int, chance: Tensor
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
