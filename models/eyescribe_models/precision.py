"""Which floating-point type a device trains in."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

Capability = tuple[int, ...]
"""A GPU's compute capability, such as (8, 0). A CPU's is empty, and so below them all."""

FAST_BFLOAT16, FAST_FLOAT16 = (8, 0), (7, 0)


def capability_of(device: torch.device) -> Capability:
    return torch.cuda.get_device_capability(device) if device.type == "cuda" else ()


def choose_precision(asked: str, capability: Capability) -> torch.dtype:
    """`asked` is `auto` or a type's name. Raises ValueError if the device cannot do it."""
    able = {
        "bfloat16": capability >= FAST_BFLOAT16,
        "float16": capability >= FAST_FLOAT16,
        "float32": True,
    }
    if asked == "auto":
        return getattr(torch, next(name for name in able if able[name]))
    if not able[asked]:
        needed = FAST_BFLOAT16 if asked == "bfloat16" else FAST_FLOAT16
        found = f"a GPU of {_dotted(capability)}" if capability else "a CPU"
        raise ValueError(
            f"{asked} needs a GPU of compute capability {_dotted(needed)} or more, "
            f"and this run is on {found}"
        )
    return getattr(torch, asked)


def _dotted(capability: Capability) -> str:
    return ".".join(map(str, capability))


@contextmanager
def whole_float32() -> Iterator[None]:
    """Left alone, cuDNN cuts float32 to 10 bits (TF32), and a GPU's results part from a CPU's."""
    cudnn: Any = torch.backends.cudnn
    before = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = before
