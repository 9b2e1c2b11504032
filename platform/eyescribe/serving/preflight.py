"""Everything about a service that can be refused before a cluster is touched."""

import logging
import socket
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from eyescribe.inference.bundle import BundleMetadata, read_metadata
from eyescribe.recipes.loading import Overrides, parse_overrides
from eyescribe.registry.references import check_distinct, find_model
from eyescribe.serving.access import Access, check_encryption
from eyescribe.serving.corrections import prepare_folder
from eyescribe.serving.options import Service
from eyescribe.serving.users import Users
from eyescribe.settings import Settings
from eyescribe.tracking.layout import CANDIDATE, CHAMPION
from eyescribe_data.documents import parse
from eyescribe_data.errors import InputError

log = logging.getLogger(__name__)


def checked_service(
    settings: Settings,
    models: Sequence[str],
    host: str,
    corrections: Path | None,
    overrides: Overrides,
    tls: "Tls | None" = None,
    **pilot: object,
) -> Service:
    """The service's settings, with absolute paths: replicas have another working folder."""
    Access.from_environment(settings).listening_on(host)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, 0), family=family).close()
    except OSError as error:
        raise InputError(f"Cannot listen on {host}: {error.strerror}. Check --host.") from None
    values: dict[str, object] = {"models": models, "corrections": corrections and str(corrections)}
    values |= {name: value for name, value in pilot.items() if value}
    service = parse(Service, values | parse_overrides(overrides), "--set")
    check_encryption(service, host, bool(tls))
    named = [
        str(Path(model).resolve()) if Path(model).is_dir() else model for model in service.models
    ]
    folder = service.corrections and str(Path(service.corrections).expanduser().resolve())
    if folder:
        prepare_folder(folder, settings)
    service = service.model_copy(update={"models": tuple(named), "corrections": folder})
    return _with_pilot(service, settings) if service.archive else service


def _with_pilot(service: Service, settings: Settings) -> Service:
    from eyescribe.pilot.history import History
    from eyescribe.registry.models import Registry
    from eyescribe_data.archive.dicomweb import Archive, ArchiveDown

    if not service.models:
        champions = [name for name, own in Registry(settings).aliases().items() if CHAMPION in own]
        if len(champions) == 1:
            service = service.model_copy(update={"models": (f"{champions[0]}@{CHAMPION}",)})
    check_archive(service)
    first = find_model(service.models[0], settings).fetch(settings)
    if not (metadata := read_metadata(first)).drafts:
        raise InputError(f"{service.models[0]} writes no reports. Name first a model that does.")
    try:
        Archive(str(service.archive), attempts=1).check()
    except ArchiveDown as error:  # clinicians can sign meanwhile
        log.warning(f"{error} The service will keep trying.")
    if not service.shadow:
        require_gate(metadata, service.models[0])
    (history := History(settings)).begin_pilot()
    history.check_storage()
    if not (service.shadow or Users(settings.storage).exist()):
        log.warning("Nobody can open the worklist yet. Run `eyescribe user add NAME`.")
    return service


def require_gate(metadata: BundleMetadata, reference: str) -> None:
    """Refuses to draft for signing with a model that is synthetic, or has not passed the gate."""
    if metadata.synthetic or not metadata.passed_gate:
        why = "learned from synthetic data" if metadata.synthetic else "has not passed the gate"
        raise InputError(
            f"{reference} {why}, so it may not draft reports for signing. Name a model that passed "
            "`eyescribe promote` without --force, or try this one with --shadow."
        )


def check_archive(service: Service) -> None:
    from eyescribe_data.archive.dicomweb import archive_url

    archive_url(str(service.archive))
    if not service.models:
        raise InputError("Name the model that drafts the archive's studies, as NAME@champion.")


class Tls(NamedTuple):
    """Under the names that Ray Serve has for them."""

    ssl_certfile: str
    ssl_keyfile: str


def checked_tls(certificate: Path | None, key: Path | None) -> Tls | None:
    if not (certificate and key):
        if certificate or key:
            raise InputError("TLS needs both --tls-cert and --tls-key. Give the other too.")
        return None
    tls = Tls(str(certificate.absolute()), str(key.absolute()))
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*tls, password="")
    except OSError:
        raise InputError(
            f"Cannot use {certificate} with {key}. Give a certificate and its own key, both as PEM "
            "files that you can read, and the key without a password."
        ) from None
    return tls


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
