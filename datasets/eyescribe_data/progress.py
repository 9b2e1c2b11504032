"""Progress as plain lines, which read as well in a job's log as in a terminal."""

import logging
import time
from collections.abc import Iterable, Iterator
from operator import length_hint
from typing import TypeVar

INTERVAL_S = 10

T = TypeVar("T")
log = logging.getLogger(__name__)


def with_progress(items: Iterable[T], task: str, total: int | None = None) -> Iterator[T]:
    total = total or length_hint(items)
    log.info(task)
    shown = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - shown > INTERVAL_S:
            log.info("%s: %d%%", task, 100 * done / total)
            shown = time.monotonic()
