"""`predict`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from eyescribe.cli.console import (
    AsJson,
    Model,
    Output,
    Workers,
    command,
    open_settings,
)
from eyescribe.scoring.display import Part, TextTable

if TYPE_CHECKING:
    from eyescribe.inference.bundle import BundleMetadata
    from eyescribe.inference.prediction import Prediction
    from eyescribe_data.record import Eye, Split

Table = dict[str, list[Any]]
SHOWN = 8
"""The likeliest findings."""
NO_DRAFT = "No draft. To get one all the same, add --anyway."

Keywords = Annotated[
    str, typer.Option(help="Keywords or findings between commas; else they are predicted.")
]
EyeName = Annotated[str, typer.Option(help="left or right: the eye that the images are of.")]
FlowValues = Annotated[str, typer.Option(help="Nine values between commas, or JSON.")]
Anyway = Annotated[
    bool, typer.Option("--anyway", help="Also for unfamiliar images, or more than training had.")
]


def predict(
    model: Model,
    images: Annotated[
        list[Path] | None, typer.Argument(help="One record's images, or a folder of records.")
    ] = None,
    eye: EyeName = "",
    keywords: Keywords = "",
    flow: FlowValues = "",
    statement: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TOPIC=TEXT", help="Your statement for a topic; no TEXT leaves it out."
        ),
    ] = None,
    data: Annotated[str | None, typer.Option(help="Write for a whole dataset instead.")] = None,
    split: Annotated[
        Literal["train", "val", "test"] | None, typer.Option(help="Only this split of --data.")
    ] = None,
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
        from eyescribe_data.fields import parse_eye

        side = parse_eye(eye)
        if side and data:
            raise InputError("A dataset's records have their own eyes. Leave out --eye.")
        if split and not data:
            raise InputError("--split is for a dataset. Name one with --data, or leave it out.")
        many = bool(out or data or any(map(Path.is_dir, images or ())))
        if bool(images) == bool(data) or (data and not out):
            raise InputError("Give one record's images, a folder, or else --data and --out.")
        if many and (keywords or flow or statement):
            raise InputError(
                "--keywords, --flow and --statement are for one record. Leave them out."
            )
        if out:
            check_destination(out)
        if data:
            _show_table(*_of_dataset(model, data, split, anyway, workers), out, output)
        elif many:
            _show_table(*_of_files(model, images or [], anyway, side), out, output)
        else:
            chosen = {one.partition("=")[0]: one.partition("=")[2] for one in statement or ()}
            _predict_record(model, images or [], keywords, flow, anyway, side, chosen, output)


def _predict_record(
    model: str,
    images: list[Path],
    keywords: str,
    flow: str,
    anyway: bool,
    eye: "Eye | None",
    chosen: dict[str, str],
    output: Output,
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
    [draft] = loaded.draft([loaded.query(contents, phrases, readings, anyway, eye, chosen)])
    output.show(asdict(draft.prediction), *_readable(draft.prediction))


def _readable(prediction: "Prediction") -> list[Part]:
    triage: list[Part] = [f"Triage: {prediction.triage}"] if prediction.triage else []
    if prediction.abstained:
        return [NO_DRAFT, *triage]
    parts: list[Part] = [prediction.report] if prediction.report is not None else []
    parts += triage
    if prediction.statements:
        parts.append(_statement_table(prediction))
    if findings := prediction.findings:
        shown = [f for n, f in enumerate(findings) if n < SHOWN or f.stated or f.check]
        rows = [
            [f.finding, f"{f.probability:.0%}", "yes" * f.stated, "check" * f.check] for f in shown
        ]
        parts.append(TextTable(["Finding", "Probability", "Stated", ""], rows))
        others = ", ".join(sorted(f.finding for f in findings if f not in shown))
        parts.append(
            f"It also knows {others}, and no other finding."
            if others
            else "It knows no other finding."
        )
    elif (source := prediction.keyword_source) and not prediction.statements:
        parts.append(f"{source.title()} keywords: {', '.join(prediction.keywords) or 'none'}")
    parts += [f"Grade of {name}: {band}" for name, band in prediction.grades.items()]
    return parts + [f"To fill in: {' '.join(prediction.blanks)}"] * bool(prediction.blanks)


def _statement_table(prediction: "Prediction") -> TextTable:
    """The draft's statements, and the usual wording for each of its open topics."""
    rows = [
        [
            one.text,
            f"{one.probability:.0%}" if one.basis == "image" else "",
            "yes" if one.stated else "left to you",
        ]
        for one in prediction.statements
        if one.stated or one.offered
    ]
    return TextTable(["Statement", "Probability", "Stated"], rows)


def _of_dataset(
    model: str, data: str, split: "Split | None", anyway: bool, workers: int | None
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
    return reader.table(anyway, split), metadata


def _of_files(
    model: str, paths: list[Path], anyway: bool, eye: "Eye | None"
) -> "tuple[Table, BundleMetadata]":
    from eyescribe.registry.references import find_bundle

    folder = find_bundle(model, open_settings())
    from eyescribe.evaluation.image_files import draft_each, image_files
    from eyescribe.inference import predictor

    files, loaded = image_files(paths), predictor.Model(folder)
    return draft_each(loaded, files, anyway, eye), loaded.metadata


def _show_table(
    table: "Table", metadata: "BundleMetadata", out: Path | None, output: Output
) -> None:
    from eyescribe.evaluation.batch import PROBABILITY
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
        brief = {name: own for name, own in table.items() if not name.startswith(PROBABILITY)}
        output.show(value, TextTable(list(brief), zip(*brief.values(), strict=True)))
