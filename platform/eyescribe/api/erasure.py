"""`dataset_withdraw` and `dataset_delete`."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from eyescribe.api.calls import Files, checked, listed, open_settings, optional_path, paths
from eyescribe.api.datasets import described
from eyescribe.scoring.display import Shown, TextTable
from eyescribe_data import InputError


@checked
def dataset_withdraw(
    name: str,
    *,
    patient: str | Sequence[str] | None = None,
    corrections: Files | None = None,
    source: str | None = None,
    key: str | Path | None = None,
    dry_run: bool = False,
    yes: bool = False,
) -> Shown:
    """Erase a patient from every version and all that came of it, and keep them out."""
    from eyescribe.erasure.withdrawal import withdraw

    done = withdraw(
        open_settings(),
        name,
        listed(patient),
        paths(corrections),
        optional_path(key),
        source,
        dry_run,
        partial(_confirm, yes=yes),
    )
    value, summary = described(done.dataset) if done.dataset else ({"name": name}, name)
    shown = "removed", "erased", "signed_reports", "still_in", "models"
    figures = {field: getattr(done, field) for field in shown} | {"dry_run": dry_run}
    return Shown(
        value | figures | {"warnings": done.out_of_reach},
        f"{summary}, {done.removed} {'to remove' if dry_run else 'removed'}",
        *(f"{'Would erase' if dry_run else 'Erased'} from {place}" for place in done.erased),
    )


def _confirm(question: str, yes: bool) -> None:
    """Returns only if the user agrees."""

    if yes:
        return
    if not sys.stdin.isatty():
        raise InputError(f"{question} Add --yes to do so.")
    print(f"{question} Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("Nothing was deleted.")


@checked
def dataset_delete(data: str, *, dry_run: bool = False, yes: bool = False) -> Shown:
    """Remove a version with its caches for good, and list the models trained on it."""

    settings = open_settings()
    dataset = settings.datasets.open(data)
    if data != dataset.manifest.reference:
        raise InputError(f"Name the version to delete, such as {dataset.manifest.reference}.")

    from eyescribe.erasure import deletion

    lineage = deletion.trained_on(settings, data)
    caches = deletion.caches_of(settings, dataset, lineage.runs)
    if not dry_run:
        _confirm(f"This deletes {data} for good.", yes)
        deletion.delete(settings, dataset, lineage.runs)

    models = {
        model["run_id"]: " @".join([f"{model['name']} v{model['version']}", *model["aliases"]])
        for model in lineage.models
    }
    rows = [[run, name, models.get(run, "")] for run, name in lineage.runs.items()]
    kept = (
        f"{len(rows)} run(s) learned from {data}. Their models stay "
        "in MLflow until you delete them there and run `mlflow gc`."
    )
    return Shown(
        {
            "dataset": data,
            "deleted": not dry_run,
            "caches": list(map(str, caches)),
            "runs": list(lineage.runs),
            "models": lineage.models,
            "warnings": [kept] if rows else [],
        },
        f"{'Would delete' if dry_run else 'Deleted'} {data} and {len(caches)} cache(s)",
        TextTable(["Trained on it", "Run", "Registered as"], rows) if rows else "No run used it.",
    )
