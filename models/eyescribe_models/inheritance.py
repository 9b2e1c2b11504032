"""Starting a model from weights that were made for other classes."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor, nn

_PER_CLASS = re.compile(r"\b(embedding|classify\w*)\.(weight|bias)$")


@torch.no_grad()
def inherit(model: nn.Module, weights: Mapping[str, Tensor], rows: Mapping[int, int]) -> None:
    """Copy the weights that the model has a place for. `rows` maps its classes to theirs."""
    for name, parameter in model.state_dict().items():
        if name in weights and _PER_CLASS.search(name):
            parameter[list(rows)] = weights[name][list(rows.values())].to(parameter)
        elif name in weights:
            parameter.copy_(weights[name])


@torch.no_grad()
def set_word_vectors(generator: nn.Module, vectors: Mapping[int, Tensor]) -> None:
    _embedding(generator).weight[list(vectors)] = torch.stack(list(vectors.values()))


def word_width(generator: nn.Module) -> int:
    return _embedding(generator).embedding_dim


def _embedding(generator: nn.Module) -> nn.Embedding:
    [embedding] = (module for module in generator.modules() if isinstance(module, nn.Embedding))
    return embedding
