"""One rank's model and optimiser, and its part of an epoch."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import ray.train
import torch
import torch.distributed as dist

from eyescribe.encoder import encode, image_means, new_encoder
from eyescribe.outliers import PROFILED_RECORDS, ImageProfile
from eyescribe.training.feed import Feed
from eyescribe.training.job import Job
from eyescribe.training.schedule import Schedule
from eyescribe.training.tasks import new_task
from eyescribe_data.batches import batched
from eyescribe_data.errors import InputError
from eyescribe_models.step import (
    Batch,
    Stepper,
    TrainableModel,
    WeightAverage,
    capability_of,
    choose_precision,
    prefetch,
)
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
            self.encoder = new_encoder(recipe.encoder)
            load_weights(self.encoder, job.encoder_weights.read())
        torch.manual_seed(recipe.train.seed)
        self.task = new_task(job, self.device)

        self.model = TrainableModel(self.task.model, self.encoder).to(self.device)
        if self.task.model.standardise and not job.inheritance:  # which brings its own scale
            self.task.model.standardise.fit(self._sample())
        self.optimizer = self._optimizer()
        self.stepper = Stepper(
            self.model,
            self.optimizer,
            precision=self._precision(),
            clip_value=recipe.optimizer.clip_value,
            micro_batch=recipe.scaling.micro_batch,
            distributed=self.workers > 1,
        )
        decay = recipe.optimizer.averaging
        self.average = WeightAverage(self.model, decay) if decay else None
        self.first_rates = [group["lr"] for group in self.optimizer.param_groups]
        self._profile: ImageProfile | None = None

    def _precision(self) -> torch.dtype:
        # The oldest GPU decides, since scaled and unscaled gradients cannot be averaged.
        capability = min(self.gather(capability_of(self.device)))
        try:
            return choose_precision(self.job.recipe.train.precision, capability)
        except ValueError as error:
            raise InputError(f"train.precision: {error}. Use --set train.precision=auto.") from None

    def _optimizer(self) -> torch.optim.Optimizer:
        settings = self.job.recipe.optimizer
        groups: list[dict[str, Any]] = [{"params": self.task.model.parameters()}]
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
        """Returns the mean loss per term over all workers."""
        job, settings = self.job, self.job.recipe.optimizer
        # Rates and dropout follow from the epoch's number, so a checkpoint need not hold them.
        for group, rate in zip(self.optimizer.param_groups, self.first_rates, strict=True):
            group["lr"] = rate * settings.decay ** ((epoch - 1) // settings.decay_epochs)
        seeds = np.random.SeedSequence([job.recipe.train.seed, epoch, self.rank])
        torch.manual_seed(int(seeds.generate_state(1)[0]))

        self.model.train()
        total = torch.zeros((), device=self.device)
        for batch in prefetch(self._batches(epoch, feed), self.device):
            total += self.stepper.step(batch)
            if self.average:
                self.average.update()
        loss = sum(self.gather(total.item())) / int(self.schedule.terms.sum())
        if not math.isfinite(loss):
            raise InputError(f"The loss is {loss} in epoch {epoch}. Lower optimizer.learning_rate.")
        return loss

    def _batches(self, epoch: int, feed: Feed) -> Iterator[Batch]:
        for step in self.schedule.steps(epoch):
            examples = [self.job.training[n] for n in step.records]
            arrays = feed.take([example.row for example in examples])
            yield Batch(
                records=[torch.tensor(array) for array in arrays],
                targets=[example.target for example in examples],
                cues=[self.task.cues(n, epoch) for n in step.records],
                global_terms=step.global_terms,
                idle=step.idle,
            )

    def as_delivered(self) -> AbstractContextManager[None]:
        """Inside it, the model has the weights that a bundle would get."""
        return self.average.applied() if self.average else nullcontext()

    def validate(self, feed: Feed) -> list[Any]:
        """The task's answer for each validation record, gathered from all workers."""
        self.model.eval()
        entries = {entry.row: entry for entry in self.job.validation}
        answered: list[tuple[int, Any]] = []
        for rows in self.schedule.validation:
            features = self._features(feed.take(rows))
            answers = self.task.answer([entries[row] for row in rows], features)
            answered += zip(rows, answers, strict=True)
        gathered = [pair for part in self.gather(answered) for pair in part]
        if sorted(row for row, _ in gathered) != sorted(entries):
            raise RuntimeError("Validation did not see each record exactly once.")
        by_row = dict(gathered)
        return [by_row[row] for row in entries]

    def image_profile(self) -> ImageProfile:
        """By the encoder as it is now."""
        if self.encoder or not self._profile:
            self._profile = ImageProfile.of(np.concatenate([*map(image_means, self._sample())]))
        return self._profile

    def _sample(self) -> Iterator[torch.Tensor]:
        """The features of evenly spaced training records."""
        job = self.job
        stride = math.ceil(len(job.training) / PROFILED_RECORDS)
        rows, size = [e.row for e in job.training[::stride]], job.recipe.decoding.batch_size
        self.model.eval()
        for batch in batched(rows, size):
            yield from self._features(job.inputs.read(batch, job.placement.threads))

    def _features(self, arrays: list[np.ndarray]) -> list[torch.Tensor]:
        if self.encoder:
            return encode(self.encoder, arrays, frozen=False)
        return [torch.tensor(array) for array in arrays]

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
