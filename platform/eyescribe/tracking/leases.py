"""Which work a command is doing right now, on any machine that shares the storage.

A lease is a file, leases/<key>.json. Its holder locks a file in its own home, so that commands
there learn of a kill at once. For the others it keeps rewriting the lease, and they watch it
change, which needs no agreement between clocks.

A lease whose holder was killed tells the next command which MLflow runs to close.
"""

import hashlib
import logging
import os
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from eyescribe.settings import Settings
from eyescribe_data.documents import Document, parse_json
from eyescribe_data.storage import Location

BEAT_S, SILENCE_S = 2, 40

log = logging.getLogger(__name__)


class Lease(Document):
    holder: str | None
    """None after its command failed. Its runs may then still be open."""
    beat: int = 0


class Leases:
    def __init__(self, settings: Settings) -> None:
        self._folder, self._locks = settings.storage / "leases", settings.home / "locks"

    def keys(self) -> list[str]:
        names = self._folder.names()
        return [name.removesuffix(".json") for name in names if name.endswith(".json")]

    def abandoned(self, keys: Iterable[str]) -> dict[str, Lease]:
        """The leases among `keys` whose holder is gone, as it left them."""
        gone, watched = {}, {}
        for key in keys:
            if not (lease := self._read(key)):
                continue
            if lease.holder and not self._lock_file(lease.holder).exists():
                watched[key] = lease
            elif not (lease.holder and self._is_locked(lease.holder)):
                gone[key] = lease
        started, told = time.monotonic(), False
        while watched and (waited := time.monotonic() - started) < SILENCE_S:
            if waited > 3 * BEAT_S and not told:
                log.info(f"A command on another machine is silent. It has {SILENCE_S} s to answer.")
                told = True
            time.sleep(BEAT_S / 4)
            watched = {key: lease for key, lease in watched.items() if self._read(key) == lease}
        return gone | watched

    def is_held(self, key: str) -> bool:
        return bool(self._read(key)) and not self.abandoned([key])

    @contextmanager
    def hold(self, key: str, left: Lease | None = None) -> Iterator[bool]:
        """Whether this command has it now. `left` is its abandoned lease, if that is known."""
        holder = uuid.uuid4().hex
        lock = self._lock_file(holder)
        try:
            with FileLock(lock):
                if self._take(key, holder, left or self.abandoned([key]).get(key)):
                    with self._beating(key, holder):
                        yield True
                else:
                    yield False
        finally:
            lock.unlink(missing_ok=True)

    @contextmanager
    def turn(self, kind: str, name: str) -> Iterator[None]:
        """Waits until no command on any machine does this kind of work on this name."""
        key = f"{kind}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"
        stack = ExitStack()
        try:
            while not stack.enter_context(self.hold(key)):
                stack.close()
                time.sleep(BEAT_S / 4)
            yield
        finally:
            stack.close()  # as after success, since a refusal leaves no run open

    def _take(self, key: str, holder: str, left: Lease | None) -> bool:
        with FileLock(self._locks / "leases"):
            if left and self._read(key) == left:
                self._file(key).delete_file()
                self._lock_file(left.holder or "").unlink(missing_ok=True)
            return self._file(key).create(Lease(holder=holder).model_dump_json().encode())

    @contextmanager
    def _beating(self, key: str, holder: str) -> Iterator[None]:
        done = threading.Event()

        def beat() -> None:
            while not done.wait(BEAT_S):
                with suppress(OSError):  # the storage may be back for the next one
                    lease = self._read(key)
                    if lease and lease.holder not in (holder, None):
                        # At once, without closing runs that are now the other's.
                        log.error("This command was silent for too long, and another took over.")
                        os._exit(1)
                    self._write(key, Lease(holder=holder, beat=time.monotonic_ns()))

        heart = threading.Thread(target=beat, daemon=True)
        heart.start()
        succeeded = False
        try:
            yield
            succeeded = True
        finally:
            done.set()
            heart.join()
            if succeeded:
                self._file(key).delete_file()
            else:
                self._write(key, Lease(holder=None))

    def _file(self, key: str) -> Location:
        return self._folder / f"{key}.json"

    def _read(self, key: str) -> Lease | None:
        try:
            return parse_json(Lease, self._file(key).read(), str(self._file(key)))
        except FileNotFoundError:
            return None

    def _write(self, key: str, lease: Lease) -> None:
        self._file(key).write(lease.model_dump_json().encode())

    def _lock_file(self, holder: str) -> Path:
        return self._locks / f"holder-{holder}"

    def _is_locked(self, holder: str) -> bool:
        # One at a time, or a second asker would take the first's try for the holder.
        with FileLock(self._locks / "leases"):
            try:
                with FileLock(self._lock_file(holder), timeout=0):
                    return False
            except Timeout:
                return True


def close_abandoned_runs(settings: Settings) -> None:
    """Closes the runs that a killed command left RUNNING, and keeps their checkpoints.

    What cannot be done now is left for the next command.
    """
    leases = Leases(settings)
    try:
        settings.storage.require()
        for key, left in leases.abandoned(leases.keys()).items():
            with leases.hold(key, left) as held:
                if held:
                    _close(settings, key)
    except Exception as error:  # a command that needs the storage or MLflow will say so itself
        log.debug(f"Abandoned runs stay open: {error}")


def _close(settings: Settings, key: str) -> None:
    # Seconds to import, and seldom needed.
    from eyescribe.tracking.client import every_result, open_client
    from eyescribe.tracking.layout import LEASE_TAG, OUTCOME_TAG, Outcome

    client = open_client(settings)
    experiments = [e.experiment_id for e in every_result(client.search_experiments)]
    query = f"tags.`{LEASE_TAG}` = '{key}' and attributes.status = 'RUNNING'"
    runs = list(every_result(partial(client.search_runs, experiments, query)))
    for run in runs:
        # The kill may have come between a run's outcome and its status.
        outcome = Outcome(run.data.tags.get(OUTCOME_TAG, Outcome.INTERRUPTED))
        client.set_tag(run.info.run_id, OUTCOME_TAG, outcome.value)
        client.set_terminated(run.info.run_id, outcome.status)
    if runs:
        log.info(f"Closed {len(runs)} run(s) of a command that was killed. It can be resumed.")
