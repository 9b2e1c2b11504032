"""Times BASE, R2Gen and CMN at their published sizes: `python -m eyescribe_models.benchmark`.

A batch is 16 records of 49 x 2048 features, with 60 tokens of 761 classes. The image encoder is
left out. Each model is measured in a process of its own, so that its peak memory is its own.
"""

import argparse
import json
import multiprocessing
import operator
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from eyescribe_models import ModelConfig, build_model
from eyescribe_models.generator import Generator
from eyescribe_models.inputs import EOS, FIRST_WORD, Source
from eyescribe_models.step import TrainableModel, update

BATCH, PATCHES, CHANNELS, LENGTH, CLASSES, BEAM = 16, 49, 2048, 60, 761, 3
MATRIX = 2048
MODELS = ("base", "r2gen", "cmn")


def measure(config: ModelConfig, device: str, threads: int, repeats: int) -> dict[str, float]:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    model = build_model(config, channels=CHANNELS, classes=CLASSES).to(device)
    assert isinstance(model, Generator)
    records = list(torch.randn(BATCH, 1, PATCHES, CHANNELS, device=device))
    reports = torch.randint(FIRST_WORD, CLASSES, (BATCH, LENGTH + 1)).tolist()
    loss, optimizer = TrainableModel(model), torch.optim.Adam(model.parameters(), 1e-4, fused=True)

    def seconds(work: Callable[[], object], times: int = repeats) -> float:
        fastest = float("inf")
        for _ in range(times):
            started = time.perf_counter()
            work()
            if device == "cuda":
                torch.cuda.synchronize()
            fastest = min(fastest, time.perf_counter() - started)
        return fastest

    def step() -> None:
        update(loss(records, reports), optimizer, clip_value=None)

    texts = {}

    def beam(cached: bool = True) -> None:
        source = Source.join(records)
        texts[cached] = model.write(source, width=BEAM, max_length=LENGTH, cached=cached)

    step_s, peak_mb = seconds(step), _peak_mb(device)
    step_flops = _flops(step)
    model.eval().requires_grad_(False)
    _forbid_ending(model)
    beam_s, beam_flops = seconds(beam), _flops(beam)
    matrix = torch.randn(MATRIX, MATRIX, device=device)
    matmul_rate = 2 * MATRIX**3 / seconds(lambda: matrix @ matrix)
    return {
        "train_step_s": step_s,
        "beam_s": beam_s,
        "uncached_beam_s": seconds(lambda: beam(cached=False), times=1),
        "same_text_share": sum(map(operator.eq, texts[True], texts[False])) / BATCH,
        "peak_mb": peak_mb,
        "matmul_share": step_flops / step_s / matmul_rate,
        "beam_matmul_share": beam_flops / beam_s / matmul_rate,
    }


def _forbid_ending(model: nn.Module) -> None:
    """So that every search runs for all its steps."""
    for module in model.modules():
        if isinstance(module, nn.Linear) and module.out_features == CLASSES:
            bias: Tensor = module.bias
            bias[EOS] = -1e4


def _flops(work: Callable[[], object]) -> int:
    with FlopCounterMode(display=False) as counter:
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
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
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
