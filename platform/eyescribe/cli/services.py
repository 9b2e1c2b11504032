"""`up`, `serve` and `deploy`: the commands that start servers."""

import logging
import os
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from eyescribe.cli.console import AsJson, Output, command, open_settings

if TYPE_CHECKING:
    from eyescribe.cluster.servers import Server
    from eyescribe.serving.deployment import Deployed

MLFLOW_PORT, SERVE_PORT = 5000, 8000

Port = Annotated[int, typer.Option(min=1, max=65535)]
Models = Annotated[list[str] | None, typer.Argument(help="By default every @champion.")]
Host = Annotated[str, typer.Option(help="Any other needs a token in EYESCRIBE_SERVE_TOKEN.")]
Corrections = Annotated[
    Path | None, typer.Option(help="Let clinicians save edited drafts in this folder.")
]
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
        from eyescribe.cluster import up as local

        settings = open_settings()
        log.info("Starting MLflow and Ray")
        with local.up(settings, ray_port, dashboard_port, mlflow_port) as (addresses, servers):
            output.show(
                addresses.model_dump(exclude={"format_version"}),
                f"MLflow:        {addresses.mlflow}",
                f"Ray dashboard: {addresses.dashboard}",
                "Ready. In another shell: ray job submit jobs/tune_cmn.py",
            )
            wait_for_interrupt(servers)


def serve(
    models: Models = None,
    host: Host = "127.0.0.1",
    port: Port = SERVE_PORT,
    corrections: Corrections = None,
    assignments: ServiceSettings = None,
    as_json: AsJson = False,
) -> None:
    """Run the page and the HTTP API with Ray Serve, until Ctrl-C."""
    with command(as_json) as output:
        from eyescribe.cluster.connection import connect
        from eyescribe.cluster.servers import require_free
        from eyescribe.serving.preflight import bundles_of, checked_service

        settings = open_settings()
        service = checked_service(models or (), host, corrections, assignments or ())
        require_free(port, "--port")
        bundles_of(service, settings)
        with connect(settings):
            from eyescribe.serving.deployment import serving

            with serving(service, host, port) as deployed:
                _show(deployed, output)
                wait_for_interrupt()


def deploy(
    models: Models = None,
    host: Host = "127.0.0.1",
    port: Port = SERVE_PORT,
    corrections: Corrections = None,
    assignments: ServiceSettings = None,
    stop: Annotated[bool, typer.Option("--stop", help="End the service instead.")] = False,
    as_json: AsJson = False,
) -> None:
    """Like `serve`, but on a running cluster, where the service outlives this command."""
    with command(as_json) as output:
        from eyescribe.cluster.connection import connect, require_cluster
        from eyescribe.serving.preflight import bundles_of, checked_service

        settings = open_settings()
        require_cluster(settings)
        if not stop:
            service = checked_service(models or (), host, corrections, assignments or ())
            for bundle in bundles_of(service, settings):
                from eyescribe.predictor import Model

                Model(bundle, "cpu")  # a damaged one must not replace a service that works
        with connect(settings):
            from eyescribe.serving import deployment

            if stop:
                stopped = deployment.stop()
                output.show({"stopped": stopped}, "Stopped." if stopped else "It was not running.")
            else:
                _show(deployment.deploy(service, host, port), output)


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
