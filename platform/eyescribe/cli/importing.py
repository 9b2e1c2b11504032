"""`import` and `dataset build`: the two ways in."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from eyescribe.cli.console import AsJson, command, open_settings

if TYPE_CHECKING:
    from eyescribe_data.store import Dataset

Name = Annotated[str, typer.Option(help="The dataset to add a version to.")]
Language = Annotated[
    Literal["en", "zh"] | None, typer.Option(help="By default, that of the reports.")
]
Dictionary = Annotated[Path | None, typer.Option(help="Chinese terms, one a line.")]
Encoding = Annotated[str, typer.Option(help="Of text files, such as gbk.")]
Workers = Annotated[
    int | None, typer.Option(min=1, help="Ray Data workers; 1 needs no Ray. By default by size.")
]


def import_data(
    source: Annotated[
        list[Path], typer.Argument(help="JSON, JSON Lines, CSV, TSV or Excel, or their folder.")
    ],
    name: Name,
    images: Annotated[Path | None, typer.Option(help="Image folder; by default SOURCE's.")] = None,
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
    split: Annotated[
        Literal["stated", "patient", "random"] | None,
        typer.Option(
            help="stated (the default): as the file says, else by patient. patient: always by "
            "patient. random: by record, as in the papers."
        ),
    ] = None,
    split_seed: Annotated[int | None, typer.Option(help="By default 0.")] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Store nothing if a row is bad.")
    ] = False,
    rejects: Annotated[Path | None, typer.Option(help="List bad rows in this .csv.")] = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Turn your files into a dataset version."""
    with command(as_json) as output:
        from eyescribe.cluster.file_work import FileWork
        from eyescribe_data.importers.run import import_files, spec_for
        from eyescribe_data.text import read_dictionary

        settings, base = open_settings(), spec_for(source, spec)
        flags = {
            "images": images and images.absolute(),
            "flow": flow and flow.absolute(),
            "language": language,
            "dictionary": dictionary and [*base.dictionary, *read_dictionary(dictionary)],
            "eye_from_name": eye_from_name,
            "split": split,
            "split_seed": split_seed,
        }
        imported = import_files(
            settings.datasets,
            source,
            name,
            spec=base.model_copy(update={k: v for k, v in flags.items() if v is not None}),
            encoding=encoding,
            strict=strict,
            rejects_file=rejects,
            run=FileWork(settings, workers),
        )
        value, summary = described(imported.dataset)
        output.show(
            value
            | {
                "rows": imported.rows,
                "rejected": len(imported.rejects),
                "rejects_file": imported.rejects_file and str(imported.rejects_file),
                "warnings": imported.warnings,
            },
            f"{summary}, {len(imported.rejects)} rejected",
            value["path"],
        )


def build(
    raw: Annotated[Path, typer.Argument(help="A folder of scanner frames and reports.")],
    name: Name,
    review: Annotated[
        Path | None, typer.Option(help="For the page and your corrections; by default NAME-review.")
    ] = None,
    boxes: Annotated[Path | None, typer.Option(help="A table of crops to use instead.")] = None,
    abbreviations: Annotated[
        Path | None, typer.Option(help="By default abbreviations.yaml in the review folder.")
    ] = None,
    per: Annotated[Literal["image", "eye"], typer.Option(help="What makes a record.")] = "image",
    key: Annotated[
        Path | None, typer.Option(help="The pseudonyms' secret; by default one in EYESCRIBE_HOME.")
    ] = None,
    language: Language = None,
    dictionary: Dictionary = None,
    encoding: Encoding = "utf-8",
    split: Annotated[
        Literal["patient", "random"], typer.Option(help="random: by record, as in the paper.")
    ] = "patient",
    split_seed: Annotated[int, typer.Option()] = 0,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Screen, crop, read and de-identify a hospital's raw ultrasound export."""
    with command(as_json) as output:
        from eyescribe.cluster.file_work import FileWork
        from eyescribe_data.building.deidentify import Pseudonyms
        from eyescribe_data.building.run import Options, build_dataset
        from eyescribe_data.text import read_dictionary

        settings = open_settings()
        options = Options(
            review=review or Path(f"{name}-review"),
            pseudonyms=Pseudonyms.load(key) if key else Pseudonyms.kept_in(settings.home),
            boxes=boxes,
            abbreviations=abbreviations,
            per=per,
            language=language,
            dictionary=read_dictionary(dictionary) if dictionary else (),
            encoding=encoding,
            split=split,
            split_seed=split_seed,
        )
        built = build_dataset(settings.datasets, raw, name, options, FileWork(settings, workers))
        value, summary = described(built.dataset)
        counts = built.counts
        output.show(
            value | counts | {"review": str(built.page), "warnings": built.warnings},
            f"{summary}, {counts['held']} items held for review, {counts['excluded']} excluded",
            f"Review: {built.page}",
        )


def described(dataset: "Dataset") -> tuple[dict[str, Any], str]:
    """A new version, for --json and for reading."""
    manifest = dataset.manifest
    with_flow = sum(entry.flow is not None for entry in dataset.entries)
    value = manifest.model_dump(include={"name", "version", "fingerprint", "language", "splits"})
    value |= {"records": manifest.records, "with_blood_flow": with_flow}
    splits = ", ".join(f"{count} {split}" for split, count in manifest.splits.items())
    summary = f"{manifest.label}: {manifest.records} records in {manifest.language} ({splits})"
    flows = f", {with_flow} with blood flow" * bool(with_flow)
    return value | {"path": str(dataset.shards.folder)}, summary + flows
