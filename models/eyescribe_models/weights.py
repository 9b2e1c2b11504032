"""A module's state as safetensors bytes. Nothing is ever pickled."""

import safetensors.torch
import torch
from torch import nn


def dump_weights(module: nn.Module) -> bytes:
    # Copies, because safetensors refuses views and tensors that share memory.
    return safetensors.torch.save(
        {
            name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
            for name, tensor in module.state_dict().items()
        }
    )


def load_weights(module: nn.Module, weights: bytes) -> None:
    module.load_state_dict(safetensors.torch.load(weights))
