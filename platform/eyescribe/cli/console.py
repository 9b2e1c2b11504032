"""What every command shares: its options, its output and how it reports a mistake."""

import io
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from datetime import date
from typing import TYPE_CHECKING, Annotated, Any, Literal, TextIO

import typer

from eyescribe.scoring.display import Part, Result, print_parts

if TYPE_CHECKING:
    from eyescribe.settings import Settings

USAGE_ERROR = 2

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Data = Annotated[str, typer.Option("--data", help="A dataset: NAME or NAME@VERSION.")]
SeveralData = Annotated[
    list[str], typer.Option("--data", help="A dataset: NAME or NAME@VERSION; may be repeated.")
]
Model = Annotated[
    str, typer.Argument(help="A bundle folder, a run id, NAME@ALIAS or NAME@VERSION.")
]
Split = Annotated[
    Literal["train", "val", "test"], typer.Option(help="Choose on val; score test once.")
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a recipe key.")
]
LexiconName = Annotated[
    str | None,
    typer.Option(
        "--lexicon", help="fundus, ultrasound or a .yaml file. Else the model's, or those two."
    ),
]
Fresh = Annotated[
    bool, typer.Option("--fresh", help="Give up an unfinished one, instead of resuming it.")
]
Gallery = Annotated[bool, typer.Option(help="Show patients' images and text on the page.")]
Encoding = Annotated[str, typer.Option(help="Of text files, such as gbk.")]
Workers = Annotated[
    int | None,
    typer.Option(min=1, help="Ray Data workers; by default as many as pay. 1 needs no Ray."),
]
Modality = Annotated[
    str | None, typer.Option(help="Only DICOM images of this kind, such as US or OP.")
]


def day_option(help_text: str) -> Any:
    return typer.Option(parser=_day, metavar="YYYY-MM-DD", help=help_text)


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"write it as {date.today()}, with the year first.") from None


class Output:
    def __init__(self, stream: TextIO, as_json: bool) -> None:
        self.stream, self.as_json = stream, as_json

    def show(self, value: Mapping[str, Any], *readable: Part) -> None:
        """The result: `value` under --json, else `readable`. Its warnings go to stderr."""
        from eyescribe_data.errors import printable

        if self.as_json:
            print(printable(json.dumps(value, ensure_ascii=False)), file=self.stream)
        else:
            print_parts(readable, self.stream)
        self.stream.flush()
        for warning in value.get("warnings", ()):
            print(f"Warning: {printable(warning)}", file=sys.stderr)

    def show_result(self, result: Result) -> None:
        self.show(result.as_json(), *result.parts())


@contextmanager
def command(as_json: bool = False) -> Iterator[Output]:
    """Standard output is kept for the result. Ray's banners, which no setting hides, go."""
    from eyescribe.api.calls import show_progress
    from eyescribe.settings import guard_this_process, tune_process
    from eyescribe_data.errors import InputError, printable

    tune_process()
    guard_this_process()
    show_progress()
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as stream, redirect_stdout(io.StringIO()):
        os.dup2(2, 1)  # for native code
        try:
            yield Output(stream, as_json)
        except Exception as error:
            if not (message := str(error) if isinstance(error, InputError) else _of_disk(error)):
                raise
            print(f"Error: {printable(message)}", file=sys.stderr)
            raise typer.Exit(USAGE_ERROR) from None


def _of_disk(error: Exception) -> str | None:
    """A message for a file that could not be written or read, by us or by a library."""
    full = re.search(
        "No space left|quota exceeded|disk is full|disk I/O error|File too large", str(error)
    )
    file = error.filename if isinstance(error, OSError) else None
    if full:
        from eyescribe.settings import Settings

        settings = Settings.from_environment()
        file = file or (settings.sqlite_file if "sqlite" in str(error) else None)
        where = file or f"in {settings.storage} or {tempfile.gettempdir()}"
        return f"Cannot write {where}: the disk is full ({full[0]}). Make room, and run this again."
    return f"Cannot use {file}: {getattr(error, 'strerror', '')}. Check the path." if file else None


def open_settings() -> "Settings":
    """The user's settings. The API that opens them is imported only when a command runs."""
    from eyescribe.api import calls

    return calls.open_settings()
