"""How work on many items is cut and run. This package has no Ray, so its caller may bring that."""

from collections.abc import Callable, Generator, Sequence
from typing import Protocol, TypeVar

from eyescribe_data.progress import with_progress

Item = TypeVar("Item")
Result = TypeVar("Result")


def batched(items: Sequence[Item], size: int) -> list[list[Item]]:
    return [list(items[start : start + size]) for start in range(0, len(items), size)]


class Runner(Protocol):
    def __call__(
        self, work: Callable[[Item], Result], batches: Sequence[Sequence[Item]], task: str
    ) -> Generator[Result, None, None]:
        """Each item's result, in order. `work` and the items can be pickled."""


def in_this_process(
    work: Callable[[Item], Result], batches: Sequence[Sequence[Item]], task: str
) -> Generator[Result, None, None]:
    for batch in with_progress(batches, task) if len(batches) > 1 else batches:
        yield from map(work, batch)
