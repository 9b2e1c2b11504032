"""`predict`: drafts for one record, a folder or a dataset."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from eyescribe.api.calls import Files, checked, listed, open_settings, optional_path, paths
from eyescribe.data.datasets import open_dataset
from eyescribe.inference.bundle import BundleMetadata, for_model, read_metadata
from eyescribe.inference.prediction import Prediction
from eyescribe.inference.warnings import check_image_count, model_warnings
from eyescribe.registry.references import find_bundle
from eyescribe.scoring.display import Part, Shown, TextTable
from eyescribe_data.documents import check_destination, write_table
from eyescribe_data.errors import InputError
from eyescribe_data.fields import parse_eye, parse_flow, parse_keywords
from eyescribe_data.images import MAX_IMAGES, read_image
from eyescribe_data.record import Eye, Split

Table = dict[str, list[Any]]


SHOWN = 8
"""The likeliest findings."""


NO_DRAFT = "No draft. To get one all the same, add --anyway."


@checked
def predict(
    model: str | Path,
    images: Files | None = None,
    *,
    eye: str = "",
    keywords: str = "",
    flow: str = "",
    statement: str | Sequence[str] | None = None,
    data: str | None = None,
    split: Split | None = None,
    out: str | Path | None = None,
    anyway: bool = False,
    workers: PositiveInt | None = None,
) -> Shown:
    """Write a report for one record's images, for each image of a folder, or for a dataset."""
    model, images, out = str(model), paths(images), optional_path(out)

    side = parse_eye(eye)
    if side and data:
        raise InputError("A dataset's records have their own eyes. Leave out --eye.")
    if split and not data:
        raise InputError("--split is for a dataset. Name one with --data, or leave it out.")
    many = bool(out or data or any(map(Path.is_dir, images)))
    if bool(images) == bool(data) or (data and not out):
        raise InputError("Give one record's images, a folder, or else --data and --out.")
    if many and (keywords or flow or statement):
        raise InputError("--keywords, --flow and --statement are for one record. Leave them out.")
    if out:
        check_destination(out)
    if data:
        return _as_result(*_of_dataset(model, data, split, anyway, workers), out)
    if many:
        return _as_result(*_of_files(model, images, anyway, side), out)
    chosen = {one.partition("=")[0]: one.partition("=")[2] for one in listed(statement)}
    return _predict_record(model, images, keywords, flow, anyway, side, chosen)


def _predict_record(
    model: str,
    images: list[Path],
    keywords: str,
    flow: str,
    anyway: bool,
    eye: Eye | None,
    chosen: dict[str, str],
) -> Shown:

    phrases, readings = parse_keywords(keywords), parse_flow(flow)
    contents = [read_image(path) for path in images[: MAX_IMAGES + 1]]
    folder = find_bundle(model, open_settings())
    if not anyway:
        check_image_count(read_metadata(folder), len(images))

    from eyescribe.inference import predictor

    loaded = predictor.Model(folder)
    [draft] = loaded.draft([loaded.query(contents, phrases, readings, anyway, eye, chosen)])
    return Shown(asdict(draft.prediction), *_readable(draft.prediction))


def _readable(prediction: Prediction) -> list[Part]:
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


def _statement_table(prediction: Prediction) -> TextTable:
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
    model: str, data: str, split: Split | None, anyway: bool, workers: int | None
) -> tuple[Table, BundleMetadata]:

    settings = open_settings()
    dataset = open_dataset(settings.datasets, data)
    folder = find_bundle(model, settings)
    metadata = read_metadata(folder)
    from eyescribe.evaluation.batch import open_reader

    reader = open_reader(folder, for_model(dataset, metadata), settings, workers)
    return reader.table(anyway, split), metadata


def _of_files(
    model: str, paths: list[Path], anyway: bool, eye: Eye | None
) -> tuple[Table, BundleMetadata]:

    folder = find_bundle(model, open_settings())
    from eyescribe.evaluation.image_files import draft_each, image_files
    from eyescribe.inference import predictor

    files, loaded = image_files(paths), predictor.Model(folder)
    return draft_each(loaded, files, anyway, eye), loaded.metadata


def _as_result(table: Table, metadata: BundleMetadata, out: Path | None) -> Shown:
    from eyescribe.evaluation.batch import PROBABILITY

    records, abstained = len(table["abstained"]), sum(table["abstained"])
    warnings = model_warnings(metadata)
    if abstained:
        warnings.append(f"{abstained} row(s) have no draft. The column `warnings` says why.")
    value: dict[str, Any] = {"records": records, "abstained": abstained, "warnings": warnings}
    if out:
        write_table(out, table)
        return Shown(value | {"path": str(out.resolve())}, f"Wrote {records} rows to {out}")
    rows = list(zip(*table.values(), strict=True))
    value["rows"] = [dict(zip(table, row, strict=True)) for row in rows]
    brief = {name: own for name, own in table.items() if not name.startswith(PROBABILITY)}
    return Shown(value, TextTable(list(brief), zip(*brief.values(), strict=True)))
