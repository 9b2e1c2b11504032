"""Copies the next batch to a GPU while it works on this one."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from eyescribe_models.step import Batch


def prefetch(batches: Iterable[Batch], device: torch.device) -> Iterator[Batch]:
    """The same batches, with their records on `device`. For a GPU it reads one ahead."""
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
