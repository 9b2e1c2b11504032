"""Opening the tracking store. Nothing relies on MLflow's per-process active run or URI."""

import logging
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from eyescribe.cluster.servers import listening
from eyescribe.settings import Settings
from eyescribe_data.errors import InputError


def store_lock(settings: Settings) -> FileLock:
    """For steps that MLflow does not make atomic: creating its schema, setting a first alias."""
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
