"""`predict` and `explain`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
    from eyescribe.inference.bundle import BundleMetadata
    from eyescribe_data.record import Flow
    from eyescribe_data.store import Dataset

Table = dict[str, list[Any]]
NO_DRAFT = "No draft. To get one all the same, add --anyway."

Images = Annotated[list[Path] | None, typer.Argument(help="One record's images.")]
Keywords = Annotated[str, typer.Option(help="Phrases between commas; else predicted.")]
FlowValues = Annotated[str, typer.Option(help="Nine values between commas, or JSON.")]
Anyway = Annotated[
    bool, typer.Option("--anyway", help="Also for unfamiliar images, or more than training had.")
]


def predict(
    model: Model,
    images: Annotated[
        list[Path] | None, typer.Argument(help="One record's images, or a folder of records.")
    ] = None,
    keywords: Keywords = "",
    flow: FlowValues = "",
    data: Annotated[str | None, typer.Option(help="Write for a whole dataset instead.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="A .csv or .parquet file, with a row an image or record.")
    ] = None,
    anyway: Anyway = False,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Write a report for one record's images, for each image of a folder, or for a dataset."""
    with command(as_json) as output:
        from eyescribe_data.documents import check_destination
        from eyescribe_data.errors import InputError

        many = bool(out or data or any(map(Path.is_dir, images or ())))
        if bool(images) == bool(data) or (data and not out):
            raise InputError("Give one record's images, a folder, or else --data and --out.")
        if many and (keywords or flow):
            raise InputError("--keywords and --flow are for one record. Leave them out.")
        if out:
            check_destination(out)
        if data:
            _show_table(*_of_dataset(model, data, anyway, workers), out, output)
        elif many:
            _show_table(*_of_files(model, images or [], anyway), out, output)
        else:
            _predict_record(model, images or [], keywords, flow, anyway, output)


def _predict_record(
    model: str, images: list[Path], keywords: str, flow: str, anyway: bool, output: Output
) -> None:
    from eyescribe.inference.bundle import read_metadata
    from eyescribe.inference.warnings import check_image_count
    from eyescribe.registry.references import find_bundle
    from eyescribe_data.fields import parse_flow, parse_keywords
    from eyescribe_data.images import MAX_IMAGES, read_image

    phrases, readings = parse_keywords(keywords), parse_flow(flow)
    contents = [read_image(path) for path in images[: MAX_IMAGES + 1]]
    folder = find_bundle(model, open_settings())
    if not anyway:
        check_image_count(read_metadata(folder), len(images))

    from eyescribe.inference import predictor

    loaded = predictor.Model(folder)
    prediction = loaded.draft([loaded.query(contents, phrases, readings, anyway)])[0].prediction
    lines = [prediction.report] if prediction.report is not None else []
    if source := prediction.keyword_source:
        lines.append(f"{source.title()} keywords: {', '.join(prediction.keywords) or 'none'}")
    output.show(asdict(prediction), *([NO_DRAFT] if prediction.abstained else lines))


def _of_dataset(
    model: str, data: str, anyway: bool, workers: int | None
) -> "tuple[Table, BundleMetadata]":
    from eyescribe.data.datasets import open_dataset
    from eyescribe.inference.bundle import for_model, read_metadata
    from eyescribe.registry.references import find_bundle

    settings = open_settings()
    dataset = open_dataset(settings.datasets, data)
    folder = find_bundle(model, settings)
    metadata = read_metadata(folder)
    from eyescribe.evaluation.batch import open_reader

    reader = open_reader(folder, for_model(dataset, metadata), settings, workers)
    return reader.table(anyway), metadata


def _of_files(model: str, paths: list[Path], anyway: bool) -> "tuple[Table, BundleMetadata]":
    from eyescribe.registry.references import find_bundle

    folder = find_bundle(model, open_settings())
    from eyescribe.evaluation.image_files import draft_each, image_files
    from eyescribe.inference import predictor

    files, loaded = image_files(paths), predictor.Model(folder)
    return draft_each(loaded, files, anyway), loaded.metadata


def _show_table(
    table: "Table", metadata: "BundleMetadata", out: Path | None, output: Output
) -> None:
    from eyescribe.inference.warnings import model_warnings
    from eyescribe_data.documents import write_table

    records, abstained = len(table["abstained"]), sum(table["abstained"])
    warnings = model_warnings(metadata)
    if abstained:
        warnings.append(f"{abstained} row(s) have no draft. The column `warnings` says why.")
    value: dict[str, Any] = {"records": records, "abstained": abstained, "warnings": warnings}
    if out:
        write_table(out, table)
        output.show(value | {"path": str(out.resolve())}, f"Wrote {records} rows to {out}")
    else:
        rows = list(zip(*table.values(), strict=True))
        value["rows"] = [dict(zip(table, row, strict=True)) for row in rows]
        output.show(value, TextTable(list(table), rows))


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
    anyway: Anyway = False,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Show what each word of a report attends to, or measure whether that matters."""
    with command(as_json) as output:
        from eyescribe.data.datasets import open_dataset, sample
        from eyescribe.evaluation.unseen import unseen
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
            _explain_record(bundle, contents, phrases, used, anyway, out, output)
            return

        dataset, loaded = for_scoring(dataset, metadata, split), load_lexicon(lexicon)
        dataset, _, left_out = unseen(dataset, split, [metadata], settings.datasets)
        from eyescribe.evaluation.batch import open_reader
        from eyescribe.explanation.measures import measure

        entries = sample(dataset.reported(split), records, seed=0)
        measures = measure(open_reader(bundle, dataset, settings, workers), entries, loaded)
        about = {"dataset": dataset.manifest.reference, "split": split}
        heading = f"{dataset.manifest.label}, {len(entries)} {split} records"
        warnings = {"warnings": [*measures.warnings, *left_out]}
        output.show(about | asdict(measures) | warnings, heading, *_tables(measures))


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
    anyway: bool,
    out: Path | None,
    output: Output,
) -> None:
    from eyescribe.explanation import attention, figure
    from eyescribe.inference import predictor

    model = predictor.Model(bundle)
    query = model.query(images, keywords, flow, anyway)
    [draft] = model.draft([query])
    if draft.prediction.abstained:
        output.show(asdict(draft.prediction), NO_DRAFT)
        return
    result = attention.explain(model, query, draft)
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
    extras: dict[str, Any] = {"figure": out and str(out.resolve()), "abstained": False}
    extras |= {"warnings": draft.prediction.warnings}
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
