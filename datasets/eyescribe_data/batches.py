"""How work on many files is run. This package has no Ray, so its caller may bring that."""

from collections.abc import Callable, Generator, Sequence
from typing import Protocol, TypeVar

from eyescribe_data.progress import with_progress

Item = TypeVar("Item")
Result = TypeVar("Result")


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
