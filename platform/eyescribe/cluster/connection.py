"""Connecting a command to Ray: RAY_ADDRESS, else `eyescribe up`, else a private cluster."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from eyescribe.cluster.code import shipping
from eyescribe.cluster.environment import LOOPBACK
from eyescribe.cluster.servers import HOST, free_port, listening, ray_head
from eyescribe.cluster.up import running
from eyescribe.settings import Settings
from eyescribe_data.errors import InputError

DATA_THREADS = ("StreamingExecutor", "iter_threaded", "Prefetcher")
DATA_THREADS_WAIT_S = 5

log = logging.getLogger(__name__)


@contextmanager
def connect(settings: Settings) -> Iterator[None]:
    """Enter before anything imports Ray, which reads some of its settings on import.

    Inside another such block, it does nothing.
    """
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    with ExitStack() as stack:
        address = os.environ.get("RAY_ADDRESS")
        ours, foreign = running(settings), False
        if ours and address in (None, "", ours.ray, ours.dashboard):
            address = ours.ray
            os.environ.update(LOOPBACK)
        elif not address:
            log.info("Starting a private Ray cluster")
            port = free_port()
            head = ray_head(settings, port, free_port(), discoverable=False)
            stack.enter_context(head).wait_until_ready()
            address = f"{HOST}:{port}"
            os.environ.update(LOOPBACK)
        else:
            foreign = True
        _check(address)
        os.environ["RAY_ADDRESS"] = address

        import ray

        on_sigterm = signal.getsignal(signal.SIGTERM)
        # A cluster that we started has this code, unless a job brought its own.
        ships = foreign or "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
        try:
            # Workers' output is left in Ray's logs: results and errors come back to us anyway.
            with shipping() if ships else nullcontext() as code:
                ray.init(
                    address, runtime_env=code, logging_level=logging.ERROR, log_to_driver=False
                )
        except (ConnectionError, ray.exceptions.AuthenticationError) as error:
            raise InputError(f"Cannot connect to Ray at {address}: {error}") from None
        stack.callback(ray.shutdown)
        stack.callback(_await_data_threads)
        # Ray takes SIGTERM for a crash, and would abort us before runs and servers are closed.
        signal.signal(signal.SIGTERM, on_sigterm)
        yield


def _await_data_threads() -> None:
    """Ray Data only signals them to stop. A call to Ray after its shutdown ends the process."""
    deadline = time.monotonic() + DATA_THREADS_WAIT_S
    for thread in threading.enumerate():
        if thread.name.startswith(DATA_THREADS):
            thread.join(max(0, deadline - time.monotonic()))


def require_cluster(settings: Settings) -> None:
    """For work that must outlive its command, as a private cluster does not."""
    if not (os.environ.get("RAY_ADDRESS") or running(settings)):
        raise InputError(
            "No Ray cluster is running. Start one with `eyescribe up`, or set RAY_ADDRESS."
        )


def _check(address: str) -> None:
    """Ray itself would retry a dead address for minutes."""
    host, _, port = address.rpartition(":")
    if "://" in address:
        raise InputError(
            f"RAY_ADDRESS is {address}, but this command needs the head's host:port. "
            "From outside a cluster, use `ray job submit`."
        )
    if port.isdigit() and not listening(host.strip("[]"), int(port)):
        raise InputError(f"No Ray cluster answers at {address}. Start it, or unset RAY_ADDRESS.")
