"""What MODEL means on the command line: a bundle folder, a run id or NAME@ALIAS."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from eyescribe.bundle import read_card
from eyescribe.settings import Settings
from eyescribe_data.errors import InputError


@dataclass(frozen=True)
class ModelSource:
    name: str
    version: str | None
    """In the registry, if it came from there."""
    folder: Path


def find_model(reference: str, settings: Settings) -> ModelSource:
    """Outside the registry, a model has the name that it would be registered under."""
    folder = Path(reference)
    if not folder.is_dir():
        name, at, alias = reference.rpartition("@")
        if not at and not re.fullmatch("[0-9a-f]{32}", reference):
            raise InputError(
                f"There is no model {reference}. Name a bundle folder, a run id or NAME@ALIAS "
                "(such as NAME@champion)."
            )
        from eyescribe.tracking.registry import Registry  # a folder needs no MLflow

        if at:
            return Registry(settings).by_alias(name, alias)
        folder = Registry(settings).bundle_of(reference)
    card = read_card(folder)
    return ModelSource(default_name(card.dataset.name, card.recipe.name), None, folder.resolve())


def find_served_models(references: Sequence[str], settings: Settings) -> list[ModelSource]:
    """Those named, or else every champion."""
    sources = [find_model(reference, settings) for reference in references]
    if not references:
        from eyescribe.tracking.registry import Registry

        sources = Registry(settings).champions()
    if not sources:
        raise InputError("No model has a @champion yet. Run `eyescribe tune`, or name a MODEL.")
    names = [source.name for source in sources]
    for source in sources:
        read_card(source.folder)
        if names.count(source.name) > 1:
            raise InputError(f"Two of these models are named {source.name}. Serve one of them.")
    return sources


def default_name(dataset: str, recipe: str) -> str:
    return re.sub(r"[^\w.-]+", "-", f"{dataset}-{recipe}")
