"""`predict`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eyescribe.cli.console import AsJson, Model, Output, Workers, command, open_settings

if TYPE_CHECKING:
    from eyescribe.evaluation.reading import Reader
    from eyescribe.settings import Settings
    from eyescribe_data.store import Dataset

Images = Annotated[list[Path] | None, typer.Argument(help="One record's images.")]
Keywords = Annotated[str, typer.Option(help="Phrases between commas; else predicted.")]
FlowValues = Annotated[str, typer.Option(help="Nine values between commas, or JSON.")]


def predict(
    model: Model,
    images: Images = None,
    keywords: Keywords = "",
    flow: FlowValues = "",
    data: Annotated[str | None, typer.Option(help="Write for a whole dataset instead.")] = None,
    out: Annotated[Path | None, typer.Option(help="With --data: a .csv or .parquet file.")] = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Write a report for one record's images, or for every record of a dataset."""
    with command(as_json) as output:
        from eyescribe_data.errors import InputError

        if images and not (data or out):
            _predict_record(model, images, keywords, flow, output)
        elif data and out and not (images or keywords or flow):
            _predict_dataset(model, data, out, workers, output)
        else:
            raise InputError("Give one record's images, or else --data and --out.")


def _predict_record(
    model: str, images: list[Path], keywords: str, flow: str, output: Output
) -> None:
    from eyescribe.caveats import of_record
    from eyescribe.references import find_bundle
    from eyescribe_data.fields import parse_flow, parse_keywords
    from eyescribe_data.images import read_image

    phrases, readings = parse_keywords(keywords), parse_flow(flow)
    contents = [read_image(path) for path in images]
    folder = find_bundle(model, open_settings())

    from eyescribe import predictor

    loaded = predictor.Model(folder)
    query = loaded.query(contents, phrases, readings)
    prediction, outliers = loaded.infer([query])[0].prediction, loaded.outliers(query.features)
    warnings = [*map(str, of_record(loaded.card, outliers, phrases, readings))]
    lines = [prediction.report] if prediction.report is not None else []
    if source := prediction.keyword_source:
        lines.append(f"{source.title()} keywords: {', '.join(prediction.keywords)}")
    output.show({**asdict(prediction), "warnings": warnings}, *lines)


def _predict_dataset(model: str, data: str, out: Path, workers: int | None, output: Output) -> None:
    from eyescribe.bundle import read_card
    from eyescribe.caveats import model_warnings
    from eyescribe.corpus import for_model
    from eyescribe.references import find_bundle
    from eyescribe.synthetic import open_dataset
    from eyescribe_data.spreadsheets import check_destination, write_table

    check_destination(out)
    settings = open_settings()
    dataset = open_dataset(settings.datasets, data)
    folder = find_bundle(model, settings)
    card, records = read_card(folder), dataset.manifest.records
    write_table(out, open_reader(folder, for_model(dataset, card), settings, workers).table())
    output.show(
        {"records": records, "path": str(out.resolve()), "warnings": model_warnings(card)},
        f"Wrote {records} rows to {out}",
    )


def open_reader(
    bundle: Path, dataset: "Dataset", settings: "Settings", workers: int | None = None
) -> "Reader":
    from eyescribe import predictor
    from eyescribe.cluster.model_work import spread_reader

    return spread_reader(predictor.Model(bundle, "cpu"), dataset, settings, workers)
