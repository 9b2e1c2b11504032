"""What precision, prefetch, micro-batches and fused Adam do to a training step on a GPU.

The model is the published CMN with ResNet-101 fine-tuned, from random weights. A record is one
224-pixel image and 30 to 115 words, so that shapes change from step to step as they do in training.
"""

import argparse
import gc
import statistics
import time
from collections.abc import Iterable
from typing import NamedTuple

import torch

from eyescribe_models import ModelConfig, build_model
from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.inputs import BOS, EOS, FIRST_WORD
from eyescribe_models.step import Batch, Stepper, TrainableModel, prefetch

IMAGE_SIZE, CHANNELS, CLASSES, SHORTEST, LONGEST = 224, 2048, 761, 30, 115
STEPS, ROUNDS = 20, 5
GPU = torch.device("cuda")


class Variant(NamedTuple):
    precision: torch.dtype = torch.bfloat16
    prefetched: bool = True
    fused: bool = True
    parts: int = 1


VARIANTS = {
    "float32": Variant(torch.float32),
    "bfloat16": Variant(),
    "float16": Variant(torch.float16),
    "bfloat16, no prefetch": Variant(prefetched=False),
    "bfloat16, Adam not fused": Variant(fused=False),
    "bfloat16, 4 micro-batches": Variant(parts=4),
}


def random_batch(size: int) -> Batch:
    pixels = torch.randint(256, (size, 1, IMAGE_SIZE, IMAGE_SIZE, 3), dtype=torch.uint8)
    lengths = torch.randint(SHORTEST, LONGEST + 1, (size,)).tolist()
    reports = [[BOS, *torch.randint(FIRST_WORD, CLASSES, (n,)).tolist(), EOS] for n in lengths]
    return Batch(list(pixels), reports, (), sum(lengths) + size)


def on_gpu(batches: list[Batch], prefetched: bool) -> Iterable[Batch]:
    if prefetched:
        return prefetch(batches, GPU)
    return (b._replace(records=[record.to(GPU) for record in b.records]) for b in batches)


def measure(variant: Variant, size: int) -> str:
    torch.manual_seed(0)
    model = build_model(ModelConfig(name="cmn"), channels=CHANNELS, classes=CLASSES)
    loss = TrainableModel(model, ImageEncoder("resnet101", IMAGE_SIZE)).to(GPU).train()
    adam = torch.optim.Adam(loss.parameters(), 1e-4, amsgrad=True, fused=variant.fused or None)
    stepper = Stepper(
        loss, adam, precision=variant.precision, clip_value=0.1, micro_batch=size // variant.parts
    )
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    rounds = []
    for _ in range(1 + ROUNDS):
        batches = [random_batch(size) for _ in range(STEPS)]
        started = time.perf_counter()
        for batch in on_gpu(batches, variant.prefetched):
            stepper.step(batch)
        torch.cuda.synchronize()
        rounds.append(1000 * (time.perf_counter() - started) / STEPS)
    warm_up, *timed = rounds
    return (
        f"{statistics.median(timed):.1f} ms a step ({min(timed):.1f} to {max(timed):.1f}; "
        f"{warm_up:.0f} at first), {torch.cuda.max_memory_allocated() / 2**20:.0f} MiB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[16, 128])
    sizes = parser.parse_args().batch_sizes
    if not torch.cuda.is_available():
        parser.error("torch finds no GPU")
    torch.set_num_threads(1)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    for size in sizes:
        for name, variant in VARIANTS.items():
            print(f"{size} records, {name}: {measure(variant, size)}", flush=True)


if __name__ == "__main__":
    main()
