"""One optimisation step, the same on one device or as one rank of many."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.generator import Learner
from eyescribe_models.precision import whole_float32
from eyescribe_models.source import Cues, Source


class Loss(nn.Module):
    """Everything that learns, as one module that DistributedDataParallel can wrap."""

    def __init__(self, model: Learner, encoder: ImageEncoder | None = None) -> None:
        super().__init__()
        self.model = model
        self.encoder = encoder

    def forward(
        self, records: list[Tensor], targets: Sequence[Sequence[int]], cues: Sequence[Cues] = ()
    ) -> Tensor:
        """A record is its pixels if there is an encoder, else its features."""
        features = self.encoder.per_record(records) if self.encoder else records
        return self.model.loss(Source.join(features, cues), targets)


class Batch(NamedTuple):
    """One rank's part of a global batch: at least one record."""

    records: list[Tensor]
    targets: Sequence[Sequence[int]]
    cues: Sequence[Cues]
    global_terms: int
    """Of the loss in the whole batch, over all ranks."""
    idle: bool = False
    """These records carry no weight. The rank has them only so that it takes part."""


class Stepper:
    """Descends the mean loss per term of the global batch, however that batch is divided."""

    def __init__(
        self,
        loss: Loss,
        optimizer: torch.optim.Optimizer,
        *,
        precision: torch.dtype = torch.float32,
        clip_value: float | None = None,
        micro_batch: int | None = None,
        distributed: bool = False,
    ) -> None:
        """If `distributed`, every rank of the process group must use the same precision."""
        self.optimizer, self.precision = optimizer, precision
        self.clip_value, self.micro_batch = clip_value, micro_batch
        self.device = next(loss.parameters()).device
        # Small gradients round to zero in float16 unless the loss is scaled up.
        self.scaler = torch.GradScaler(self.device.type, enabled=precision == torch.float16)
        self.loss: nn.Module = loss
        self.ranks = 1
        if distributed:
            # Some timm models keep part of their head, which patch features never reach.
            unused = loss.encoder is not None
            self.loss = DistributedDataParallel(loss, find_unused_parameters=unused)
            self.ranks = dist.get_world_size()

    @whole_float32()
    def step(self, batch: Batch) -> Tensor:
        """Returns this rank's summed loss, still on the device so that nothing waits for it."""
        count = len(batch.records)
        size = self.micro_batch or count
        total = torch.zeros((), device=self.device)
        for start in range(0, count, size):
            with self._sharing_gradients(start + size >= count):
                total += self._backward(batch, slice(start, start + size))
        if self.clip_value is not None:
            self.scaler.unscale_(self.optimizer)
            _clip(self.optimizer, self.clip_value)
        self.scaler.step(self.optimizer)  # skipped if the scaled gradients overflowed
        self.scaler.update()
        self.optimizer.zero_grad()
        return total

    def _backward(self, batch: Batch, part: slice) -> Tensor:
        with self._autocast():
            summed = self.loss(batch.records[part], batch.targets[part], batch.cues[part])
        summed = summed * (not batch.idle)
        # DDP averages over ranks. This makes that the mean over the batch's terms.
        self.scaler.scale(summed * self.ranks / batch.global_terms).backward()
        return summed.detach()

    def _autocast(self) -> AbstractContextManager[object]:
        if self.precision == torch.float32:
            return nullcontext()
        return torch.autocast(self.device.type, self.precision)

    def _sharing_gradients(self, now: bool) -> AbstractContextManager[object]:
        """Ranks meet once a step, so their numbers of micro-batches may differ."""
        if now or not isinstance(self.loss, DistributedDataParallel):
            return nullcontext()
        return self.loss.no_sync()


def update(loss: Tensor, optimizer: torch.optim.Optimizer, clip_value: float | None) -> None:
    """The plain step, in one pass on one device: the yardstick for a `Stepper`."""
    loss.backward()
    if clip_value is not None:
        _clip(optimizer, clip_value)
    optimizer.step()
    optimizer.zero_grad()


def _clip(optimizer: torch.optim.Optimizer, limit: float) -> None:
    for group in optimizer.param_groups:
        nn.utils.clip_grad_value_(group["params"], limit)
