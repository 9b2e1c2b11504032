"""The settings with which EyeScribe uses Ray Data."""

import logging
import time
from contextlib import AbstractContextManager
from typing import Any

import ray.data
from ray.data._internal.execution.execution_callback import ExecutionCallback

PAUSE_S = 0.05
BLOCK_BYTES = 8 * 2**20
READ_AHEAD_BYTES = 128 * 2**20


class Pause(ExecutionCallback):
    """When it is ahead of its reader, Ray Data's scheduling thread spins without sleeping.

    That takes a core and the interpreter lock from training, which then runs 3 times slower.
    """

    def on_execution_step(self, executor: Any) -> None:
        time.sleep(PAUSE_S)


def data_context() -> AbstractContextManager[Any]:
    """For the datasets made inside it: blocks in order, bounded read-ahead and no chatter."""
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    context = ray.data.DataContext.get_current().copy()
    context.custom_execution_callback_classes = [Pause]
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.target_max_block_size = BLOCK_BYTES
    context.execution_options.preserve_order = True
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
        object_store_memory=READ_AHEAD_BYTES
    )
    return ray.data.DataContext.current(context)
