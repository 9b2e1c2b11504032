"""`study create`, `serve`, `summary` and `list`."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

import eyescribe
from eyescribe.cli.console import AsJson, Data, Model, Split, Workers, command, open_settings
from eyescribe.cli.services import Port, TlsCertificate, TlsKey

app = typer.Typer(help="Have specialists rate reports in a browser.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(help="The study's name.")]
log = logging.getLogger(__name__)


@app.command()
def create(
    name: Name,
    model: Model,
    data: Data,
    cases: Annotated[int, typer.Option(min=1, help="How many records to sample.")] = 100,
    only: Annotated[
        Literal["quality", "interpretability"] | None, typer.Option(help="One of the two parts.")
    ] = None,
    split: Split = "test",
    seed: Annotated[int, typer.Option(help="Seeds the sample.")] = 0,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Sample cases and write their reports."""
    with command(as_json) as output:
        output.show_result(
            eyescribe.study_create(
                name, model, data, cases=cases, only=only, split=split, seed=seed, workers=workers
            )
        )


@app.command()
def serve(
    name: Name,
    rater: Annotated[
        list[str] | None, typer.Option(help="Give this person a link too; may be repeated.")
    ] = None,
    port: Port = 8100,
    host: Annotated[str, typer.Option(help="An address that raters can reach.")] = "127.0.0.1",
    tls_cert: TlsCertificate = None,
    tls_key: TlsKey = None,
    behind_proxy: Annotated[
        bool, typer.Option("--behind-proxy", help="A proxy in front of it has TLS.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show the rating pages until Ctrl-C. Raters go on where they stopped."""
    with command(as_json) as output:
        import socket
        from contextlib import suppress

        import uvicorn

        from eyescribe.rating.site import Images, build_site
        from eyescribe.rating.store import ReaderStudies
        from eyescribe.serving.preflight import checked_tls
        from eyescribe_data.errors import InputError
        from eyescribe_data.privacy.network import require_tls

        settings, tls = open_settings(), checked_tls(tls_cert, tls_key)
        require_tls(host, bool(tls) or behind_proxy, "--behind-proxy")
        study = ReaderStudies(settings.storage).open(name)
        images, data = Images(study, settings.datasets), study.design.dataset
        kept = images.dataset.manifest.version == data.version
        invited = [*map(study.invite, rater or ([] if study.raters() else ["Rater 1"]))]
        try:
            listener = socket.create_server((host, port))
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Change --port or --host."
            ) from None
        warnings = (
            [] if kept else [f"Version {data.version} is gone: images are {data.name}'s latest."]
        )
        site, secured = build_site(study, images), tls._asdict() if tls else {}
        config = uvicorn.Config(site, log_level="warning", access_log=False, **secured)
        address = f"{'https' if tls else 'http'}://{host}:{port}"
        raters = dict.fromkeys([*invited, *study.raters()])
        links = {one: f"{address}/{study.design.link_of(one)}/" for one in raters}
        output.show(
            {"url": next(iter(links.values())), "links": links, "warnings": warnings},
            "Give each rater their own link. For another rater, add --rater NAME.",
            *(f"{one}: {link}" for one, link in links.items()),
        )
        log.info("Press Ctrl-C to stop.")
        with listener, suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


@app.command()
def summary(
    name: Name,
    out: Annotated[Path | None, typer.Option(help="Also write every rating to a .csv.")] = None,
    as_json: AsJson = False,
) -> None:
    """Means, intervals and agreement between raters, for each part."""
    with command(as_json) as output:
        output.show_result(eyescribe.study_summary(name, out=out))


@app.command("list")
def list_studies(as_json: AsJson = False) -> None:
    """List the studies."""
    with command(as_json) as output:
        output.show_result(eyescribe.study_list())
