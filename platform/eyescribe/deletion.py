"""Deleting a dataset version with everything that was cached from it."""

from collections.abc import Collection

from eyescribe.features import FeatureCache
from eyescribe.settings import Settings
from eyescribe.training.workspace import Workspace
from eyescribe_data.storage import Location
from eyescribe_data.store import Dataset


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
        if (ledger := workspace.ledger()) and ledger.run_id in run_ids:
            caches.append(workspace.folder)
    return caches


def delete(settings: Settings, dataset: Dataset, caches: Collection[Location]) -> None:
    """The version goes last, so that an interrupted deletion can be repeated."""
    for cache in caches:
        cache.delete_folder()
    settings.datasets.delete(dataset)
