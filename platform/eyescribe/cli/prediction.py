"""`predict`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import eyescribe
from eyescribe.cli.console import (
    AsJson,
    Model,
    Workers,
    command,
)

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
        output.show_result(
            eyescribe.predict(
                model,
                images,
                eye=eye,
                keywords=keywords,
                flow=flow,
                statement=statement,
                data=data,
                split=split,
                out=out,
                anyway=anyway,
                workers=workers,
            )
        )
