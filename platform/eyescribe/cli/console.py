"""What every command shares: its options, its output and how it reports a mistake."""

import io
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any, Literal, TextIO

import typer

if TYPE_CHECKING:
    from rich.table import Table

    from eyescribe.settings import Settings

USAGE_ERROR = 2
PIPE_WIDTH = 120

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Data = Annotated[str, typer.Option("--data", help="A dataset: NAME or NAME@VERSION.")]
Model = Annotated[
    str, typer.Argument(help="A bundle folder, a run id, NAME@ALIAS or NAME@VERSION.")
]
Split = Annotated[
    Literal["train", "val", "test"], typer.Option(help="Choose on val; score test once.")
]
Workers = Annotated[
    int | None,
    typer.Option(min=1, help="Ray Data workers; by default as many as pay. 1 needs no Ray."),
]


class Output:
    def __init__(self, stream: TextIO, as_json: bool) -> None:
        self.stream, self.as_json = stream, as_json

    def show(self, value: Mapping[str, Any], *readable: Any) -> None:
        """The result: `value` under --json, else `readable`. Its warnings go to stderr."""
        from rich.console import Console

        if self.as_json:
            print(json.dumps(value, ensure_ascii=False), file=self.stream)
        else:
            width = None if self.stream.isatty() else PIPE_WIDTH
            plain = Console(file=self.stream, width=width, markup=False, emoji=False)
            for part in readable:
                plain.print(part, highlight=False, soft_wrap=isinstance(part, str))
        self.stream.flush()
        for warning in value.get("warnings", ()):
            print(f"Warning: {warning}", file=sys.stderr)


@contextmanager
def command(as_json: bool = False) -> Iterator[Output]:
    """Standard output is kept for the result. Ray's banners, which no setting hides, go."""
    from eyescribe.cluster.environment import guard_this_process
    from eyescribe_data.errors import InputError

    guard_this_process()
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as stream, redirect_stdout(io.StringIO()):
        os.dup2(2, 1)  # for native code
        try:
            yield Output(stream, as_json)
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(USAGE_ERROR) from None


def open_settings() -> "Settings":
    """Every command that uses the storage first clears up after one that was killed."""
    from eyescribe.settings import Settings
    from eyescribe.tracking.recovery import close_abandoned_runs

    settings = Settings.from_environment()
    close_abandoned_runs(settings)
    return settings


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> "Table":
    from rich import box
    from rich.table import Column, Table

    result = Table(*(Column(name, overflow="fold") for name in header), box=box.SIMPLE_HEAD)
    for row in rows:
        result.add_row(*(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row))
    return result
