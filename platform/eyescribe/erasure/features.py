"""Erasing the cached features of the images that no dataset has any more."""

from contextlib import suppress

from eyescribe.data.features import FeatureCache
from eyescribe.migrations import former_features
from eyescribe.settings import Settings
from eyescribe.tracking.leases import Leases
from eyescribe_data.dataset import Dataset
from eyescribe_data.shards import DamagedShard
from eyescribe_data.storage import Location


def holding_features_of(settings: Settings, doomed: Dataset) -> list[Location]:
    """The caches from which deleting this version would erase something."""
    needed = _needed(settings, doomed)
    caches = [c.folder for c in FeatureCache.every(settings.storage) if c.pictures() - needed]
    by_version = former_features(settings.storage, doomed.manifest.name)
    return [*caches, by_version] if by_version.names() else caches


def erase_features(settings: Settings, name: str, doomed: Dataset | None = None) -> None:
    """Erase the cached features of images that no dataset has any more.

    After a withdrawal from the dataset `name`, or before its version `doomed` is deleted.
    """
    former_features(settings.storage, name).delete_folder()
    if caches := FeatureCache.every(settings.storage):
        with Leases(settings).turn("erasure", "features"):  # each rewrites whole segments
            needed = _needed(settings, doomed)
            for cache in caches:
                cache.keep_only(needed)


def _needed(settings: Settings, doomed: Dataset | None) -> set[str]:
    store, needed = settings.datasets, set()
    for version in (v for name in store.names() for v in store.every_version(name)):
        if not doomed or version.manifest.reference != doomed.manifest.reference:
            with suppress(DamagedShard):  # once it is repaired, its features are computed again
                rows = enumerate(version.pictures)
                needed |= {p for row, own in rows if row not in version.withdrawn for p in own}
    return needed
