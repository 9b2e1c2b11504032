"""Weights as bytes, and warm starts from another model's weights. Nothing is ever pickled."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

_PER_CLASS = re.compile(r"\b(embedding|classify\w*)\.(weight|bias)$")


def dump_weights(module: nn.Module) -> bytes:
    return _dump(module.state_dict())


def load_weights(module: nn.Module, weights: bytes) -> None:
    module.load_state_dict(safetensors.torch.load(weights))


def dump_moments(optimizer: Optimizer) -> bytes:
    states = optimizer.state_dict()["state"].items()
    return _dump({f"{n}.{name}": value for n, state in states for name, value in state.items()})


def load_moments(optimizer: Optimizer, moments: bytes) -> None:
    states: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for key, value in safetensors.torch.load(moments).items():
        parameter, _, name = key.partition(".")
        states[int(parameter)][name] = value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": states})


def dump_scale(scaler: torch.GradScaler) -> bytes:
    return json.dumps(scaler.state_dict()).encode()


def load_scale(scaler: torch.GradScaler, scale: bytes) -> None:
    # Only float16 has one, and a run may resume on another kind of GPU than it began on.
    if state := json.loads(scale):
        scaler.load_state_dict(state)


def _dump(tensors: Mapping[str, Tensor]) -> bytes:
    # Copies, because safetensors refuses views and tensors that share memory.
    return safetensors.torch.save(
        {
            name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
            for name, tensor in tensors.items()
        }
    )


@torch.no_grad()
def warm_start(model: nn.Module, weights: Mapping[str, Tensor], rows: Mapping[int, int]) -> None:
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
