"""Runs a command until standard input closes, then ends it and all that it started.

The pipe closes however the parent ends, SIGKILL included, so no server outlives its owner.
"""

import select
import subprocess
import sys
import time
from contextlib import suppress

import psutil

GRACE_S = 3
WATCH_S, POLL_S = 2, 0.1


def supervise(command: list[str]) -> None:
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    family: set[psutil.Process] = set()

    def living() -> list[psutil.Process]:
        # Remembered, because the orphan of a dead parent is no longer among our descendants.
        family.update(psutil.Process().children(recursive=True))
        family.difference_update([process for process in family if not _alive(process)])
        return list(family)

    while child.poll() is None and not select.select([sys.stdin], [], [], WATCH_S)[0]:
        living()
    for process in living():
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    deadline = time.monotonic() + GRACE_S
    while survivors := living():
        for process in survivors if time.monotonic() > deadline else ():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        time.sleep(POLL_S)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


if __name__ == "__main__":
    supervise(sys.argv[1:])
