"""`export` and `register`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import eyescribe
from eyescribe.cli.console import AsJson, Model, Workers, command


def export(
    model: Model,
    out: Annotated[Path, typer.Option(help="The file to write, such as model.zip.")],
    data: Annotated[
        str | None, typer.Option(help="For the card's scores; by default its training data.")
    ] = None,
    split: Annotated[Literal["val", "test", "all"], typer.Option(help="Likewise.")] = "val",
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Write a model and its model card as one file, for another site."""
    with command(as_json) as output:
        output.show_result(eyescribe.export(model, out, data=data, split=split, workers=workers))


def register(
    file: Annotated[Path, typer.Argument(help="A file that `export` wrote.")],
    name: Annotated[str, typer.Option(help="The name to register it under.")],
    data: Annotated[
        str | None, typer.Option(help="Your dataset, on which a name's first model meets the gate.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Take in another site's model, as NAME@candidate."""
    with command(as_json) as output:
        output.show_result(eyescribe.register(file, name, data=data))
