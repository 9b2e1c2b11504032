"""`study create`, `serve`, `summary` and `list`."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from eyescribe.cli.console import AsJson, Data, Model, Split, Workers, command, open_settings
from eyescribe.cli.services import Port, TlsCertificate, TlsKey
from eyescribe.scoring.display import Part, TextTable, number, with_interval

if TYPE_CHECKING:
    from eyescribe.rating.summary import PartSummary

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
        from eyescribe.data.datasets import open_dataset, sample
        from eyescribe.evaluation.unseen import unseen
        from eyescribe.inference.bundle import for_scoring, read_metadata
        from eyescribe.rating.store import ReaderStudies
        from eyescribe.registry.references import find_model

        settings = open_settings()
        studies = ReaderStudies(settings.storage)
        studies.check_free(name)
        dataset, source = open_dataset(settings.datasets, data), find_model(model, settings)
        bundle = source.fetch(settings)
        metadata = read_metadata(bundle)
        dataset = for_scoring(dataset, metadata, split)
        dataset, _, left_out = unseen(dataset, split, [metadata], settings.datasets)

        from eyescribe.evaluation.batch import open_reader
        from eyescribe.rating.creation import design_study, parts_for

        parts, entries = parts_for(metadata, only), sample(dataset.reported(split), cases, seed)
        reader = open_reader(bundle, dataset, settings, workers)
        label = f"{source.name} version {source.version}" if source.version else model
        design = design_study(name, label, reader, entries, parts, seed, left_out)
        studies.add(design)

        warnings = list(design.warnings)
        if len(entries) < cases:
            warnings.append(f"The {split} split has only {len(entries)} reports, so all are used.")
        if not only and len(parts) == 1:
            warnings.append("The model reads no keywords, so there is no interpretability part.")
        items = len(design.items())
        output.show(
            {"name": name, "cases": len(entries), "parts": parts, "items": items}
            | {"warnings": warnings},
            f"{name}: {len(entries)} cases, for {' and '.join(parts)}. Each rater gives {items} "
            f"ratings. Next: eyescribe study serve {name} --rater NAME",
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
        from eyescribe.rating.store import ReaderStudies
        from eyescribe.rating.summary import summarise
        from eyescribe.scoring.bootstrap import few_patients
        from eyescribe_data.documents import check_destination, to_csv, write_file

        study = ReaderStudies(open_settings().storage).open(name)
        design, ratings = study.design, study.ratings()
        if out:
            check_destination(out, [".csv"])
            header = ["rater", "case", "part", "condition", "score", "time"]
            rows = (rating.model_dump(mode="json") for rating in ratings)
            write_file(out, to_csv(header, ([row[key] for key in header] for row in rows)))
        parts = {part: summarise(design, ratings, part) for part in design.parts}
        rated = {rating.case for rating in ratings}
        patients = len({case.whose for case in design.cases if case.id in rated})
        data = design.dataset.reference
        output.show(
            {"name": name, "model": design.model, "dataset": data, "cases": len(design.cases)}
            | {part: asdict(one) for part, one in parts.items()}
            | {"warnings": design.warnings + (few_patients(patients) if patients else [])},
            f"{name}: {design.model} on {len(design.cases)} {design.split} cases of {data}. "
            "In brackets, 95% intervals.",
            *(shown for part, one in parts.items() for shown in _readable(part, one)),
        )


def _readable(part: str, one: "PartSummary") -> list[Part]:
    if not one.raters:
        return [f"{part.title()}: no ratings yet."]
    names = [condition.replace("_", " ") for condition in one.conditions]
    gap, agreement = one.difference, one.agreement
    lines = [
        [name, mean.ratings, with_interval(mean.mean, mean.interval), ""]
        for name, mean in zip(names, one.conditions.values(), strict=True)
    ]
    difference = with_interval(gap.value, gap.interval, "+")
    lines.append([f"{names[1]} minus {names[0]}", one.pairs, difference, number(gap.p)])
    raters = [
        [name, f"{rater.rated} of {rater.of}", *map(number, rater.means.values())]
        for name, rater in one.raters.items()
    ]
    return [
        TextTable([part.title(), "Ratings", "Mean", "p"], lines),
        TextTable(["Rater", "Rated", *names], raters),
        "Agreement, Krippendorff's ordinal α: "
        + with_interval(agreement.value, agreement.interval),
    ]


@app.command("list")
def list_studies(as_json: AsJson = False) -> None:
    """List the studies."""
    with command(as_json) as output:
        from eyescribe.rating.store import ReaderStudies

        studies, rows = ReaderStudies(open_settings().storage), []
        for study in map(studies.open, studies.names()):
            design, ratings = study.design, study.ratings()
            rows.append(
                {"name": design.name, "model": design.model, "cases": len(design.cases)}
                | {"raters": len({rating.rater for rating in ratings}), "ratings": len(ratings)}
            )
        header = ["Study", "Model", "Cases", "Raters", "Ratings"]
        output.show({"studies": rows}, TextTable(header, [[*row.values()] for row in rows]))
