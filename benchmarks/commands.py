"""What the benchmarks of commands share: running `eyescribe` as a user would, and timing it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice, pairwise
from pathlib import Path

import psutil

from eyescribe.settings import Settings
from eyescribe_data.dataset import Dataset
from eyescribe_data.storage import Location

IMPORTS = [sys.executable, "-c", "import torch, timm, mlflow"]


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@contextmanager
def scratch_home() -> Iterator[Settings]:
    """With no cluster, cache or run in it."""
    os.environ.pop("RAY_ADDRESS", None)
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        yield Settings(home, Location.of(home / "storage"), f"sqlite:///{home}/mlflow.db")


def copy_of(reference: str, settings: Settings, every: int = 1) -> Dataset:
    """Of one of the user's datasets, or of one record in `every`."""
    dataset = Settings.from_environment().datasets.open(reference)
    manifest, records = dataset.manifest, islice(dataset.records(), None, None, every)
    return settings.datasets.add(
        manifest.name, records, language=manifest.language, dictionary=manifest.dictionary
    )


def start(settings: Settings, *arguments: str, stderr: int | None = None) -> psutil.Popen:
    environment = os.environ | settings.to_environment()
    command = [sys.executable, "-m", "eyescribe", *arguments]
    return psutil.Popen(command, stdout=subprocess.PIPE, stderr=stderr, env=environment, text=True)


@contextmanager
def up(settings: Settings) -> Iterator[tuple[psutil.Process, str]]:
    """`eyescribe up`, with the address of its dashboard."""
    with start(settings, "up", "--json") as process:
        try:
            yield process, json.loads(process.stdout.readline())["dashboard"]
        finally:
            process.send_signal(signal.SIGINT)


def progress(settings: Settings, *arguments: str) -> Iterator[tuple[str, psutil.Process]]:
    """Each line that the command writes, as it comes."""
    lines = []
    with start(settings, *arguments, stderr=subprocess.STDOUT) as process:
        for line in process.stdout:
            lines.append(line)
            yield line, process
    if process.returncode:
        sys.exit("".join(lines))


def timed_epochs(settings: Settings, *arguments: str) -> tuple[list[float], list[int]]:
    """The seconds from each epoch's end to the next's, and MiB of Ray's worker and loader.

    So an epoch includes its validation, its checkpoint and its logging, but not the start.
    Inside `connect`, the command trains on that cluster, and else in its own process.
    """
    ends, memory = [], []
    for line, _ in progress(settings, "train", *arguments):
        if " epoch " in line and ": loss " in line:
            ends.append(time.perf_counter())
            memory.append(_private_mib(psutil.Process(), "RayTrainWorker", "Loader"))
    return [later - earlier for earlier, later in pairwise(ends)], memory


def _private_mib(command: psutil.Process, *titles: str) -> int:
    total = 0
    for child in command.children(recursive=True):
        try:
            if any(title in " ".join(child.cmdline()[:1]) for title in titles):
                total += child.memory_full_info().uss
        except psutil.NoSuchProcess:
            continue
    return total >> 20
