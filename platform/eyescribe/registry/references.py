"""What MODEL means on the command line: a bundle folder, a run id, NAME@ALIAS or NAME@VERSION."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from eyescribe.inference.bundle import METADATA, read_metadata
from eyescribe.settings import Settings
from eyescribe.tracking.layout import RUN_ID
from eyescribe_data.errors import InputError


@dataclass(frozen=True)
class ModelSource:
    """Where a bundle is. Any node that reaches the artifact store can fetch it."""

    name: str
    version: str | None
    """Its version in the registry, if it came from there."""
    address: str
    """A folder, or an artifact's URI."""
    copy: str | None = None
    """For a URI: the name of its download."""
    modified: int = 0
    """What tells a changed bundle from the old: its metadata's time, or its gate note's size."""

    def fetch(self, settings: Settings) -> Path:
        if not self.copy:
            return Path(self.address)
        folder = settings.home / "downloads" / self.copy
        if not folder.exists():
            from mlflow.artifacts import download_artifacts

            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as partial:
                downloaded = download_artifacts(
                    self.address, dst_path=partial, tracking_uri=settings.tracking_uri
                )
                with suppress(OSError):  # another process got there first
                    Path(downloaded).rename(folder)
        return folder


def find_model(reference: str, settings: Settings) -> ModelSource:
    """Outside the registry, a model has the name that it would be registered under."""
    if Path(reference).is_dir():
        source = ModelSource("", None, str(Path(reference).resolve()))
    elif "@" in reference or RUN_ID.fullmatch(reference):
        from eyescribe.registry.models import Registry  # a folder needs no MLflow

        registry = Registry(settings)
        if "@" in reference:
            return registry.source_of(reference)
        source = registry.source_of_run(reference)
    else:
        raise InputError(
            f"There is no model {reference}. Name a bundle folder, a run id or NAME@ALIAS "
            "(such as NAME@champion)."
        )
    folder = source.fetch(settings)
    metadata, modified = read_metadata(folder), (folder / METADATA).stat().st_mtime_ns
    return replace(
        source, name=default_name(metadata.dataset.name, metadata.recipe.name), modified=modified
    )


def check_distinct(sources: Iterable[ModelSource]) -> None:
    for name, count in Counter(source.name for source in sources).items():
        if count > 1:
            raise InputError(f"Two of these models are named {name}. Serve one of them.")


def find_bundle(reference: str, settings: Settings) -> Path:
    return find_model(reference, settings).fetch(settings)


def default_name(dataset: str, recipe: str) -> str:
    return re.sub(r"[^\w.-]+", "-", f"{dataset}-{recipe}")
