"""Connecting a command to Ray: RAY_ADDRESS, else `eyescribe up`, else a private cluster."""

import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from eyescribe.cluster.local import (
    HEAD_VARIABLE,
    HOST,
    LOOPBACK,
    ServerError,
    free_port,
    ray_head,
    running,
)
from eyescribe.cluster.ray_internals import await_data_threads, on_loopback
from eyescribe.settings import Settings, listening, package_folders
from eyescribe_data.errors import InputError, shortened

STARTS, JOIN_S = 2, 120

log = logging.getLogger(__name__)


def is_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def has_cluster(settings: Settings) -> bool:
    """Whether there is one to use, so that `connect` would not have to start its own."""
    return bool(is_connected() or os.environ.get("RAY_ADDRESS") or running(settings))


@contextmanager
def connect(settings: Settings) -> Iterator[None]:
    """Connect to the running cluster for this block, or else to a private one.

    Inside another such block, or after a user's own `ray.init`, it does nothing.
    """
    if is_connected():
        yield
        return
    with ExitStack() as stack:
        named = os.environ.get(HEAD_VARIABLE) or os.environ.get("RAY_ADDRESS", "")
        ours, foreign = running(settings), False
        if ours and named in ("", ours.ray, ours.dashboard):
            address = ours.ray
        elif not named:
            log.info("Starting a private Ray cluster")
            address = stack.enter_context(private_cluster(settings))
        else:
            address, foreign = named, True
        _check_address(address)

        import ray

        stack.enter_context(_variables({"RAY_ADDRESS": address} | ({} if foreign else LOOPBACK)))
        if not foreign:
            stack.enter_context(on_loopback())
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
        stack.callback(await_data_threads)
        # Ray takes SIGTERM for a crash, and would abort us before runs and servers are closed.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)
        yield


@contextmanager
def private_cluster(settings: Settings) -> Iterator[str]:
    """Start a cluster for this block, and give its address. A busy machine may need two tries."""
    for _ in range(STARTS):
        port = free_port()
        with ray_head(settings, port, free_port(), discoverable=False) as head:
            try:
                head.wait_until_ready()
                try_joining(f"{HOST}:{port}")
            except ServerError as error:
                failure = error
                log.warning(f"Ray did not start properly. {error}")
                continue
            yield f"{HOST}:{port}"
            return
    raise InputError(
        f"Ray did not start in {STARTS} tries. The machine may be too busy, or short of memory: "
        f"stop other work, and run this again. {failure}"
    )


def try_joining(address: str) -> None:
    """Check that a driver can join the cluster.

    In a process of its own, because Ray ends a driver that its raylet does not take.
    """
    command = [sys.executable, "-c", f"import ray; ray.init({address!r})"]
    try:
        subprocess.run(
            command, env=os.environ | LOOPBACK, capture_output=True, timeout=JOIN_S, check=True
        )
    except subprocess.SubprocessError as error:
        said = (getattr(error, "stderr", None) or b"").decode(errors="replace")
        raise ServerError(f"No driver could join it: {shortened(said.strip(), 600)}") from None


@contextmanager
def _variables(values: dict[str, str]) -> Iterator[None]:
    """For one block: a later call in this process must not find a private cluster that is gone."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


def require_cluster(settings: Settings) -> None:
    """Refuse to go on without a running cluster, for work that must outlive its command."""
    if not has_cluster(settings):
        raise InputError(
            "No Ray cluster is running. Start one with `eyescribe up`, or set RAY_ADDRESS."
        )


def _check_address(address: str) -> None:
    """Ray itself would retry a dead address for minutes."""
    host, _, port = address.rpartition(":")
    if "://" in address:
        raise InputError(
            f"RAY_ADDRESS is {address}, but this command needs the head's host:port. "
            "From outside a cluster, use `ray job submit`."
        )
    if port.isdigit() and not listening(host.strip("[]"), int(port)):
        raise InputError(f"No Ray cluster answers at {address}. Start it, or unset RAY_ADDRESS.")


@contextmanager
def shipping() -> Iterator[dict[str, Any]]:
    """A runtime environment that sends this EyeScribe to the other nodes, in place of theirs.

    Without bytecode, equal source is one upload however often it runs.
    """
    with tempfile.TemporaryDirectory() as copy:
        bytecode = shutil.ignore_patterns("__pycache__")
        yield {
            "py_modules": [
                str(shutil.copytree(folder, Path(copy, folder.name), ignore=bytecode))
                for folder in package_folders()
            ]
        }


def shipped() -> dict[str, Any]:
    """The runtime environment with our code, for an actor that would not inherit it."""
    import ray

    modules = ray.is_initialized() and ray.get_runtime_context().runtime_env.get("py_modules")
    return {"py_modules": modules} if modules else {}
