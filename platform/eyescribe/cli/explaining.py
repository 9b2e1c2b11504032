"""`explain`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eyescribe.cli.console import (
    AsJson,
    Model,
    Output,
    Split,
    Workers,
    command,
    open_settings,
    table,
)
from eyescribe.cli.inference import FlowValues, Images, Keywords, open_reader
from eyescribe.cli.scoring import LexiconName
from eyescribe.scoring.labels import number, with_interval

if TYPE_CHECKING:
    from eyescribe.explanation.measures import Contrast, Measures
    from eyescribe_data.record import Flow
    from eyescribe_data.store import Dataset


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
        from eyescribe.bundle import read_card
        from eyescribe.corpus import for_scoring, sample
        from eyescribe.references import find_bundle
        from eyescribe.synthetic import open_dataset
        from eyescribe_data.errors import InputError
        from eyescribe_data.fields import parse_flow, parse_keywords
        from eyescribe_data.findings.lexicon import load_lexicon
        from eyescribe_data.images import read_image
        from eyescribe_data.spreadsheets import check_destination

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
        card = read_card(bundle)
        if one_record or not dataset:
            # A record's stored flow is not the user's choice, so its being unused is no news.
            used = readings if flow or card.flow else None
            _explain_record(bundle, contents, phrases, used, out, output)
            return

        dataset, loaded = for_scoring(dataset, card, split), load_lexicon(lexicon)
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
    from eyescribe import predictor
    from eyescribe.caveats import of_record
    from eyescribe.explanation import attention, figure

    model = predictor.Model(bundle)
    query = model.query(images, keywords, flow)
    result = attention.explain(model, query, model.infer([query])[0])
    lines: list[object] = [result.report]
    weights = result.keyword_weights | {k.upper(): v for k, v in result.artery_weights.items()}
    if weights:
        lines.append(table(["", "Mean attention"], [[k, number(v)] for k, v in weights.items()]))
    if out:
        note = model.card.recipe.name + ", trained on synthetic data" * model.card.dataset.synthetic
        if result.keyword_source:
            note += f", from {result.keyword_source} keywords"
        figure.draw(result, images, f"{note}:", out)
    lines.append(f"Figure: {out}" if out else "For the maps, add --out FILE.png or --json.")
    warnings = [*map(str, of_record(model.card, model.outliers(query.features), keywords, flow))]
    extras = {"figure": out and str(out.resolve()), "warnings": warnings}
    output.show(asdict(result) | extras, *lines)


def _tables(measures: "Measures") -> list[object]:
    def cells(name: str, row: "Contrast") -> list[object]:
        means = (with_interval(mean.value, mean.interval) for mean in (row.attended, row.control))
        gain = with_interval(row.gain.value, row.gain.interval, "+")
        return [name.replace("_", " "), row.count, *means, gain, number(row.gain.p)]

    parts: list[object] = [
        f"Fall in a word's probability when {measures.masked_share:.0%} of the patches are hidden",
        table(
            ["", "Words", "The most attended", "Random ones", "Difference", "p"],
            [cells(*item) for item in measures.masking.items()],
        ),
    ]
    if measures.pointing:
        header = ["Against", "Findings", "Peak in the box", "Chance", "Difference", "p"]
        parts += [table(header, [cells(*item) for item in measures.pointing.items()])]
    return parts
