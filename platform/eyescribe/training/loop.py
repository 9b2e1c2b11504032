"""The one training loop. It knows nothing of Ray.

A `Context` says which worker this is and where its records come from. The loop yields each epoch
once its checkpoint is stored, and any number of workers reach the same weights.
"""

import json
import math
import re
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from eyescribe.data.encoding import encode, image_means, new_encoder, torch_threads
from eyescribe.inference.bundle import ENCODER, PROFILED_RECORDS, ImageProfile
from eyescribe.settings import keep_pages
from eyescribe.training.batches import Records, Schedule, read_ahead, take
from eyescribe.training.plan import IMAGE_PROFILE, PREDICTIONS, Best, Epoch, History, TrainingPlan
from eyescribe.training.tasks import Samples, new_task
from eyescribe_data.batches import batched
from eyescribe_data.documents import parse_json
from eyescribe_data.errors import InputError
from eyescribe_data.storage import Location
from eyescribe_models.precision import capability_of, choose_precision, cpu_has_bfloat16
from eyescribe_models.step import Batch, Stepper, TrainableModel, WeightAverage, prefetch
from eyescribe_models.weights import (
    dump_moments,
    dump_scale,
    dump_weights,
    load_moments,
    load_scale,
    load_weights,
)

_WEIGHTS, _MOMENTS, _EPOCH = "weights.safetensors", "moments.safetensors", "epoch.json"


_SCALE, _AVERAGE = "loss-scale.json", "average.safetensors"
OUT_OF_MEMORY = (
    "Out of memory. Let each worker hold fewer records at once with --set scaling.micro_batch=4 "
    "or decoding.batch_size, or make the model smaller."
)
# Only torch's own GPU allocator has an error type. The CPU's, CUDA's and its libraries' have not.
_NO_MEMORY = re.compile("DefaultCPUAllocator|out of memory|_ALLOC(ATION)?_FAILED")


@dataclass(frozen=True)
class Context:
    """One worker's place in a run. The defaults are those of a lone worker in this process."""

    folder: Location
    """Checkpoints and the best epoch's weights are kept here."""
    device: torch.device
    rank: int = 0
    workers: int = 1
    read: Callable[[TrainingPlan, Schedule, range], Records] = read_ahead

    def gather(self, value: Any) -> list[Any]:
        """Every worker's `value`, by rank."""
        values = [value] * self.workers
        if self.workers > 1:
            dist.all_gather_object(values, value)
        return values


def train_in_process(plan: TrainingPlan, folder: Location) -> Generator[Epoch, None, None]:
    return train(plan, Context(folder, torch.device("cuda:0" if plan.placement.gpus else "cpu")))


def train(plan: TrainingPlan, context: Context) -> Generator[Epoch, None, None]:
    """Every rank yields the same epochs. After a restart, the first is that of the checkpoint."""
    if plan.placement.gpus and not (context.device.type == "cuda" and torch.cuda.is_available()):
        raise InputError(
            "This worker has a GPU that torch cannot use. Install torch's CUDA build, "
            "or train on the CPU with --set scaling.gpus_per_worker=0."
        )
    keep_pages()
    try:
        with torch_threads(plan.placement.threads):
            yield from _epochs(Worker(plan, context))
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or _NO_MEMORY.search(str(error)):
            raise InputError(OUT_OF_MEMORY) from None
        raise


def _epochs(worker: "Worker") -> Iterator[Epoch]:
    plan, context = worker.plan, worker.context
    leads, value = context.rank == 0, plan.rank
    if epoch := restore_checkpoint(worker):
        yield epoch
        if plan.ends_with(epoch):
            return
    numbers = range(epoch.number + 1 if epoch else 1, plan.recipe.train.epochs + 1)
    records = context.read(plan, worker.schedule, numbers)

    for number in numbers:
        started = time.monotonic()
        loss = worker.train_epoch(number, records)
        with worker.as_delivered():
            answers = worker.validate(records)
        # Corpus scores are not means of shards' scores, so rank 0 scores all the answers.
        judged, samples = worker.task.judge(answers) if leads else (None, {})
        validation = context.gather(judged)[0]

        previous = best = epoch.best if epoch else None
        if best is None or value(validation.scores) > value(best.validation.scores):
            best = Best(number, validation, context.folder / f"best-{number}")
            if leads:
                with worker.as_delivered():
                    save_best(worker, best.folder, samples)
        epoch = Epoch(
            number=number,
            train_loss=loss,
            learning_rate=worker.optimizer.param_groups[0]["lr"],
            seconds=time.monotonic() - started,
            validation=validation,
            best=best,
        )
        if leads:
            save_checkpoint(worker, epoch)
        yield epoch
        if plan.ends_with(epoch):
            return
        if leads and previous and previous != best:
            previous.folder.delete_folder()


