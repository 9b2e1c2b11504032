"""Everything about a service that can be refused before a cluster is touched."""

import socket
from collections.abc import Sequence
from pathlib import Path

from eyescribe.inference.bundle import read_metadata
from eyescribe.recipes.loading import Overrides, parse_overrides
from eyescribe.registry.references import check_distinct, find_model
from eyescribe.serving.access import Access
from eyescribe.serving.corrections import prepare_folder
from eyescribe.serving.options import Service
from eyescribe.settings import Settings
from eyescribe.tracking.layout import CANDIDATE, CHAMPION
from eyescribe_data.documents import parse
from eyescribe_data.errors import InputError


def checked_service(
    settings: Settings,
    models: Sequence[str],
    host: str,
    corrections: Path | None,
    overrides: Overrides,
) -> Service:
    """The service's settings, with absolute paths: replicas have another working folder."""
    Access.from_environment().check_host(host)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, 0), family=family).close()
    except OSError as error:
        raise InputError(f"Cannot listen on {host}: {error.strerror}. Check --host.") from None
    values = {"models": models, "corrections": corrections and str(corrections)}
    service = parse(Service, values | parse_overrides(overrides), "--set")
    named = [
        str(Path(model).resolve()) if Path(model).is_dir() else model for model in service.models
    ]
    folder = service.corrections and str(Path(service.corrections).expanduser().resolve())
    if folder:
        prepare_folder(folder, settings)
    return service.model_copy(update={"models": tuple(named), "corrections": folder})


def bundles_of(service: Service, settings: Settings) -> list[Path]:
    """The folders of the models that were named. There must be some, or else a champion."""
    if not service.models:
        from eyescribe.registry.models import Registry

        aliases = Registry(settings).aliases()
        if not any(CHAMPION in own for own in aliases.values()):
            remedy = "Run `eyescribe tune`, or name a MODEL."
            if name := next((name for name, own in aliases.items() if CANDIDATE in own), None):
                remedy = f"Name {name}@candidate to serve that, or run `eyescribe promote {name}`."
            raise InputError(f"No model has a @champion yet. {remedy}")
    sources = [find_model(reference, settings) for reference in service.models]
    check_distinct(sources)
    bundles = [source.fetch(settings) for source in sources]
    for bundle in bundles:
        read_metadata(bundle)
    return bundles
