"""`up` and `serve`: the commands that run until Ctrl-C."""

import logging
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from eyescribe.cli.console import AsJson, command

if TYPE_CHECKING:
    from eyescribe.cluster.servers import Server

MLFLOW_PORT, SERVE_PORT = 5000, 8000

Port = Annotated[int, typer.Option(min=1, max=65535)]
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
        from eyescribe.settings import Settings

        settings = Settings.from_environment()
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
    models: Annotated[list[str] | None, typer.Argument(help="By default every @champion.")] = None,
    port: Port = SERVE_PORT,
    as_json: AsJson = False,
) -> None:
    """Answer HTTP requests on 127.0.0.1 with Ray Serve, until Ctrl-C."""
    with command(as_json) as output:
        from eyescribe.cluster.connection import connect
        from eyescribe.cluster.servers import require_free
        from eyescribe.references import find_served_models
        from eyescribe.settings import Settings

        settings = Settings.from_environment()
        require_free(port, "--port")
        sources = find_served_models(models or (), settings)
        with connect(settings):
            from eyescribe.serving.application import serving

            with serving(sources, port) as url:
                output.show(
                    {"url": url, "models": [source.name for source in sources]},
                    f"Ready at {url}",
                    *(curl_example(url, source.name) for source in sources),
                )
                wait_for_interrupt()


def curl_example(url: str, name: str, image: str = "scan.jpg") -> str:
    return f"  curl -F {shlex.quote(f'image=@{image}')} {url}/v1/models/{quote(name)}/reports"


def wait_for_interrupt(servers: Sequence["Server"] = ()) -> None:
    """Ctrl-C is the usual way to end, so it is no error. A server that dies is."""
    log.info("Press Ctrl-C to stop.")
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(0.5)
            for server in servers:
                server.check()
    log.info("Stopping")
