"""Running work on many items, with progress. This package has no Ray, so a caller brings it."""

import logging
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from operator import length_hint
from typing import Protocol, TypeVar

INTERVAL_S = 10

T = TypeVar("T")

Item = TypeVar("Item")
Result = TypeVar("Result")

log = logging.getLogger(__name__)

FEW_IMAGES, IMAGES_HELD = 8, 192


def with_progress(items: Iterable[T], task: str, total: int | None = None) -> Iterator[T]:
    total = total or length_hint(items)
    log.info(task)
    shown = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - shown > INTERVAL_S:
            log.info("%s: %d%%", task, 100 * done / total)
            shown = time.monotonic()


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


def usable_cpus() -> int:
    """Within a container's quota, as Ray counts them."""
    import joblib

    return joblib.cpu_count()


def fitting(records: int, images: int) -> int:
    """That many records, or fewer if each has so many images that they would not fit in memory."""
    return records if images <= FEW_IMAGES else max(1, min(records, IMAGES_HELD // images))
