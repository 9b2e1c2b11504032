"""`import` and `dataset`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from eyescribe.cli.console import AsJson, command, table

dataset_app = typer.Typer(help="Look after stored datasets.", no_args_is_help=True)


def import_data(
    source: Annotated[Path, typer.Argument(help="R2Gen-style JSON, CSV, TSV or Excel.")],
    name: Annotated[str, typer.Option(help="The dataset to add a version to.")],
    images: Annotated[Path | None, typer.Option(help="Image folder; by default SOURCE's.")] = None,
    spec: Annotated[Path | None, typer.Option(help="YAML that maps other headers.")] = None,
    language: Annotated[
        Literal["en", "zh"] | None, typer.Option(help="By default, that of the reports.")
    ] = None,
    dictionary: Annotated[Path | None, typer.Option(help="Chinese terms, one a line.")] = None,
    encoding: Annotated[str, typer.Option(help="Of SOURCE, if it is text.")] = "utf-8",
    as_json: AsJson = False,
) -> None:
    """Turn your files into a dataset version."""
    with command(as_json) as output:
        from eyescribe.settings import Settings
        from eyescribe_data.importers.run import import_file
        from eyescribe_data.importers.spec import load_spec
        from eyescribe_data.text import read_dictionary

        imported = import_file(
            Settings.from_environment().datasets,
            source,
            name,
            spec=load_spec(spec),
            images=images,
            language=language,
            dictionary=read_dictionary(dictionary) if dictionary else (),
            encoding=encoding,
        )
        manifest, folder = imported.dataset.manifest, imported.dataset.shards.folder
        splits = ", ".join(f"{count} {split}" for split, count in manifest.splits.items())
        output.show(
            {
                **manifest.model_dump(include={"name", "version", "fingerprint", "language"}),
                "records": manifest.records,
                "rejected": len(imported.rejects),
                "splits": manifest.splits,
                "path": str(folder),
                "warnings": imported.warnings,
            },
            f"{manifest.label}: {manifest.records} records in {manifest.language} ({splits}), "
            f"{len(imported.rejects)} rejected",
            str(folder),
        )


@dataset_app.command("list")
def list_datasets(as_json: AsJson = False) -> None:
    """List every version of every dataset."""
    with command(as_json) as output:
        from eyescribe.settings import Settings

        store = Settings.from_environment().datasets
        manifests = [
            store.open(f"{name}@{version}").manifest
            for name in store.names()
            for version in store.versions(name)
        ]
        shown = {"name", "version", "fingerprint", "language", "synthetic", "splits"}
        output.show(
            {"datasets": [manifest.model_dump(include=shown) for manifest in manifests]},
            table(
                ["Dataset", "Language", "Train", "Val", "Test", "Fingerprint"],
                [[m.label, m.language, *m.splits.values(), m.fingerprint] for m in manifests],
            ),
        )
