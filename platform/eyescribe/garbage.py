"""Garbage collection for a process that imports torch, Ray or MLflow."""

import atexit
import gc

ALLOCATIONS_PER_COLLECTION = 100_000


def collect_less() -> None:
    """Python walks those libraries' objects often while it imports them, and again as it exits.

    That is a third of the time that such a process needs to start and end.
    """
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)
