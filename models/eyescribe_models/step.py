"""One optimisation step, the same on one device or as one rank of many.

Around it are the copying of batches to a GPU, and weight averaging.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.generator import Learner
from eyescribe_models.inputs import Cues
from eyescribe_models.precision import whole_float32


class TrainableModel(nn.Module):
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
        return self.model.loss_of(features, targets, cues)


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
        loss: TrainableModel,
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
        """Make one update. This rank's summed loss stays on the device, so nothing waits for it."""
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


def prefetch(batches: Iterable[Batch], device: torch.device) -> Iterator[Batch]:
    """The same batches, with their records on `device`. A GPU is sent one batch ahead."""
    if device.type != "cuda":
        yield from batches
        return
    stream = torch.cuda.Stream(device)
    copies = (_Copy(batch, stream) for batch in batches)
    current = next(copies, None)
    while current:
        following = next(copies, None)
        yield current.arrived()
        current = following


class _Copy:
    """Only from pinned memory, and on a stream of its own, does a copy overlap with kernels."""

    def __init__(self, batch: Batch, stream: torch.cuda.Stream) -> None:
        self.batch, first = batch, batch.records[0]
        shape = sum(map(len, batch.records)), *first.shape[1:]
        pinned = torch.cat(batch.records, out=first.new_empty(shape, pin_memory=True))
        with torch.cuda.stream(stream):
            self.images: Tensor = pinned.to(stream.device, non_blocking=True)
        self.done = stream.record_event()

    def arrived(self) -> Batch:
        working = torch.cuda.current_stream(self.images.device)
        working.wait_event(self.done)
        # Or a later copy could be given this memory while queued kernels have yet to read it.
        self.images.record_stream(working)
        return self.batch._replace(records=[*self.images.split([*map(len, self.batch.records)])])


class WeightAverage(nn.Module):
    """A moving average of weights, which is steadier from epoch to epoch than the weights are.

    Each step counts `decay` times as much as the next. The initial weights do not count.
    """

    total: Tensor

    def __init__(self, model: nn.Module, decay: float) -> None:
        super().__init__()
        self.decay, self.live = decay, list(model.parameters())
        self.means = nn.ParameterList(weight.detach().clone() for weight in self.live)
        self.register_buffer("total", torch.zeros((), dtype=torch.float64, device="cpu"))

    @torch.no_grad()
    def update(self) -> None:
        self.total.mul_(self.decay).add_(1)
        torch._foreach_lerp_(list(self.means), [*self.live], 1 / self.total.item())

    @contextmanager
    def applied(self) -> Iterator[None]:
        """A block inside which the model has the average for its weights."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for live, mean in zip(self.live, self.means, strict=True):
            live.data, mean.data = mean.data, live.data
