"""`compare`."""

import os
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from eyescribe.cli.console import AsJson, Data, Split, Workers, command, open_settings, table
from eyescribe.cli.scoring import LexiconName, Meteor
from eyescribe.cli.training import Assignments


def compare(
    items: Annotated[
        list[str],
        typer.Argument(help="Tables, recipes and models. `eyescribe recipes` lists the presets."),
    ],
    data: Data,
    out: Annotated[Path, typer.Option(help="A folder for the results.")] = Path("comparison"),
    seeds: Annotated[str, typer.Option(help="How many for each recipe, or a list: 1,5,9.")] = "1",
    assignments: Assignments = None,
    split: Split = "test",
    lexicon: LexiconName = None,
    meteor: Meteor = True,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Train what is missing, and score models side by side. Run it again to resume."""
    with command(as_json) as output:
        from eyescribe.cluster.connection import connect
        from eyescribe.comparison import grids
        from eyescribe.comparison.plan import check, plan
        from eyescribe.evaluation.options import Options
        from eyescribe.synthetic import open_dataset

        settings = open_settings()
        tables = plan(items, assignments or (), seeds, settings)
        dataset = open_dataset(settings.datasets, data)
        options = Options.of(dataset, split, lexicon, meteor)
        check(tables, dataset, split)
        _make_folder(out)
        with connect(settings):
            from eyescribe.comparison import run

            result, run_id = run.compare(tables, dataset, options, settings, workers, out)

        parts: list[object] = [grids.method(result)]
        for one in result.tables:
            heading = f"{one.title}, in {result.tokens}. The gap is in BLEU-4, to {one.subject}."
            parts += [heading, table(*grids.digest(one))]
        warnings = [warning for one in result.tables for warning in grids.warnings_of(one)]
        output.show(
            asdict(result)
            | {"run_id": run_id, "path": str(out.resolve())}
            | {"warnings": result.warnings + list(dict.fromkeys(warnings))},
            *parts,
            f"Report: {out / 'report.html'}, with results.md, .csv and .tex. MLflow run: {run_id}",
        )


def _make_folder(folder: Path) -> None:
    from eyescribe_data.errors import InputError

    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write in {folder}. Name a folder of yours with --out.")
