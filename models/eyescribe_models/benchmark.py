"""Times BASE, R2Gen and CMN at their published sizes: `python -m eyescribe_models.benchmark`.

A batch is 16 records of 49 x 2048 features, with 60 tokens of 761 classes. The image encoder is
left out. Each model is measured in a process of its own, so that its peak memory is its own.

A share is a rate of arithmetic, as a part of that of plain matrix products. Those are timed before
and after every repeat, and the best of several shapes counts, since one shape at another moment
can be slower than a model.
"""

import argparse
import json
import math
import multiprocessing
import operator
import resource
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from statistics import fmean, median
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count

from eyescribe_models import ModelConfig, build_model, layers
from eyescribe_models.generator import Generator
from eyescribe_models.inputs import EOS, FIRST_WORD, Source
from eyescribe_models.step import TrainableModel, update

BATCH, PATCHES, CHANNELS, LENGTH, CLASSES, BEAM = 16, 49, 2048, 60, 761, 3
PRODUCTS = (960, 512, 512), (784, 2048, 512), (1000, 1000, 1000)
TIMED_FLOPS = 10**10
GPU_SCALE = 8
"""A GPU reaches its best rate on sides that are this many times longer."""
MODELS = ("base", "r2gen", "cmn")


def measure(config: ModelConfig, device: str, threads: int, repeats: int) -> dict[str, float]:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    model = build_model(config, channels=CHANNELS, classes=CLASSES).to(device)
    assert isinstance(model, Generator)
    records = list(torch.randn(BATCH, 1, PATCHES, CHANNELS, device=device))
    reports = torch.randint(FIRST_WORD, CLASSES, (BATCH, LENGTH + 1)).tolist()
    loss, optimizer = TrainableModel(model), torch.optim.Adam(model.parameters(), 1e-4, fused=True)

    def timed(work: Callable[[], object]) -> tuple[float, float]:
        """The medians of its seconds and of its share."""
        flops, rates, durations = _flops(work), [_product_rate(device)], []
        for _ in range(repeats):
            durations.append(_seconds(work, device))
            rates.append(_product_rate(device))
        around = map(fmean, pairwise(rates))
        shares = [flops / seconds / rate for seconds, rate in zip(durations, around, strict=True)]
        return median(durations), median(shares)

    def step() -> None:
        update(loss(records, reports), optimizer, clip_value=None)

    texts = {}

    def beam(cached: bool = True) -> None:
        source = Source.join(records)
        texts[cached] = model.write(source, width=BEAM, max_length=LENGTH, cached=cached)

    step()
    peak_mb = _peak_mb(device)
    step_s, step_share = timed(step)
    model.eval().requires_grad_(False)
    _forbid_ending(model)
    (beam_s, beam_share), source = timed(beam), Source.join(records)
    return {
        "train_step_s": step_s,
        "beam_s": beam_s,
        "uncached_beam_s": _seconds(lambda: beam(cached=False), device),
        "same_text_share": sum(map(operator.eq, texts[True], texts[False])) / BATCH,
        "peak_mb": peak_mb,
        "matmul_share": step_share,
        "beam_matmul_share": beam_share,
        "waits_a_step": waits_a_step(lambda n: model.write(source, width=BEAM, max_length=n)),
    }


def _seconds(work: Callable[[], object], device: str) -> float:
    started = time.perf_counter()
    work()
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started


def _product_rate(device: str) -> float:
    """That of the best shape, each over many products."""
    rates = []
    for shape in PRODUCTS:
        rows, inner, columns = (side * (GPU_SCALE if device == "cuda" else 1) for side in shape)
        left, right = (
            torch.randn(size, device=device) for size in ((rows, inner), (inner, columns))
        )
        product = partial(torch.mm, left, right, out=left @ right)
        count = TIMED_FLOPS // math.prod(shape) // 2
        seconds = sum(_seconds(product, device) for _ in range(count))
        rates.append(2 * rows * inner * columns * count / seconds)
    return max(rates)


def waits_a_step(decode: Callable[[int], object], lengths: tuple[int, int] = (4, 12)) -> float:
    """How often each further step of `decode(max_length)` makes the host wait for a GPU.

    It counts the operations that do, along the path that a GPU takes, and so needs none.
    """
    counts = []
    for length in lengths:
        with patch.object(layers, "HOST", set()), _Waits() as waits:
            decode(length)
        counts.append(waits.count)
    return (counts[1] - counts[0]) / (lengths[1] - lengths[0])


class _Waits(TorchDispatchMode):
    """Operations that give the host a value or a shape, or that copy a tensor from the host."""

    ALWAYS = ("nonzero", "item", "_local_scalar_dense", "is_nonzero", "masked_select", "lift_fresh")
    count = 0

    def __torch_dispatch__(
        self, operation: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = operation.overloadpacket.__name__
        self.count += name in self.ALWAYS
        if name in ("index", "index_put", "index_put_"):
            self.count += sum(i is not None and i.dtype == torch.bool for i in args[1])
        return operation(*args, **(kwargs or {}))


def _forbid_ending(model: nn.Module) -> None:
    """So that every search runs for all its steps."""
    for module in model.modules():
        if isinstance(module, nn.Linear) and module.out_features == CLASSES:
            bias: Tensor = module.bias
            bias[EOS] = -1e4


def _flops(work: Callable[[], object]) -> int:
    def attention(query: Any, key: Any, value: Any, *_: Any, **__: Any) -> int:
        return sdpa_flop_count(query, key, value)

    unknown = {torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: attention}
    with FlopCounterMode(display=False, custom_mapping=unknown) as counter:
        work()
    return counter.get_total_flops()


def _peak_mb(device: str) -> float:
    if device == "cuda":
        return torch.cuda.max_memory_allocated() / 2**20
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=7, help="the median counts")
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        results = {
            name: pool.submit(
                measure, ModelConfig(name=name), device, options.threads, options.repeats
            ).result()
            for name in MODELS
        }
    if options.json:
        print(json.dumps(results))
        return
    for name, figures in results.items():
        print(f"{name} on {device}:", ", ".join(f"{k} {v:.2f}" for k, v in figures.items()))


if __name__ == "__main__":
    main()
