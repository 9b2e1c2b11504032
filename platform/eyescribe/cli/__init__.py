"""The `eyescribe` command. Each command imports what it needs, so that `--help` is quick."""

import signal
from collections.abc import Sequence
from typing import Annotated

import typer

from eyescribe.cli import (
    datasets,
    demo,
    explanation,
    handover,
    pilot,
    prediction,
    scoring,
    services,
    study,
    training,
)

app = typer.Typer(
    help="Train, compare and serve models that write ophthalmic reports.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # it could print reports among the local variables
)
app.command()(demo.demo)
app.command()(services.up)
app.command()(services.doctor)
app.command("import")(datasets.import_data)
app.add_typer(datasets.app, name="dataset")
datasets.app.command()(datasets.build)
app.command()(training.recipes)
app.command()(training.train)
app.command()(training.tune)
app.command()(scoring.evaluate)
app.command()(scoring.crossval)
app.command()(scoring.calibrate)
app.command()(scoring.score)
app.command()(scoring.findings)
app.command()(prediction.predict)
app.command()(scoring.compare)
app.command()(explanation.explain)
app.add_typer(study.app, name="study")
app.command()(services.serve)
app.command()(services.deploy)
app.add_typer(pilot.users, name="user")
app.add_typer(pilot.pilot, name="pilot")
app.command()(services.promote)
app.command()(services.rollback)
app.command()(handover.export)
app.command()(handover.register)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"eyescribe {version('eyescribe')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Typer takes the options that come before a command from this signature."""


def main(arguments: Sequence[str] | None = None) -> None:
    # Both unwind the stack, which closes runs and stops servers.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    app(arguments, prog_name="eyescribe")
