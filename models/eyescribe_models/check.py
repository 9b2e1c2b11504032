"""Checks every model on a GPU against the CPU, and times it: `python -m eyescribe_models.check`.

Each model has its published size and random weights. The GPU must give the CPU's loss, gradients
and beam-search scores in float32, and nearly the same loss and gradients in each lower precision
that it has. The exit status is 1 if any check fails.
"""

import argparse
import copy
import json
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial

import torch
from torch import Tensor

from eyescribe_models import ModelConfig, build_model, list_models
from eyescribe_models.devices import explain, gpu_problems
from eyescribe_models.generator import Generator, Learner
from eyescribe_models.inputs import BOS, EOS, FIRST_WORD, Cues, Source
from eyescribe_models.precision import FAST_BFLOAT16, FAST_FLOAT16, capability_of, whole_float32
from eyescribe_models.step import Batch, Stepper, TrainableModel

RECORDS, PATCHES, CHANNELS, LENGTH, CLASSES, BEAM, REPEATS = 4, 49, 512, 20, 200, 3, 3
TOLERANCES = {torch.float32: (1e-4, 0.02), torch.float16: (0.01, 0.2), torch.bfloat16: (0.03, 0.3)}
"""The relative errors that are allowed in the loss and in the gradients. Rounding may change which
memory slots or patches are the best, so gradients differ by more than it."""
SEARCH_TOLERANCE = 0.01
LOSS_SCALE = 16
"""Or small gradients would round to zero in float16."""
STEADY = ModelConfig(dropout=0, feature_dropout=0, patch_dropout=0, flow_dropout=0)


@dataclass
class Checked:
    """One model's result."""

    model: str
    milliseconds: dict[str, float] = field(default_factory=dict)
    """Of a training step in each precision, and of a beam search."""
    problems: list[str] = field(default_factory=list)


def precisions_of(device: torch.device) -> list[torch.dtype]:
    lower = {torch.bfloat16: FAST_BFLOAT16, torch.float16: FAST_FLOAT16}
    return [torch.float32, *(one for one in lower if capability_of(device) >= lower[one])]


def check_model(
    config: ModelConfig, device: torch.device, precisions: Sequence[torch.dtype]
) -> Checked:
    torch.manual_seed(0)
    here = build_model(config, channels=CHANNELS, classes=CLASSES)
    there, checked = copy.deepcopy(here).to(device), Checked(config.name)
    batch = _random_batch(isinstance(here, Generator))
    moved = batch._replace(records=[record.to(device) for record in batch.records])

    def compare(what: str, found: Tensor, true: Tensor, tolerance: float) -> None:
        error = ((found.cpu().double() - true).norm() / true.double().norm()).item()
        if not error <= tolerance:  # it may be NaN
            checked.problems.append(f"{config.name}: {what} differs from the CPU's by {error:.2%}.")

    loss, gradients = _gradients(here, batch, torch.float32)
    for precision in precisions:
        name, tolerances = str(precision).removeprefix("torch."), TOLERANCES[precision]
        found = _gradients(there, moved, precision)
        compare(f"its loss in {name}", found[0], loss, tolerances[0])
        compare(f"its gradient in {name}", found[1], gradients, tolerances[1])
        learner = TrainableModel(copy.deepcopy(there)).train()
        adam = torch.optim.Adam(learner.parameters(), 1e-5, fused=True)
        step = partial(Stepper(learner, adam, precision=precision).step, moved)
        checked.milliseconds[f"{name} step"] = _milliseconds(step, device)

    if isinstance(here, Generator) and isinstance(there, Generator):
        # With random weights many texts are nearly tied, so their scores are compared.
        expected = here.eval().search(Source.join(batch.records, batch.cues), BEAM, LENGTH)
        search = partial(there.eval().search, Source.join(moved.records, moved.cues), BEAM, LENGTH)
        scores = torch.tensor(search().scores), torch.tensor(expected.scores)
        compare("its search", *scores, SEARCH_TOLERANCE)
        checked.milliseconds["search"] = _milliseconds(search, device)
    return checked


def _random_batch(writes: bool) -> Batch:
    words = torch.randint(FIRST_WORD, CLASSES, (RECORDS, LENGTH)).tolist()
    targets = [[BOS, *own[n:], EOS] if writes else own[:2] for n, own in enumerate(words)]
    cues = [Cues(own[:3]) for own in words]
    return Batch(list(torch.randn(RECORDS, 1, PATCHES, CHANNELS)), targets, cues, RECORDS * LENGTH)


@whole_float32()
def _gradients(model: Learner, batch: Batch, precision: torch.dtype) -> tuple[Tensor, Tensor]:
    """The loss, and all its gradients as one vector."""
    model.train().zero_grad()
    with torch.autocast(batch.records[0].device.type, precision, precision != torch.float32):
        loss = TrainableModel(model)(batch.records, batch.targets, batch.cues) / batch.global_terms
    (LOSS_SCALE * loss).backward()
    found = [p.grad.flatten() for p in model.parameters() if p.grad is not None]
    return loss.detach(), torch.cat(found)


def _milliseconds(work: Callable[[], object], device: torch.device) -> float:
    """The best of a few tries, since the first compiles kernels."""
    best = math.inf
    for _ in range(REPEATS):
        started = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        best = min(best, time.perf_counter() - started)
    return round(1000 * best, 1)


def check_gpu(device: torch.device) -> Iterator[Checked]:
    """Check each model in turn. One that raises an error holds up no other."""
    for name in list_models():
        try:
            yield check_model(replace(STEADY, name=name), device, precisions_of(device))
        except Exception as error:  # CUDA, cuDNN and Triton share no narrower type
            said = explain(error, torch.cuda.get_device_name(device), torch.cuda.get_arch_list())
            yield Checked(name, problems=[f"{name}: {said or 'the GPU is full. Try again later.'}"])


def model_problems() -> list[str]:
    """What fails on this machine's first GPU."""
    return [problem for one in check_gpu(torch.device("cuda", 0)) for problem in one.problems]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", type=int, default=0, help="the number of the GPU")
    parser.add_argument("--json", action="store_true")
    options, results = parser.parse_args(), []
    if not torch.cuda.is_available():
        parser.error("torch finds no GPU. Install its driver and torch's CUDA build.")
    if problems := gpu_problems():
        sys.exit("\n".join(problems))
    device = torch.device("cuda", options.gpu)
    print(f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}", file=sys.stderr)
    for checked in check_gpu(device):
        results.append(checked)
        if not options.json:
            times = ", ".join(f"{what} {ms} ms" for what, ms in checked.milliseconds.items())
            print(f"{checked.model}: {times}", *checked.problems, sep="\n  ", flush=True)
    if options.json:
        print(json.dumps([*map(asdict, results)]))
    sys.exit(any(one.problems for one in results))


if __name__ == "__main__":
    main()
