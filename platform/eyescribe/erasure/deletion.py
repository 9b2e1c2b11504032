"""Deleting a dataset version with its caches, and finding what was trained on it."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from mlflow.entities import ViewType

from eyescribe.data.features import FeatureCache
from eyescribe.settings import Settings
from eyescribe.tracking.client import every_result, open_client
from eyescribe.tracking.layout import CONTINUES_TAG, DATASET_TAG
from eyescribe.training.resume import Workspace
from eyescribe_data.storage import Location
from eyescribe_data.store import Dataset


@dataclass(frozen=True)
class Lineage:
    runs: dict[str, str]
    """The name of each run, by its id."""
    models: list[dict[str, Any]]
    """The registered versions of those runs."""


def trained_on(settings: Settings, reference: str) -> Lineage:
    """With models that continue those, and runs in MLflow's bin, whose files are still there."""
    client, everything = open_client(settings), ViewType.ALL
    experiments = [
        e.experiment_id for e in every_result(partial(client.search_experiments, everything))
    ]
    runs = {}
    for tag in (DATASET_TAG, CONTINUES_TAG):
        query = f"tags.`{tag}` LIKE '%{reference}%'"  # a checked name holds no quote
        for run in every_result(partial(client.search_runs, experiments, query, everything)):
            if reference in run.data.tags[tag].split(", "):
                runs[run.info.run_id] = run.info.run_name
    models = []
    for version in every_result(client.search_model_versions):
        if version.run_id in runs:
            aliases = client.get_model_version(version.name, version.version).aliases
            models.append(
                {"name": version.name, "version": str(version.version), "aliases": sorted(aliases)}
                | {"run_id": version.run_id}
            )
    return Lineage(runs, models)


def caches_of(settings: Settings, dataset: Dataset, run_ids: Collection[str]) -> list[Location]:
    """Its features, unless an equal version needs them, and its unfinished runs' checkpoints."""
    manifest = dataset.manifest
    equal = [
        other
        for other in settings.datasets.every_version(manifest.name)
        if other.manifest.fingerprint == manifest.fingerprint
    ]
    caches = [] if equal[1:] else FeatureCache.folders_of(settings.storage, dataset)
    for workspace in Workspace.every(settings):
        if (stored_run := workspace.stored_run()) and stored_run.run_id in run_ids:
            caches.append(workspace.folder)
    return caches


def delete(settings: Settings, dataset: Dataset, caches: Collection[Location]) -> None:
    """The version goes last, so that an interrupted deletion can be repeated."""
    for cache in caches:
        cache.delete_folder()
    settings.datasets.delete(dataset)
