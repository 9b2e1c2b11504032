"""`explain`."""

from pathlib import Path
from typing import Annotated

import typer

import eyescribe
from eyescribe.cli.console import (
    AsJson,
    LexiconName,
    Model,
    Split,
    Workers,
    command,
)
from eyescribe.cli.prediction import Anyway, EyeName, FlowValues, Keywords

Images = Annotated[list[Path] | None, typer.Argument(help="One record's images.")]


def explain(
    model: Model,
    images: Images = None,
    eye: EyeName = "",
    keywords: Keywords = "",
    flow: FlowValues = "",
    data: Annotated[str | None, typer.Option(help="Measure the maps on this dataset.")] = None,
    record: Annotated[
        str | None, typer.Option("--id", help="Or explain this record of it.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A .png, .pdf or .svg for one record.")] = None,
    split: Split = "test",
    records: Annotated[int, typer.Option(min=1, help="Most records to measure on.")] = 200,
    mask: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FINDING=FILES", help="Lesion masks, such as 'drusen=masks/{id}.png'."
        ),
    ] = None,
    lexicon: LexiconName = None,
    anyway: Anyway = False,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Show the evidence for each finding and each word's attention, or measure those maps."""
    with command(as_json) as output:
        output.show_result(
            eyescribe.explain(
                model,
                images,
                eye=eye,
                keywords=keywords,
                flow=flow,
                data=data,
                id=record,
                out=out,
                split=split,
                records=records,
                mask=mask,
                lexicon=lexicon,
                anyway=anyway,
                workers=workers,
            )
        )
