"""What MODEL means on the command line: a bundle folder, a run id, NAME@ALIAS or NAME@VERSION."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from eyescribe.inference.bundle import METADATA, read_metadata
from eyescribe.registry.source import ModelSource
from eyescribe.settings import Settings
from eyescribe.tracking.layout import RUN_ID
from eyescribe_data.errors import InputError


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
        from eyescribe.registry.models import Registry

        if aliases := Registry(settings).aliases().get(reference):
            names = " or ".join(f"{reference}@{alias}" for alias in sorted(aliases, reverse=True))
            raise InputError(f"Say which version of {reference} you mean: {names}.")
        raise InputError(
            f"There is no model {reference}. Name a bundle folder, a run id or NAME@ALIAS "
            "(such as NAME@champion)."
        )
    folder = source.fetch(settings)
    metadata, modified = read_metadata(folder), (folder / METADATA).stat().st_mtime_ns
    return replace(
        source, name=default_name(metadata.data_name, metadata.recipe.name), modified=modified
    )


def check_distinct(sources: Iterable[ModelSource]) -> None:
    for name, count in Counter(source.name for source in sources).items():
        if count > 1:
            raise InputError(f"Two of these models are named {name}. Serve one of them.")


def find_bundle(reference: str, settings: Settings) -> Path:
    return find_model(reference, settings).fetch(settings)


def default_name(dataset: str, recipe: str) -> str:
    return re.sub(r"[^\w.-]+", "-", f"{dataset}-{recipe}")
