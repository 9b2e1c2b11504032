"""The number formats that models compute in, on a GPU and on a CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Capability = tuple[int, ...]
"""A GPU's compute capability, such as (8, 0). A CPU's is empty, and so below them all."""

FAST_BFLOAT16, FAST_FLOAT16 = (8, 0), (7, 0)

WIDE = 256
"""From this width on, a transformer is faster in bfloat16 on a CPU that has it."""

_halved: ContextVar[dict[nn.Module, Tensor] | None] = ContextVar("halved", default=None)


def capability_of(device: torch.device) -> Capability:
    return torch.cuda.get_device_capability(device) if device.type == "cuda" else ()


def choose_precision(asked: str, capability: Capability) -> torch.dtype:
    """The type to compute in, for `auto` or a type's name. ValueError if the device lacks it."""
    able = {
        "bfloat16": capability >= FAST_BFLOAT16,
        "float16": capability >= FAST_FLOAT16,
        "float32": True,
    }
    if asked == "auto":
        return getattr(torch, next(name for name in able if able[name]))
    if not able[asked]:
        needed = FAST_BFLOAT16 if asked == "bfloat16" else FAST_FLOAT16
        found = f"a GPU of {_dotted(capability)}" if capability else "a CPU without it"
        raise ValueError(
            f"{asked} needs a GPU of compute capability {_dotted(needed)} or more, "
            f"and this run is on {found}"
        )
    return getattr(torch, asked)


def _dotted(capability: Capability) -> str:
    return ".".join(map(str, capability))


@contextmanager
def whole_float32() -> Iterator[None]:
    """Keep cuDNN from cutting float32 to 10 bits (TF32), so that a GPU agrees with a CPU."""
    cudnn: Any = torch.backends.cudnn
    before = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = before


@cache
def cpu_has_bfloat16() -> bool:
    """Whether this CPU has instructions for bfloat16, and oneDNN may use them.

    Without them it is emulated, which is slower than float32.
    """
    has = torch.cpu.get_capabilities()
    native = has.get("avx512_bf16") or has.get("amx_bf16")
    return bool(native and torch.ops.mkldnn._is_mkldnn_bf16_supported())


@contextmanager
def bfloat16_products(wanted: bool) -> Iterator[None]:
    """Inside the block, each `Linear` multiplies in bfloat16 on a CPU that has it.

    It is for decoding. Autocast would round the weights again at every step, and make attention
    over a few queries several times slower.
    """
    token = _halved.set({} if wanted and cpu_has_bfloat16() else None)
    try:
        yield
    finally:
        _halved.reset(token)


class Linear(nn.Linear):
    """A linear layer that follows `bfloat16_products`. Its result is float32 there too."""

    def forward(self, x: Tensor) -> Tensor:
        if (weights := _halved.get()) is None or not x.is_cpu:
            return super().forward(x)
        if self not in weights:
            weights[self] = self.weight.bfloat16()
        return F.linear(x.bfloat16(), weights[self]) + self.bias
