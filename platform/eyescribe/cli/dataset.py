"""`dataset`: looking after what is stored."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from eyescribe.cli.console import AsJson, command, open_settings, table
from eyescribe.cli.importing import described

if TYPE_CHECKING:
    from eyescribe_data.reporting.statistics import Statistics

app = typer.Typer(help="Build, inspect, export and delete datasets.", no_args_is_help=True)

Reference = Annotated[str, typer.Argument(help="NAME or NAME@VERSION.", metavar="DATASET")]
BAR_CELLS = 30


@app.command("list")
def list_datasets(as_json: AsJson = False) -> None:
    """List every version of every dataset."""
    with command(as_json) as output:
        store = open_settings().datasets
        manifests = [d.manifest for name in store.names() for d in store.every_version(name)]
        shown = {"name", "version", "fingerprint", "language", "synthetic", "splits"}
        output.show(
            {"datasets": [manifest.model_dump(include=shown) for manifest in manifests]},
            table(
                ["Dataset", "Language", "Train", "Val", "Test", "Fingerprint"],
                [[m.label, m.language, *m.splits.values(), m.fingerprint] for m in manifests],
            ),
        )


@app.command()
def stats(
    reference: Reference,
    out: Annotated[Path | None, typer.Option(help="Also write this .html page.")] = None,
    lexicon: Annotated[
        str | None, typer.Option(help="Count this lexicon's findings instead of keywords.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Count patients, eyes, tokens, findings, report lengths and blood flow."""
    with command(as_json) as output:
        from dataclasses import asdict

        from eyescribe.synthetic import open_dataset
        from eyescribe_data.reporting.pages import write_page
        from eyescribe_data.reporting.statistics import describe
        from eyescribe_data.spreadsheets import check_destination

        if out:
            check_destination(out, (".html",))
        found = describe(open_dataset(open_settings().datasets, reference), lexicon)
        if out:
            write_page(out, "statistics.html", statistics=found)
        page = f"Page: {out}" if out else "--out FILE.html writes these as a page, with plots."
        output.show(asdict(found) | {"page": out and str(out)}, *_tables(found), page)


def _tables(found: "Statistics") -> list[Any]:
    def bar(count: int, most: int) -> str:
        return "█" * round(BAR_CELLS * count / most)

    tables = [table([found.dataset, ""], found.summary())]
    if common := found.common_findings():
        rows = [[n, c, f"{c / found.records:.1%}", bar(c, common[0][1])] for n, c in common]
        tables.append(table([f"Finding ({found.findings_from})", "Records", "Share", ""], rows))
    if lengths := found.report_tokens:
        rows = [[name, count, bar(count, max(lengths.counts))] for name, count in lengths.bins()]
        tables.append(table(["Tokens in a report", "Reports", ""], rows))
    if found.blood_flow:
        rows = [
            [name, d.count, d.minimum, d.median, d.mean, d.maximum, d.sparkline()]
            for name, d in found.blood_flow.items()
        ]
        tables.append(table(["Blood flow", "Records", "Min", "Median", "Mean", "Max", ""], rows))
    return tables


@app.command()
def export(
    reference: Reference,
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    as_json: AsJson = False,
) -> None:
    """Write annotation.json, the images and a blood-flow table, which `import` reads back."""
    with command(as_json) as output:
        from eyescribe.synthetic import open_dataset
        from eyescribe_data.reporting.export import export

        dataset = open_dataset(open_settings().datasets, reference)
        export(dataset, out)
        value, summary = described(dataset)
        output.show(value | {"path": str(out.resolve())}, summary, f"Exported to {out}")


@app.command()
def withdraw(
    name: Annotated[str, typer.Argument(help="A dataset.")],
    patient: Annotated[list[str], typer.Option(help="A patient id; may be repeated.")],
    as_json: AsJson = False,
) -> None:
    """Add a version without a patient, and keep them out of later ones."""
    with command(as_json) as output:
        from eyescribe_data.withdrawal import withdraw

        done = withdraw(open_settings().datasets, name, patient)
        value, summary = described(done.dataset)
        reminder = (
            f"Their records are still in {', '.join(done.still_in)}. "
            "`eyescribe dataset delete` removes a version."
        )
        output.show(
            value | {"removed": done.removed, "still_in": done.still_in, "warnings": [reminder]},
            f"{summary}, {done.removed} removed",
        )


@app.command()
def delete(
    reference: Annotated[str, typer.Argument(help="NAME@VERSION.", metavar="VERSION")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it affects.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first in a terminal.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove a version with its caches for good, and list the models trained on it."""
    with command(as_json) as output:
        from eyescribe_data import InputError

        settings = open_settings()
        dataset = settings.datasets.open(reference)
        if reference != dataset.manifest.reference:
            raise InputError(f"Name the version to delete, such as {dataset.manifest.reference}.")

        from eyescribe import deletion
        from eyescribe.tracking.lineage import trained_on

        lineage = trained_on(settings, reference)
        caches = deletion.caches_of(settings, dataset, lineage.runs)
        if not dry_run:
            if sys.stdin.isatty() and not yes:
                print(f"Delete {reference} for good? [y/N] ", end="", file=sys.stderr, flush=True)
                if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                    raise InputError("Nothing was deleted.")
            deletion.delete(settings, dataset, caches)

        models = {
            model["run_id"]: " @".join([f"{model['name']} v{model['version']}", *model["aliases"]])
            for model in lineage.models
        }
        rows = [[run, name, models.get(run, "")] for run, name in lineage.runs.items()]
        kept = (
            f"{len(rows)} run(s) learned from {reference}. Their models and sample reports stay "
            "in MLflow until you delete them there and run `mlflow gc`."
        )
        output.show(
            {
                "dataset": reference,
                "deleted": not dry_run,
                "caches": list(map(str, caches)),
                "runs": list(lineage.runs),
                "models": lineage.models,
                "warnings": [kept] if rows else [],
            },
            f"{'Would delete' if dry_run else 'Deleted'} {reference} and {len(caches)} cache(s)",
            table(["Trained on it", "Run", "Registered as"], rows) if rows else "No run used it.",
        )
