"""`import`, and `dataset` with its subcommands."""

from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import typer

import eyescribe
from eyescribe.cli.console import (
    AsJson,
    Encoding,
    Gallery,
    Modality,
    Workers,
    command,
    day_option,
)

Name = Annotated[str, typer.Option(help="The dataset to add a version to.")]
Language = Annotated[
    Literal["en", "zh"] | None, typer.Option(help="By default, that of the reports.")
]
Dictionary = Annotated[Path | None, typer.Option(help="Chinese terms, one a line.")]
Append = Annotated[bool, typer.Option("--append", help="Keep the latest version's records too.")]
Replace = Annotated[bool, typer.Option("--replace", help="Do without them, however many.")]
KeyFile = Annotated[
    Path | None, typer.Option(help="The pseudonyms' secret; by default one in EYESCRIBE_HOME.")
]
Source = Annotated[
    str | None, typer.Option(help="Whose patient ids these are; by default `own`, your hospital.")
]
SkipBadRows = Annotated[
    bool, typer.Option("--skip-bad-rows", help="Store the rest even if over 5% are bad.")
]
SkipNameCheck = Annotated[
    bool, typer.Option("--skip-name-check", help="Store images unchecked for printed names.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say what it affects.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]
FileWorkers = Annotated[
    int | None, typer.Option(min=1, help="Ray Data workers; 1 needs no Ray. By default by size.")
]

app = typer.Typer(help="Build, inspect, export and delete datasets.", no_args_is_help=True)

Reference = Annotated[str, typer.Argument(help="NAME or NAME@VERSION.", metavar="DATASET")]


def import_data(
    files: Annotated[
        list[str],
        typer.Argument(
            help="JSON, JSON Lines, CSV, TSV or Excel; a folder of those, of images or of DICOM "
            "files; or an archive, as dicomweb+URL."
        ),
    ],
    name: Name,
    source: Source = None,
    sheet: Annotated[str | None, typer.Option(help="Of a workbook that has several.")] = None,
    images: Annotated[
        Path | None, typer.Option(help="Image folder; by default the table's.")
    ] = None,
    flow: Annotated[
        Path | None, typer.Option(help="A blood-flow table, by ultrasound number.")
    ] = None,
    spec: Annotated[Path | None, typer.Option(help="YAML that maps other headers.")] = None,
    language: Language = None,
    dictionary: Dictionary = None,
    encoding: Encoding = "utf-8",
    eye_from_name: Annotated[
        bool | None, typer.Option(help="NUMBER_1.jpg is a left eye, and NUMBER_2.jpg a right.")
    ] = None,
    flow_for_both_eyes: Annotated[
        bool, typer.Option("--flow-for-both-eyes", help="If blood flow names no eye.")
    ] = False,
    ignore: Annotated[
        list[str] | None, typer.Option(help="A column to leave out; may be repeated.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(help="A column to keep though it looks personal; likewise.")
    ] = None,
    split: Annotated[
        Literal["stated", "patient", "random", "test"] | None,
        typer.Option(
            help="stated (the default): as the file says, else by patient. patient: always by "
            "patient. random: by record, as in the papers. test: all for testing."
        ),
    ] = None,
    split_seed: Annotated[int | None, typer.Option(help="By default 0.")] = None,
    append: Append = False,
    replace: Replace = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Store nothing if a row is bad.")
    ] = False,
    skip_bad_rows: SkipBadRows = False,
    skip_name_check: SkipNameCheck = False,
    rejects: Annotated[Path | None, typer.Option(help="List bad rows in this .csv.")] = None,
    reports: Annotated[
        Path | None, typer.Option(help="For DICOM: a table of reports by accession number.")
    ] = None,
    since: Annotated[date | None, day_option("For DICOM: the first day.")] = None,
    until: Annotated[date | None, day_option("For DICOM: the last day.")] = None,
    modality: Modality = None,
    key: KeyFile = None,
    workers: FileWorkers = None,
    as_json: AsJson = False,
) -> None:
    """Turn your files into a dataset version."""
    with command(as_json) as output:
        result = eyescribe.import_data(
            files,
            name,
            source=source,
            sheet=sheet,
            skip_name_check=skip_name_check,
            images=images,
            flow=flow,
            spec=spec,
            language=language,
            dictionary=dictionary,
            encoding=encoding,
            eye_from_name=eye_from_name,
            split=split,
            split_seed=split_seed,
            flow_for_both_eyes=flow_for_both_eyes,
            ignore=ignore,
            keep=keep,
            append=append,
            replace=replace,
            strict=strict,
            skip_bad_rows=skip_bad_rows,
            rejects=rejects,
            reports=reports,
            since=since,
            until=until,
            modality=modality,
            key=key,
            workers=workers,
        )
        output.show_result(result)


def build(
    raw: Annotated[Path, typer.Argument(help="A folder of scanner frames and reports.")],
    name: Name,
    review: Annotated[
        Path | None, typer.Option(help="For the page and your corrections; by default in the home.")
    ] = None,
    boxes: Annotated[Path | None, typer.Option(help="A table of crops to use instead.")] = None,
    abbreviations: Annotated[
        Path | None, typer.Option(help="By default abbreviations.yaml in the review folder.")
    ] = None,
    per: Annotated[Literal["image", "eye"], typer.Option(help="What makes a record.")] = "image",
    key: KeyFile = None,
    append: Append = False,
    replace: Replace = False,
    skip_name_check: SkipNameCheck = False,
    source: Source = None,
    language: Language = None,
    dictionary: Dictionary = None,
    encoding: Encoding = "utf-8",
    split: Annotated[
        Literal["patient", "random"], typer.Option(help="random: by record, as in the paper.")
    ] = "patient",
    split_seed: Annotated[int, typer.Option()] = 0,
    workers: FileWorkers = None,
    as_json: AsJson = False,
) -> None:
    """Screen, crop, read and de-identify a hospital's raw ultrasound export."""
    with command(as_json) as output:
        output.show_result(
            eyescribe.dataset_build(
                raw,
                name,
                review=review,
                boxes=boxes,
                abbreviations=abbreviations,
                per=per,
                key=key,
                append=append,
                replace=replace,
                skip_name_check=skip_name_check,
                source=source,
                language=language,
                dictionary=dictionary,
                encoding=encoding,
                split=split,
                split_seed=split_seed,
                workers=workers,
            )
        )


@app.command("list")
def list_datasets(as_json: AsJson = False) -> None:
    """List every version of every dataset."""
    with command(as_json) as output:
        output.show_result(eyescribe.dataset_list())


@app.command()
def stats(
    reference: Reference,
    out: Annotated[Path | None, typer.Option(help="Also write this .html page.")] = None,
    lexicon: Annotated[
        str | None, typer.Option(help="Count this lexicon's findings instead of keywords.")
    ] = None,
    gallery: Gallery = True,
    as_json: AsJson = False,
) -> None:
    """Count patients, eyes, tokens, findings, report lengths and blood flow."""
    with command(as_json) as output:
        output.show_result(
            eyescribe.dataset_stats(reference, out=out, lexicon=lexicon, gallery=gallery)
        )


@app.command()
def template(
    reference: Reference,
    out: Annotated[Path | None, typer.Option(help="Write it to this new .yaml file.")] = None,
    lexicon: Annotated[
        str | None, typer.Option(help="A lexicon that marks the urgent statements.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find the topics and statements that a dataset's reports are made of."""
    with command(as_json) as output:
        output.show_result(eyescribe.dataset_template(reference, out=out, lexicon=lexicon))


@app.command()
def audit(
    reference: Reference,
    model: Annotated[str, typer.Option(help="A bundle folder, a run id or NAME@ALIAS.")],
    out: Annotated[Path | None, typer.Option(help="Write them to this new .csv file.")] = None,
    share: Annotated[float, typer.Option(help="The share of labelled records to list.")] = 0.2,
    unlabelled: Annotated[int, typer.Option(help="How many unlabelled records to list.")] = 100,
    folds: Annotated[int, typer.Option(help="For a dataset that the model learned from.")] = 3,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """List the labels that are most likely wrong, and the images most worth labelling."""
    with command(as_json) as output:
        output.show_result(
            eyescribe.dataset_audit(
                reference,
                model,
                out=out,
                share=share,
                unlabelled=unlabelled,
                folds=folds,
                workers=workers,
            )
        )


@app.command()
def relabel(
    name: Annotated[str, typer.Argument(help="The dataset.")],
    file: Annotated[Path, typer.Argument(help="The edited sheet of `dataset audit`.")],
    change_test: Annotated[
        bool, typer.Option("--change-test", help="Also change the labels of test records.")
    ] = False,
    encoding: Encoding = "utf-8",
    as_json: AsJson = False,
) -> None:
    """Store a spreadsheet's corrected labels as a new version."""
    with command(as_json) as output:
        output.show_result(
            eyescribe.dataset_relabel(name, file, change_test=change_test, encoding=encoding)
        )


@app.command()
def example(
    folder: Annotated[Path, typer.Argument(help="Where to write them.")],
    records: Annotated[int, typer.Option(min=1, max=100_000)] = 300,
    language: Annotated[Literal["en", "zh"], typer.Option()] = "en",
    as_json: AsJson = False,
) -> None:
    """Write a spreadsheet and scans of synthetic patients, to practise on."""
    with command(as_json) as output:
        output.show_result(eyescribe.dataset_example(folder, records=records, language=language))


@app.command()
def export(
    reference: Reference,
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    as_json: AsJson = False,
) -> None:
    """Write annotation.json, the images and a blood-flow table, which `import` reads back."""
    with command(as_json) as output:
        output.show_result(eyescribe.dataset_export(reference, out))


@app.command()
def withdraw(
    name: Annotated[str, typer.Argument(help="A dataset.")],
    patient: Annotated[
        list[str] | None, typer.Option(help="A patient id; may be repeated.")
    ] = None,
    corrections: Annotated[
        list[Path] | None, typer.Option(help="Another folder of saved corrections to search.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(help="Whose id it is, where several sources have it.")
    ] = None,
    key: KeyFile = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Erase a patient from every version and all that came of it, and keep them out."""
    with command(as_json) as output:
        output.show_result(
            eyescribe.dataset_withdraw(
                name,
                patient=patient,
                corrections=corrections,
                source=source,
                key=key,
                dry_run=dry_run,
                yes=yes,
            )
        )


@app.command("source")
def state_source(
    name: Annotated[str, typer.Argument(help="A dataset.")],
    source: Annotated[str, typer.Argument(help="`own` for your hospital, or another's name.")],
    as_json: AsJson = False,
) -> None:
    """Say whose patient ids a dataset has, if it was imported before `--source` existed."""
    with command(as_json) as output:
        output.show_result(eyescribe.dataset_source(name, source))


@app.command()
def delete(
    reference: Annotated[str, typer.Argument(help="NAME@VERSION.", metavar="VERSION")],
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Remove a version with its caches for good, and list the models trained on it."""
    with command(as_json) as output:
        output.show_result(eyescribe.dataset_delete(reference, dry_run=dry_run, yes=yes))
