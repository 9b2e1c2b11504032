"""`predict` and `explain`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eyescribe.cli.console import (
    AsJson,
    LexiconName,
    Model,
    Output,
    Split,
    Workers,
    command,
    open_settings,
)
from eyescribe.scoring.display import Part, TextTable, number, with_interval

if TYPE_CHECKING:
    from eyescribe.explanation.measures import Contrast, Measures
    from eyescribe_data.record import Flow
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
    from eyescribe.inference.warnings import of_record
    from eyescribe.registry.references import find_bundle
    from eyescribe_data.fields import parse_flow, parse_keywords
    from eyescribe_data.images import read_image

    phrases, readings = parse_keywords(keywords), parse_flow(flow)
    contents = [read_image(path) for path in images]
    folder = find_bundle(model, open_settings())

    from eyescribe.inference import predictor

    loaded = predictor.Model(folder)
    query = loaded.query(contents, phrases, readings)
    prediction, unfamiliar = (
        loaded.infer([query])[0].prediction,
        loaded.out_of_distribution(query.features),
    )
    warnings = [*map(str, of_record(loaded.metadata, unfamiliar, phrases, readings))]
    lines = [prediction.report] if prediction.report is not None else []
    if source := prediction.keyword_source:
        lines.append(f"{source.title()} keywords: {', '.join(prediction.keywords)}")
    output.show({**asdict(prediction), "warnings": warnings}, *lines)


def _predict_dataset(model: str, data: str, out: Path, workers: int | None, output: Output) -> None:
    from eyescribe.data.datasets import open_dataset
    from eyescribe.inference.bundle import for_model, read_metadata
    from eyescribe.inference.warnings import model_warnings
    from eyescribe.registry.references import find_bundle
    from eyescribe_data.documents import check_destination, write_table

    check_destination(out)
    settings = open_settings()
    dataset = open_dataset(settings.datasets, data)
    folder = find_bundle(model, settings)
    metadata, records = read_metadata(folder), dataset.manifest.records
    from eyescribe.evaluation.batch import open_reader

    write_table(out, open_reader(folder, for_model(dataset, metadata), settings, workers).table())
    output.show(
        {"records": records, "path": str(out.resolve()), "warnings": model_warnings(metadata)},
        f"Wrote {records} rows to {out}",
    )


def explain(
    model: Model,
    images: Images = None,
    keywords: Keywords = "",
    flow: FlowValues = "",
    data: Annotated[str | None, typer.Option(help="Measure the attention on this dataset.")] = None,
    record: Annotated[
        str | None, typer.Option("--id", help="Or explain this record of it.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A .png, .pdf or .svg for one record.")] = None,
    split: Split = "test",
    records: Annotated[int, typer.Option(min=1, help="Most records to measure on.")] = 200,
    lexicon: LexiconName = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Show what each word of a report attends to, or measure whether that matters."""
    with command(as_json) as output:
        from eyescribe.data.datasets import open_dataset, sample
        from eyescribe.inference.bundle import for_scoring, read_metadata
        from eyescribe.registry.references import find_bundle
        from eyescribe_data.documents import check_destination
        from eyescribe_data.errors import InputError
        from eyescribe_data.fields import parse_flow, parse_keywords
        from eyescribe_data.findings.lexicon import load_lexicon
        from eyescribe_data.images import read_image

        one_record = bool(images or record)
        if bool(images) == bool(data) or (record and not data):
            raise InputError("Give one record's images, or --data and --id, or --data alone.")
        if not one_record and (out or keywords or flow):
            raise InputError("--out, --keywords and --flow are for one record. Add --id.")
        if out:
            check_destination(out, (".png", ".pdf", ".svg"))
        phrases, readings = parse_keywords(keywords), parse_flow(flow)
        contents = [read_image(path) for path in images or ()]
        settings = open_settings()
        dataset = open_dataset(settings.datasets, data) if data else None
        if dataset and record:
            contents, stored_flow = _stored(dataset, record)
            readings = readings or stored_flow
        bundle = find_bundle(model, settings)
        metadata = read_metadata(bundle)
        if one_record or not dataset:
            # A record's stored flow is not the user's choice, so its being unused is no news.
            used = readings if flow or metadata.flow else None
            _explain_record(bundle, contents, phrases, used, out, output)
            return

        dataset, loaded = for_scoring(dataset, metadata, split), load_lexicon(lexicon)
        from eyescribe.evaluation.batch import open_reader
        from eyescribe.explanation.measures import measure

        entries = sample(dataset.reported(split), records, seed=0)
        measures = measure(open_reader(bundle, dataset, settings, workers), entries, loaded)
        about = {"dataset": dataset.manifest.reference, "split": split}
        heading = f"{dataset.manifest.label}, {len(entries)} {split} records"
        output.show(about | asdict(measures), heading, *_tables(measures))


def _stored(dataset: "Dataset", record: str) -> tuple[list[bytes], "Flow | None"]:
    from eyescribe_data.errors import InputError, nearest

    entries = {entry.id: entry for entry in dataset.entries}
    if record not in entries:
        label = dataset.manifest.label
        raise InputError(f"{label} has no record {record}. {nearest(record, entries)}")
    return dataset.shards.take("images", [entries[record].row])[0], entries[record].flow


def _explain_record(
    bundle: Path,
    images: list[bytes],
    keywords: list[str],
    flow: "Flow | None",
    out: Path | None,
    output: Output,
) -> None:
    from eyescribe.explanation import attention, figure
    from eyescribe.inference import predictor
    from eyescribe.inference.warnings import of_record

    model = predictor.Model(bundle)
    query = model.query(images, keywords, flow)
    result = attention.explain(model, query, model.infer([query])[0])
    lines: list[Part] = [result.report]
    weights = result.keyword_weights | {k.upper(): v for k, v in result.artery_weights.items()}
    if weights:
        lines.append(
            TextTable(["", "Mean attention"], [[k, number(v)] for k, v in weights.items()])
        )
    if out:
        note = (
            model.metadata.recipe.name
            + ", trained on synthetic data" * model.metadata.dataset.synthetic
        )
        if result.keyword_source:
            note += f", from {result.keyword_source} keywords"
        figure.draw(result, images, f"{note}:", out)
    lines.append(f"Figure: {out}" if out else "For the maps, add --out FILE.png or --json.")
    warnings = [
        *map(
            str,
            of_record(model.metadata, model.out_of_distribution(query.features), keywords, flow),
        )
    ]
    extras = {"figure": out and str(out.resolve()), "warnings": warnings}
    output.show(asdict(result) | extras, *lines)


def _tables(measures: "Measures") -> list[Part]:
    def cells(name: str, row: "Contrast") -> list[object]:
        means = (with_interval(mean.value, mean.interval) for mean in (row.attended, row.control))
        gain = with_interval(row.gain.value, row.gain.interval, "+")
        return [name.replace("_", " "), row.count, *means, gain, number(row.gain.p)]

    parts: list[Part] = [
        f"Fall in a word's probability when {measures.masked_share:.0%} of the patches are hidden",
        TextTable(
            ["", "Words", "The most attended", "Random ones", "Difference", "p"],
            [cells(*item) for item in measures.masking.items()],
        ),
    ]
    if measures.pointing:
        header = ["Against", "Findings", "Peak in the box", "Chance", "Difference", "p"]
        parts += [TextTable(header, [cells(*item) for item in measures.pointing.items()])]
    return parts
