"""Which of a worker's errors are worth another start."""

import traceback

from ray.exceptions import RayError

from eyescribe_data.errors import InputError

OUT_OF_MEMORY = (
    "Out of memory. Let each worker hold fewer records at once with --set scaling.micro_batch=4 "
    "or decoding.batch_size, or make the model smaller."
)


class Lost(Exception):
    """A worker, its node or its way to the storage."""


class Unplaced(Lost):
    """The workers found no room in the time that Ray Train gives them."""


class WorkerError(Exception):
    """The code's own, which would only come again."""


def diagnose(error: Exception, rank: int) -> Exception:
    """In the worker that met it. The result unpickles without torch."""
    from torch import OutOfMemoryError
    from torch.distributed import DistError

    error = getattr(error, "cause", None) or error  # that of a Ray task
    if isinstance(error, InputError):
        return InputError(str(error))
    # On a CPU, torch raises a plain RuntimeError both for memory and for a peer that is gone.
    if isinstance(error, MemoryError | OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
        return InputError(OUT_OF_MEMORY)
    if isinstance(error, RayError | OSError | DistError) or "gloo" in str(error).lower():
        return Lost(f"Worker {rank}: {error}")
    return WorkerError(f"Worker {rank} failed.\n{''.join(traceback.format_exception(error))}")
