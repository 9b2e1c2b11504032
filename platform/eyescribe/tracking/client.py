"""Opening the tracking store, and retries that outlast a restart of its server.

Nothing relies on MLflow's per-process active run or URI.
"""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Run
from mlflow.exceptions import MlflowException

from eyescribe.settings import Settings, listening
from eyescribe.tracking.layout import RUN_ID
from eyescribe_data.errors import InputError

OUTAGE_MINUTES = 25
"""A sweep's workers wait with us, and torch gives up on a waiting rank after 30."""
POLL_S = 2
TRYING_SHARE = 0.1
"""The largest share of its time that training loses to a server that does not answer."""
REFUSALS = ("INVALID_PARAMETER_VALUE", "INVALID_STATE", "RESOURCE_DOES_NOT_EXIST")
"""The answers of a live server, which it would give again."""

log = logging.getLogger(__name__)


def store_lock(settings: Settings) -> FileLock:
    """MLflow does not create its schema atomically."""
    return FileLock(settings.home / "mlflow.lock")


def open_client(settings: Settings) -> MlflowClient:
    for chatty in ("mlflow", "alembic"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
    server = urlsplit(settings.tracking_uri)
    # MLflow itself would retry for minutes. An https server may be behind a proxy.
    if server.scheme == "http" and not listening(server.hostname or "", server.port or 80):
        raise InputError(
            f"No MLflow server answers at {server.hostname}:{server.port or 80}. "
            "Start it, or unset MLFLOW_TRACKING_URI."
        )
    with store_lock(settings):
        client = MlflowClient(settings.tracking_uri, settings.tracking_uri)
        client.search_registered_models(max_results=1)  # the registry opens on first use
    return client


def find_run(client: MlflowClient, run_id: str) -> Run | None:
    try:
        return client.get_run(run_id)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def every_result(search: Callable[..., Any]) -> Iterator[Any]:
    """MLflow answers a search a page at a time."""
    page = search()
    yield from page
    while page.token:
        page = search(page_token=page.token)
        yield from page


def no_retry_client(tracking_uri: str) -> MlflowClient:
    """MLflow's own retries sleep for minutes, and so would miss the server's return."""
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    return MlflowClient(tracking_uri, tracking_uri)


class RetryingClient:
    """`MlflowClient`'s methods, each of which waits for a server that is down and tries again."""

    def __init__(self, tracking_uri: str) -> None:
        self._client = no_retry_client(tracking_uri)
        self._backlog: deque[tuple[str, list[Metric]]] = deque()
        self._down_since: float | None = None
        self._next_try = 0.0

    def log_soon(self, run_id: str, metrics: list[Metric]) -> None:
        """Log metrics without waiting. What cannot be sent now goes before any later call."""
        self._backlog.append((run_id, metrics))
        if (started := time.monotonic()) < self._next_try:
            return
        try:
            self._send_backlog()
        except Exception:  # if it is no outage, the next call that waits will raise it
            if len(self._backlog) == 1:
                log.warning(
                    "MLflow does not answer. Training goes on, and its metrics will follow."
                )
            self._next_try = started + (time.monotonic() - started) / TRYING_SHARE

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._client, name)

        def call(*arguments: Any, **options: Any) -> Any:
            self._persist(self._send_backlog)
            return self._persist(partial(self._unless_deleted, method, *arguments, **options))

        return call

    def _send_backlog(self) -> None:
        while self._backlog:
            try:
                self._client.log_batch(*self._backlog[0])  # MLflow keeps a repeated point once
            except MlflowException as error:
                if error.error_code not in REFUSALS:
                    raise
                log.debug(f"MLflow refused some metrics, which are dropped: {error}")
            self._backlog.popleft()

    def _unless_deleted(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """What is written to a run that someone has deleted meanwhile is dropped."""
        try:
            return method(*arguments, **options)
        except MlflowException as error:
            refused = error.error_code in REFUSALS and arguments
            run = (
                refused
                and RUN_ID.fullmatch(str(arguments[0]))
                and find_run(self._client, arguments[0])
            )
            if not run or run.info.lifecycle_stage == "active":
                raise
            return None

    def _persist(self, call: Callable[[], Any]) -> Any:
        """An error is the call's own if it comes twice while the server answers."""
        failed_while_up = False
        while True:
            try:
                return call()
            except Exception:
                was_down = self._wait_for_server()
                if failed_while_up and not was_down:
                    raise
                failed_while_up = not was_down

    def _wait_for_server(self) -> bool:
        """Returns whether the server was down."""
        waited = False
        while not self._answers():
            if self._down_since is None:
                self._down_since = time.monotonic()
                log.warning(f"Waiting up to {OUTAGE_MINUTES} min for MLflow")
            if time.monotonic() - self._down_since > 60 * OUTAGE_MINUTES:
                raise InputError(
                    f"MLflow has not answered for {OUTAGE_MINUTES} min. Every finished epoch is "
                    "stored: once it is back, the same command goes on and logs them."
                )
            time.sleep(POLL_S)
            waited = True
        self._down_since = None
        return waited

    def _answers(self) -> bool:
        try:
            self._client.search_experiments(max_results=1)  # /health would miss its database
        except Exception:
            return False
        return True