class Worker:
    """One rank's model and optimiser, and its part of an epoch."""

    def __init__(self, plan: TrainingPlan, context: Context) -> None:
        self.plan, self.context, self.device, recipe = plan, context, context.device, plan.recipe
        self.schedule = Schedule(plan, context.rank, context.workers)
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
        self.encoder = None
        if not recipe.encoder.frozen:
            self.encoder = new_encoder(recipe.encoder)
            load_weights(self.encoder, plan.encoder_weights.read())
            if plan.first:  # the head has tuned it, and must go on reading the same features
                self.encoder.requires_grad_(False)
            elif blocks := recipe.encoder.tuned_blocks:
                self.encoder.tune_last(blocks)
        torch.manual_seed(recipe.train.seed)
        self.task = new_task(plan, self.device)

        self.model = TrainableModel(self.task.model, self.encoder).to(self.device)
        if self.task.model.standardise and not plan.earlier_weights:  # which brings its own scale
            sample = self._sample([example.row for example in plan.training])
            self.task.model.standardise.fit(map(self.task.model.pooled, sample))
        self.optimizer = self._optimizer()
        held = plan.at_once(plan.batch_size)
        self.stepper = Stepper(
            self.model,
            self.optimizer,
            precision=self._precision(),
            clip_value=recipe.optimizer.clip_value,
            micro_batch=recipe.scaling.micro_batch or (held if held < plan.batch_size else None),
            distributed=context.workers > 1,
        )
        decay = recipe.optimizer.averaging
        self.average = WeightAverage(self.model, decay) if decay else None
        self.first_rates = [group["lr"] * plan.rate_factor for group in self.optimizer.param_groups]
        self._profile: ImageProfile | None = None

    def _precision(self) -> torch.dtype:
        # The oldest GPU decides, since scaled and unscaled gradients cannot be averaged.
        capability = min(self.context.gather(capability_of(self.device)))
        recipe, asked = self.plan.recipe, self.plan.recipe.train.precision
        # Features that were rounded to bfloat16 lose nothing if their head computes in it too.
        pays = self.task.model.is_wide or (recipe.encoder.bfloat16 and not self.encoder)
        halves = asked == "bfloat16" or (asked == "auto" and pays)
        if halves and not capability and all(self.context.gather(cpu_has_bfloat16())):
            return torch.bfloat16
        try:
            return choose_precision(asked, capability)
        except ValueError as error:
            raise InputError(f"train.precision: {error}. Use --set train.precision=auto.") from None

    def _optimizer(self) -> torch.optim.Optimizer:
        settings = self.plan.recipe.optimizer
        groups: list[dict[str, Any]] = [{"params": self.task.model.parameters()}]
        if self.encoder and (tuned := [p for p in self.encoder.parameters() if p.requires_grad]):
            groups += [{"params": tuned, "lr": settings.encoder_learning_rate}]
        return torch.optim.Adam(
            groups,
            lr=settings.learning_rate,
            betas=settings.betas,
            eps=settings.epsilon,
            weight_decay=settings.weight_decay,
            amsgrad=settings.amsgrad,
            fused=True,
        )

    def train_epoch(self, epoch: int, records: Records) -> float:
        """Train for one epoch, and return the mean loss per term over all workers."""
        plan, settings = self.plan, self.plan.recipe.optimizer
        # Rates and dropout follow from the epoch's number, so a checkpoint need not hold them.
        for group, rate in zip(self.optimizer.param_groups, self.first_rates, strict=True):
            group["lr"] = rate * settings.decay ** ((epoch - 1) // settings.decay_epochs)
        seeds = np.random.SeedSequence([plan.recipe.train.seed, epoch, self.context.rank])
        torch.manual_seed(int(seeds.generate_state(1)[0]))

        self.model.train()
        total = torch.zeros((), device=self.device)
        for batch in prefetch(self._batches(epoch, records), self.device):
            total += self.stepper.step(batch)
            if self.average:
                self.average.update()
        terms = plan.passes * int(self.schedule.terms.sum())
        loss = sum(self.context.gather(total.item())) / terms
        if not math.isfinite(loss):
            raise InputError(f"The loss is {loss} in epoch {epoch}. Lower optimizer.learning_rate.")
        return loss

    def _batches(self, epoch: int, records: Records) -> Iterator[Batch]:
        for step in self.schedule.steps(epoch):
            examples = [self.plan.training[n] for n in step.records]
            arrays = take(records, [example.row for example in examples])
            yield Batch(
                records=[torch.tensor(array) for array in arrays],
                targets=[example.target for example in examples],
                cues=[self.task.cues(n, epoch) for n in step.records],
                global_terms=step.global_terms,
                idle=step.idle,
            )

    def as_delivered(self) -> AbstractContextManager[None]:
        """A block inside which the model has the weights that a bundle would get."""
        return self.average.applied() if self.average else nullcontext()

    def validate(self, records: Records) -> list[Any]:
        """The task's answer for each validation record, gathered from all workers."""
        self.model.eval()
        entries = {entry.row: entry for entry in self.plan.validation}
        answered: list[tuple[int, Any]] = []
        for rows in self.schedule.validation:
            features = self._features(take(records, rows))
            answers = self.task.answer([entries[row] for row in rows], features)
            answered += zip(rows, answers, strict=True)
        gathered = [pair for part in self.context.gather(answered) for pair in part]
        if sorted(row for row, _ in gathered) != sorted(entries):
            raise RuntimeError("Validation did not see each record exactly once.")
        by_row = dict(gathered)
        return [by_row[row] for row in entries]

    def image_profile(self) -> ImageProfile:
        """Where the training images lie, by the encoder as it is now."""
        if self.encoder or not self._profile:
            first, *others = (
                ImageProfile.of(np.concatenate([*map(image_means, self._sample(rows))]))
                for rows in self.plan.rows_by_camera()
            )
            self._profile = first.with_others(others)
        return self._profile

    def _sample(self, rows: list[int]) -> Iterator[torch.Tensor]:
        """The features of evenly spaced records among these."""
        plan = self.plan
        rows, size = (
            rows[:: math.ceil(len(rows) / PROFILED_RECORDS)],
            plan.at_once(plan.recipe.decoding.batch_size),
        )
        self.model.eval()
        for batch in batched(rows, size):
            yield from self._features(plan.inputs.read(batch, plan.placement.threads))

    def _features(self, arrays: list[np.ndarray]) -> list[torch.Tensor]:
        if self.encoder:
            return encode(self.encoder, arrays, frozen=False)
        return [torch.tensor(array) for array in arrays]


def save_checkpoint(worker: Worker, epoch: Epoch) -> None:
    """The earlier checkpoint is deleted only once this one is whole."""
    folder, own = worker.context.folder, f"epoch-{epoch.number}"
    files = {
        _WEIGHTS: dump_weights(worker.model),
        _MOMENTS: dump_moments(worker.optimizer),
        _SCALE: dump_scale(worker.stepper.scaler),
        **({_AVERAGE: dump_weights(worker.average)} if worker.average else {}),
        _EPOCH: History(epochs=[epoch]).model_dump_json().encode(),
    }
    for name, content in files.items():
        (folder / own / name).write(content)
    for checkpoint in _checkpoints(folder):
        if checkpoint != folder / own:
            checkpoint.delete_folder()


def restore_checkpoint(worker: Worker) -> Epoch | None:
    """Load the last whole checkpoint.

    Returns its epoch, if there is one. A kill can leave two, and one of them may be partial.
    """
    needed = {_WEIGHTS, _MOMENTS, _SCALE, _EPOCH, *([_AVERAGE] if worker.average else [])}
    whole = (c for c in _checkpoints(worker.context.folder) if needed <= {*c.names()})
    if not (folder := next(whole, None)):
        return None
    load_weights(worker.model, (folder / _WEIGHTS).read())
    load_moments(worker.optimizer, (folder / _MOMENTS).read())
    load_scale(worker.stepper.scaler, (folder / _SCALE).read())
    if worker.average:
        load_weights(worker.average, (folder / _AVERAGE).read())
    return parse_json(History, (folder / _EPOCH).read(), str(folder)).epochs[0]


def _checkpoints(folder: Location) -> list[Location]:
    """The folders of a run's checkpoints, oldest first."""
    numbers = (int(name[6:]) for name in folder.names() if re.fullmatch(r"epoch-\d+", name))
    return [folder / f"epoch-{number}" for number in sorted(numbers)]


def save_best(worker: Worker, folder: Location, samples: Samples) -> None:
    (folder / worker.task.file).write(dump_weights(worker.task.model))
    if worker.model.encoder:
        (folder / ENCODER).write(dump_weights(worker.model.encoder))
    (folder / IMAGE_PROFILE).write(worker.image_profile().model_dump_json().encode())
    ids = [entry.id for entry in worker.plan.validation]
    (folder / PREDICTIONS).write(json.dumps({"id": ids} | samples).encode())
