"""Real processes that share each batch, against one plain process that has all of it.

They descend by SGD, because Adam's update hardly changes if the gradient is wrongly scaled.
"""

import os
import socket
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
import torch

from eyescribe_models import ModelConfig, build_model
from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.inputs import BOS, EOS, FIRST_WORD
from eyescribe_models.step import Batch, TrainableModel, update

SMALL = {"width": 16, "heads": 2, "layers": 1, "feedforward": 16, "memory_size": 8, "top_k": 8}
CHANNELS, CLASSES, IMAGE_SIZE, RATE = 96, 12, 32, 0.1
# Words in each record of each step. The first rank has far more, and in the last step has all.
LENGTHS = [[9, 1, 7, 2, 8], [6, 1, 9, 3], [4]]


class Setup(NamedTuple):
    model: str
    fine_tuned: bool = False
    micro_batch: int | None = None
    clip_value: float | None = None


CASES = {
    "whole": Setup("cmn"),
    "clipped": Setup("r2gen", clip_value=0.02),
    # Of the first step's five records, one rank makes two micro-batches and the other one.
    "accumulated": Setup("cmn", micro_batch=2),
    "fine-tuned": Setup("base", fine_tuned=True, micro_batch=2),
}


def new_loss(case):
    torch.manual_seed(0)
    config = ModelConfig(name=case.model, dropout=0, feature_dropout=0, **SMALL)
    encoder = ImageEncoder("test_resnet", IMAGE_SIZE) if case.fine_tuned else None
    return TrainableModel(build_model(config, channels=CHANNELS, classes=CLASSES), encoder).train()


def global_batches(case):
    torch.manual_seed(1)

    def record(images):
        if case.fine_tuned:
            return torch.randint(256, (images, IMAGE_SIZE, IMAGE_SIZE, 3), dtype=torch.uint8)
        return torch.randn(images, 4, CHANNELS)

    return [
        Batch(
            records=[record(1 + n % 2) for n in lengths],
            targets=[
                [BOS, *torch.randint(FIRST_WORD, CLASSES, [n]).tolist(), EOS] for n in lengths
            ],
            cues=(),
            global_terms=sum(lengths) + len(lengths),
        )
        for lengths in LENGTHS
    ]


def share(batch, rank, ranks):
    idle = rank >= len(batch.records)
    own = slice(1) if idle else slice(rank, None, ranks)
    return batch._replace(records=batch.records[own], targets=batch.targets[own], idle=idle)


def run(case, rank, ranks, **options):
    batches = [share(batch, rank, ranks) for batch in global_batches(case)]
    options |= {"micro_batch": case.micro_batch, "clip_value": case.clip_value}
    return new_loss(case), RATE, batches, options


def runs(rank, ranks):
    every = {name: run(case, rank, ranks) for name, case in CASES.items()}
    every["overflow"] = run(CASES["whole"], rank, ranks, precision=torch.float16)
    _, _, batches, _ = every["overflow"]
    del batches[1:]
    if rank == ranks - 1:  # a loss so large that its gradients do not fit in float16
        batches[0] = batches[0]._replace(global_terms=1e-6)
    return every


@cache
def alone(name):
    case = CASES[name]
    loss, losses = new_loss(case), []
    optimizer = torch.optim.SGD(loss.parameters(), RATE)
    for batch in global_batches(case):
        summed = loss(batch.records, batch.targets)
        update(summed / batch.global_terms, optimizer, case.clip_value)
        losses.append(summed.item())
    return losses, loss.state_dict()


# NCCL refuses two ranks on one GPU.
GROUPS = {
    "gloo on CPUs": ("gloo", ["cpu", "cpu"]),
    "gloo on one GPU": ("gloo", ["cuda:0", "cuda:0"]),
    "nccl on one GPU": ("nccl", ["cuda:0"]),
    "nccl on two GPUs": ("nccl", ["cuda:0", "cuda:1"]),
}


@pytest.fixture(scope="module", params=GROUPS)
def ranks(request, tmp_path_factory):
    """What each rank ends each run with: its losses, its weights and its loss scale."""
    backend, devices = GROUPS[request.param]
    if (gpus := len(set(devices) - {"cpu"})) > torch.cuda.device_count():
        pytest.skip(f"this needs {gpus} GPU(s)")
    folder, count = tmp_path_factory.mktemp("ranks"), len(devices)
    for rank in range(count):
        torch.save(runs(rank, count), folder / f"runs-{rank}")
    loopback = dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], socket.if_indextoname(1))
    command = [sys.executable, Path(__file__).with_name("rank.py"), folder]
    processes = [
        subprocess.Popen(
            [*command, str(rank), str(count), backend, device], env=os.environ | loopback
        )
        for rank, device in enumerate(devices)
    ]
    try:
        assert [process.wait() for process in processes] == [0] * count
    finally:
        for process in processes:
            process.kill()
    return [torch.load(folder / f"results-{rank}") for rank in range(count)]


@pytest.mark.parametrize("name", CASES)
def test_ranks_with_unequal_token_counts_make_the_update_of_one(ranks, name):
    losses, weights, _ = zip(*(rank[name] for rank in ranks), strict=True)
    expected_losses, expected_weights = alone(name)
    assert [*map(sum, zip(*losses, strict=True))] == pytest.approx(expected_losses, rel=1e-5)
    torch.testing.assert_close(weights[0], expected_weights, atol=2e-6, rtol=1e-5)
    torch.testing.assert_close(weights[-1], weights[0], atol=0, rtol=0)


def test_an_overflow_on_one_rank_makes_all_skip_the_step(ranks):
    for _, weights, scale in (rank["overflow"] for rank in ranks):
        torch.testing.assert_close(weights, new_loss(CASES["whole"]).state_dict(), atol=0, rtol=0)
        assert scale == torch.GradScaler("cpu").get_scale() / 2
