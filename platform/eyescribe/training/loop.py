"""The one training loop. Every Ray Train worker runs it."""

import json
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray.train
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from eyescribe.bundle import ENCODER, GENERATOR
from eyescribe.predictor import Writer, encode, new_generator
from eyescribe.scores import score
from eyescribe.training.feed import Feed
from eyescribe.training.job import PREDICTIONS, Best, Epoch, Job
from eyescribe.training.schedule import Schedule
from eyescribe_data.errors import InputError
from eyescribe_data.storage import Location
from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.step import ReportLoss, update
from eyescribe_models.weights import dump_weights, load_weights


def train(job: Job, folder: Location, publish: Callable[[Epoch], None]) -> None:
    """Rank 0 calls `publish` after each epoch. Ray Train stores checkpoints in `folder`."""
    worker = Worker(job)
    settings = job.recipe.train
    references = [[entry.report] for entry in job.validation]
    best = None
    for number in worker.epochs:
        started = time.monotonic()
        learning_rate = worker.optimizer.param_groups[0]["lr"]
        loss = worker.train_epoch(number)
        reports = worker.validate()
        # Corpus scores are not means of shards' scores, so rank 0 scores all the texts.
        scores = worker.gather(
            score(reports, references, job.card.tokenizer.split) if worker.rank == 0 else None
        )[0]
        if best is None or scores["bleu4"] > best.scores["bleu4"]:
            best = Best(number, scores, folder / f"epoch-{number}")
            worker.checkpoint(f"epoch-{number}", reports)
        last = number == settings.epochs or number - best.epoch == settings.patience
        if worker.rank == 0:
            seconds = time.monotonic() - started
            publish(Epoch(number, loss, learning_rate, seconds, scores, best, last))
        if last:
            break


class Worker:
    def __init__(self, job: Job) -> None:
        self.job = job
        recipe, context = job.recipe, ray.train.get_context()
        self.rank, self.workers = context.get_world_rank(), context.get_world_size()
        self.epochs = range(1, recipe.train.epochs + 1)
        self.schedule = Schedule(job, self.rank, self.workers)
        self.feed = Feed(job, self.schedule, self.epochs)

        torch.set_num_threads(job.placement.threads)
        self.device = _device(job)
        self.encoder = None
        if not recipe.encoder.frozen:
            self.encoder = ImageEncoder(recipe.encoder.name, recipe.encoder.image_size)
            load_weights(self.encoder, job.encoder_weights.read())
        torch.manual_seed(recipe.train.seed)
        self.writer = Writer(job.card, new_generator(job.card))
        torch.manual_seed(recipe.train.seed + 1 + self.rank)  # each rank has its own dropout

        self.loss: nn.Module = ReportLoss(self.writer.generator, self.encoder).to(self.device)
        if self.workers > 1:
            # Some timm models keep part of their head, which patch features never reach.
            self.loss = DistributedDataParallel(
                self.loss, find_unused_parameters=self.encoder is not None
            )
        self.optimizer = self._optimizer()
        self.rates = torch.optim.lr_scheduler.StepLR(
            self.optimizer, recipe.optimizer.decay_epochs, recipe.optimizer.decay
        )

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

    def train_epoch(self, epoch: int) -> float:
        """Returns the mean loss per token over all workers."""
        job = self.job
        self.loss.train()
        total = torch.zeros((), device=self.device)
        for step in self.schedule.steps(epoch):
            arrays = self.feed.take([job.training_rows[n] for n in step.records])
            records = [torch.tensor(array, device=self.device) for array in arrays]
            reports = [torch.tensor(job.targets[n]) for n in step.records]
            summed = self.loss(records, reports) * (not step.idle)
            # DDP averages over workers. This makes that the mean over the batch's tokens.
            mean = summed * self.workers / step.global_targets
            update(mean, self.optimizer, job.recipe.optimizer.clip_value)
            total += summed.detach()
        self.rates.step()
        loss = sum(self.gather(total.item())) / int(self.schedule.lengths.sum())
        if not math.isfinite(loss):
            raise InputError(f"The loss is {loss} in epoch {epoch}. Lower optimizer.learning_rate.")
        return loss

    def validate(self) -> list[str]:
        """A report for each validation record, gathered from all workers."""
        self.loss.eval()
        written: list[tuple[int, str]] = []
        for rows in self.schedule.validation:
            arrays = self.feed.take(rows)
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

    def checkpoint(self, name: str, reports: list[str]) -> None:
        if self.rank != 0:
            ray.train.report({})
            return
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, GENERATOR).write_bytes(dump_weights(self.writer.generator))
            if self.encoder:
                Path(folder, ENCODER).write_bytes(dump_weights(self.encoder))
            ids = [entry.id for entry in self.job.validation]
            Path(folder, PREDICTIONS).write_text(json.dumps(list(zip(ids, reports, strict=True))))
            ray.train.report({}, ray.train.Checkpoint.from_directory(folder), name)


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
