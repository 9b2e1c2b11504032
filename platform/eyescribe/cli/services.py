"""The commands that run a site: `up`, `doctor`, `serve`, `deploy`, `promote` and `rollback`."""

import logging
import os
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

import eyescribe
from eyescribe.cli.console import (
    USAGE_ERROR,
    AsJson,
    Modality,
    Output,
    Workers,
    command,
    day_option,
    open_settings,
)

if TYPE_CHECKING:
    from eyescribe.cluster.local import Server
    from eyescribe.serving.application import Deployed


MLFLOW_PORT, SERVE_PORT = 5000, 8000

Port = Annotated[int, typer.Option(min=1, max=65535)]
Models = Annotated[list[str] | None, typer.Argument(help="By default every @champion.")]
Host = Annotated[str, typer.Option(help="Any other needs users, or EYESCRIBE_SERVE_TOKEN.")]
Corrections = Annotated[
    Path | None, typer.Option(help="Let clinicians save edited drafts in this folder.")
]
TlsCertificate = Annotated[Path | None, typer.Option(help="Speak HTTPS with this PEM file.")]
TlsKey = Annotated[Path | None, typer.Option(help="That certificate's private key.")]
ArchiveAddress = Annotated[
    str | None, typer.Option(help="Run a pilot: draft the new studies of this DICOMweb URL.")
]
Since = Annotated[date | None, day_option("The pilot's first day of studies.")]
Shadow = Annotated[bool, typer.Option("--shadow", help="Hide the pilot's drafts from everyone.")]
ServiceSettings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Such as batch_size, max_replicas or gpus."),
]

log = logging.getLogger(__name__)


def up(
    mlflow_port: Port = MLFLOW_PORT,
    ray_port: Port = 6379,
    dashboard_port: Port = 8265,
    as_json: AsJson = False,
) -> None:
    """Run a local Ray head and an MLflow server, until Ctrl-C."""
    with command(as_json) as output:
        from eyescribe.cluster import local

        settings = open_settings()
        log.info("Starting MLflow and Ray")
        with local.up(settings, ray_port, dashboard_port, mlflow_port) as (addresses, servers):
            job = _first_job(addresses.dashboard)
            output.show(
                addresses.model_dump(exclude={"format_version"}) | {"job": job},
                f"MLflow:        {addresses.mlflow}",
                f"Ray dashboard: {addresses.dashboard}",
                f"Ready. In another shell: {job}",
            )
            wait_for_interrupt(servers)


def _first_job(dashboard: str) -> str:
    """A job runs in the folder where `up` was started, and only a checkout has jobs/."""
    job = "jobs/tune_cmn.py" if Path("jobs/tune_cmn.py").is_file() else "-- eyescribe tune cmn"
    return f"ray job submit --address {dashboard} {job}"


def serve(
    models: Models = None,
    host: Host = "127.0.0.1",
    port: Port = SERVE_PORT,
    corrections: Corrections = None,
    tls_cert: TlsCertificate = None,
    tls_key: TlsKey = None,
    archive: ArchiveAddress = None,
    modality: Modality = None,
    since: Since = None,
    shadow: Shadow = False,
    assignments: ServiceSettings = None,
    as_json: AsJson = False,
) -> None:
    """Run the page and the HTTP API with Ray Serve, until Ctrl-C."""
    with command(as_json) as output:
        from eyescribe.cluster.connect import connect
        from eyescribe.cluster.local import require_free
        from eyescribe.serving.preflight import bundles_of, checked_service, checked_tls

        settings = open_settings()
        tls = checked_tls(tls_cert, tls_key)
        service = checked_service(
            settings,
            models or (),
            host,
            corrections,
            assignments or (),
            tls,
            archive=archive,
            modality=modality and modality.upper(),
            since=since,
            shadow=shadow,
        )
        require_free(port, "--port")
        bundles_of(service, settings)
        with connect(settings):
            from eyescribe.serving.application import serving

            with serving(service, host, port, tls) as deployed:
                _show(deployed, output)
                wait_for_interrupt()


def deploy(
    models: Models = None,
    host: Host = "127.0.0.1",
    port: Port = SERVE_PORT,
    corrections: Corrections = None,
    tls_cert: TlsCertificate = None,
    tls_key: TlsKey = None,
    archive: ArchiveAddress = None,
    modality: Modality = None,
    since: Since = None,
    shadow: Shadow = False,
    assignments: ServiceSettings = None,
    stop: Annotated[bool, typer.Option("--stop", help="End the service instead.")] = False,
    as_json: AsJson = False,
) -> None:
    """Like `serve`, but on a running cluster, where the service outlives this command."""
    with command(as_json) as output:
        from eyescribe.cluster.connect import connect, require_cluster
        from eyescribe.serving.preflight import bundles_of, checked_service, checked_tls

        settings = open_settings()
        require_cluster(settings)
        if not stop:
            tls = checked_tls(tls_cert, tls_key)
            service = checked_service(
                settings,
                models or (),
                host,
                corrections,
                assignments or (),
                tls,
                archive=archive,
                modality=modality and modality.upper(),
                since=since,
                shadow=shadow,
            )
            for bundle in bundles_of(service, settings):
                from eyescribe.inference.predictor import Model

                Model(bundle, "cpu")  # a damaged one must not replace a service that works
        with connect(settings):
            from eyescribe.serving import application

            if stop:
                stopped = application.stop()
                output.show({"stopped": stopped}, "Stopped." if stopped else "It was not running.")
            else:
                _show(application.deploy(service, host, port, tls), output)


def _show(deployed: "Deployed", output: Output) -> None:
    examples = (curl_example(deployed.url, name) for name in deployed.models)
    output.show(deployed._asdict(), f"Ready at {deployed.url}", *examples)


def curl_example(url: str, name: str, image: str = "scan.jpg") -> str:
    from eyescribe.serving.access import TOKEN_VARIABLE

    token = f' -H "Authorization: Bearer ${TOKEN_VARIABLE}"' * bool(os.environ.get(TOKEN_VARIABLE))
    return (
        f"  curl{token} -F {shlex.quote(f'image=@{image}')} {url}/v1/models/{quote(name)}/reports"
    )


def wait_for_interrupt(servers: Sequence["Server"] = ()) -> None:
    """Ctrl-C is the usual way to end, so it is no error. A server that dies is."""
    log.info("Press Ctrl-C to stop.")
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(0.5)
            for server in servers:
                server.check()
    log.info("Stopping")


def doctor(as_json: AsJson = False) -> None:
    """Check that every node reaches the storage and MLflow, and that its GPUs run the models."""
    with command(as_json) as output:
        output.show_result(result := eyescribe.doctor())
        if not result.ready:
            raise typer.Exit(USAGE_ERROR)


def promote(
    model: Annotated[
        str, typer.Argument(help="NAME for its @candidate, NAME@ALIAS, NAME@VERSION or a run id.")
    ],
    data: Annotated[
        str | None, typer.Option(help="Whose val split to score; by default the model's own.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="For a run id: the registered name.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Whatever the scores. Each draft then says so.")
    ] = False,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Make a model @champion, if it clearly beats a constant and is no worse than the champion."""
    with command(as_json) as output:
        output.show_result(
            eyescribe.promote(model, data=data, name=name, force=force, workers=workers)
        )


def rollback(
    name: Annotated[str, typer.Argument(help="A registered model.")], as_json: AsJson = False
) -> None:
    """Give @champion back to the version that had it before the last promotion."""
    with command(as_json) as output:
        output.show_result(eyescribe.rollback(name))
