"""What was trained on a dataset version."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from mlflow.entities import ViewType

from eyescribe.settings import Settings
from eyescribe.tracking.client import open_client
from eyescribe.tracking.layout import CONTINUES_TAG, DATASET_TAG


@dataclass(frozen=True)
class Lineage:
    runs: dict[str, str]
    """Their names, by id."""
    models: list[dict[str, Any]]
    """The registered versions of those runs."""


def trained_on(settings: Settings, reference: str) -> Lineage:
    """With models that continue those, and runs in MLflow's bin, whose files are still there."""
    client, everything = open_client(settings), ViewType.ALL
    experiments = [e.experiment_id for e in _all(partial(client.search_experiments, everything))]
    runs = {}
    for tag in (DATASET_TAG, CONTINUES_TAG):
        query = f"tags.`{tag}` LIKE '%{reference}%'"  # a checked name holds no quote
        for run in _all(partial(client.search_runs, experiments, query, everything)):
            if reference in run.data.tags[tag].split(", "):
                runs[run.info.run_id] = run.info.run_name
    models = []
    for version in _all(client.search_model_versions):
        if version.run_id in runs:
            aliases = client.get_model_version(version.name, version.version).aliases
            models.append(
                {"name": version.name, "version": str(version.version), "aliases": sorted(aliases)}
                | {"run_id": version.run_id}
            )
    return Lineage(runs, models)


def _all(search: Callable[..., Any]) -> Iterator[Any]:
    page = search()
    yield from page
    while page.token:
        page = search(page_token=page.token)
        yield from page
