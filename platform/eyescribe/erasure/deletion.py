"""Deleting a dataset version with its caches, and finding what was trained on it."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from mlflow.entities import ViewType

from eyescribe.erasure.features import erase_features, holding_features_of
from eyescribe.erasure.samples import sample_steps
from eyescribe.settings import Settings
from eyescribe.tracking.client import every_result, open_client
from eyescribe.tracking.layout import CONTINUES_TAG, DATASET_TAG
from eyescribe.training.resume import Workspace
from eyescribe_data.dataset import Dataset
from eyescribe_data.storage import Location
from eyescribe_data.store import FETCHED


@dataclass(frozen=True)
class Lineage:
    runs: dict[str, str]
    """The name of each run, by its id."""
    models: list[dict[str, Any]]
    """The registered versions of those runs."""


def trained_on(settings: Settings, reference: str) -> Lineage:
    """The runs and models that learned from a version, also those in MLflow's bin or continued."""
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


def _workspaces(settings: Settings, run_ids: Collection[str]) -> list[Location]:
    return [
        workspace.folder
        for workspace in Workspace.every(settings)
        if (stored_run := workspace.stored_run()) and stored_run.run_id in run_ids
    ]


def caches_of(settings: Settings, dataset: Dataset, run_ids: Collection[str]) -> list[Location]:
    """Where the features that only it needs are, and its unfinished runs' checkpoints."""
    return holding_features_of(settings, dataset) + _workspaces(settings, run_ids)


def delete(settings: Settings, dataset: Dataset, run_ids: Collection[str]) -> None:
    """The version goes last, so that an interrupted deletion can be repeated."""
    erase_features(settings, dataset.manifest.name, dataset)
    for workspace in _workspaces(settings, run_ids):
        workspace.delete_folder()
    (dataset.home / FETCHED).delete_folder()  # it holds the same images
    name, own = dataset.manifest.name, dataset.manifest.version
    kept = [f"{name}@{number}" for number in settings.datasets.versions(name) if number != own]
    for _, erase in list(sample_steps(open_client(settings), name, kept)):
        erase()
    settings.datasets.delete(dataset)
    erase_old_versions(settings, name, dataset.home / f"v{own}.deleted")


def erase_old_versions(settings: Settings, name: str, probe: Location) -> None:
    """Deletes the old versions that a bucket keeps, wherever this dataset's patients may be."""
    for folder in (f"datasets/{name}", f"artifacts/{name}", "features", "runs", "studies"):
        (settings.storage / folder).erase_old_versions(probe)
    if experiment := not settings.storage.is_local and open_client(settings).get_experiment_by_name(
        name
    ):
        # An MLflow server stores artifacts by the experiment's number.
        (settings.artifacts / experiment.experiment_id).erase_old_versions(probe)
