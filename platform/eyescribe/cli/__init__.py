"""The `eyescribe` command. Each command imports what it needs, so that `--help` is quick."""

import logging
import signal
from collections.abc import Sequence

import typer

from eyescribe.cli import (
    comparing,
    dataset,
    demo,
    doctor,
    explaining,
    importing,
    inference,
    recipes,
    releasing,
    scoring,
    services,
    studying,
    training,
)
from eyescribe.garbage import collect_less

app = typer.Typer(
    help="Train, compare and serve models that write ophthalmic reports.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # it could print reports among the local variables
)
app.command()(demo.demo)
app.command()(services.up)
app.command()(doctor.doctor)
app.command("import")(importing.import_data)
app.add_typer(dataset.app, name="dataset")
dataset.app.command()(importing.build)
app.command()(recipes.recipes)
app.command()(training.train)
app.command()(training.tune)
app.command()(scoring.evaluate)
app.command()(scoring.score)
app.command()(inference.predict)
app.command()(comparing.compare)
app.command()(explaining.explain)
app.add_typer(studying.app, name="study")
app.command()(services.serve)
app.command()(services.deploy)
app.command()(releasing.promote)
app.command()(releasing.rollback)


def main(arguments: Sequence[str] | None = None) -> None:
    collect_less()
    handler = logging.StreamHandler()
    for package in ("eyescribe", "eyescribe_data"):
        logger = logging.getLogger(package)
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
    # Both unwind the stack, which closes runs and stops servers.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    app(arguments, prog_name="eyescribe")
