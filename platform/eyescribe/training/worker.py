"""One rank's model and optimiser, and its part of an epoch."""

import math
from typing import Any

import numpy as np
import ray.train
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from eyescribe.predictor import Writer, encode, new_generator
from eyescribe.training.feed import Feed
from eyescribe.training.job import Job
from eyescribe.training.schedule import Schedule
from eyescribe_data.errors import InputError
from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.step import ReportLoss, update
from eyescribe_models.weights import load_weights


class Worker:
    def __init__(self, job: Job) -> None:
        self.job = job
        recipe, context = job.recipe, ray.train.get_context()
        self.rank, self.workers = context.get_world_rank(), context.get_world_size()
        self.schedule = Schedule(job, self.rank, self.workers)

        torch.set_num_threads(job.placement.threads)
        self.device = _device(job)
        self.encoder = None
        if not recipe.encoder.frozen:
            self.encoder = ImageEncoder(recipe.encoder.name, recipe.encoder.image_size)
            load_weights(self.encoder, job.encoder_weights.read())
        torch.manual_seed(recipe.train.seed)
        self.writer = Writer(job.card, new_generator(job.card))

        self.model = ReportLoss(self.writer.generator, self.encoder).to(self.device)
        self.loss: nn.Module = self.model
        if self.workers > 1:
            # Some timm models keep part of their head, which patch features never reach.
            self.loss = DistributedDataParallel(
                self.model, find_unused_parameters=self.encoder is not None
            )
        self.optimizer = self._optimizer()
        self.first_rates = [group["lr"] for group in self.optimizer.param_groups]

    def _optimizer(self) -> torch.optim.Optimizer:
        settings = self.job.recipe.optimizer
        groups: list[dict[str, Any]] = [{"params": self.writer.generator.parameters()}]
        if self.encoder:
            groups += [{"params": self.encoder.parameters(), "lr": settings.encoder_learning_rate}]
        return torch.optim.Adam(
            groups,
            lr=settings.learning_rate,
            betas=settings.betas,
            eps=settings.epsilon,
            weight_decay=settings.weight_decay,
            amsgrad=settings.amsgrad,
            fused=True,
        )

    def train_epoch(self, epoch: int, feed: Feed) -> float:
        """Returns the mean loss per token over all workers."""
        job, settings = self.job, self.job.recipe.optimizer
        # Rates and dropout follow from the epoch's number, so a checkpoint need not hold them.
        for group, rate in zip(self.optimizer.param_groups, self.first_rates, strict=True):
            group["lr"] = rate * settings.decay ** ((epoch - 1) // settings.decay_epochs)
        seeds = np.random.SeedSequence([job.recipe.train.seed, epoch, self.rank])
        torch.manual_seed(int(seeds.generate_state(1)[0]))

        self.loss.train()
        total = torch.zeros((), device=self.device)
        for step in self.schedule.steps(epoch):
            arrays = feed.take([job.training_rows[n] for n in step.records])
            records = [torch.tensor(array, device=self.device) for array in arrays]
            reports = [torch.tensor(job.targets[n]) for n in step.records]
            summed = self.loss(records, reports) * (not step.idle)
            # DDP averages over workers. This makes that the mean over the batch's tokens.
            mean = summed * self.workers / step.global_targets
            update(mean, self.optimizer, settings.clip_value)
            total += summed.detach()
        loss = sum(self.gather(total.item())) / int(self.schedule.lengths.sum())
        if not math.isfinite(loss):
            raise InputError(f"The loss is {loss} in epoch {epoch}. Lower optimizer.learning_rate.")
        return loss

    def validate(self, feed: Feed) -> list[str]:
        """A report for each validation record, gathered from all workers."""
        self.loss.eval()
        written: list[tuple[int, str]] = []
        for rows in self.schedule.validation:
            arrays = feed.take(rows)
            if self.encoder:
                features = encode(self.encoder, arrays, frozen=False)
            else:
                features = [torch.tensor(array) for array in arrays]
            written += zip(rows, self.writer.write(features), strict=True)
        gathered = [pair for part in self.gather(written) for pair in part]
        expected = [entry.row for entry in self.job.validation]
        if sorted(row for row, _ in gathered) != sorted(expected):
            raise RuntimeError("Validation did not see each record exactly once.")
        reports = dict(gathered)
        return [reports[row] for row in expected]

    def gather(self, value: Any) -> list[Any]:
        """Every worker's `value`, by rank."""
        values = [value] * self.workers
        if self.workers > 1:
            dist.all_gather_object(values, value)
        return values


def _device(job: Job) -> torch.device:
    if not job.placement.gpus:
        return torch.device("cpu")
    from ray.train.torch import get_device

    device = get_device()
    if device.type != "cuda":
        raise InputError(
            "Ray gave this worker a GPU that torch cannot use. Install torch's CUDA build, "
            "or train on the CPU with --set scaling.gpus_per_worker=0."
        )
    torch.cuda.set_device(device)
    return device
