"""Erasing patients' sample reports and comparison pages from MLflow."""

import html
import json
import tempfile
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from eyescribe.tracking.client import every_result
from eyescribe.tracking.layout import DATASET_TAG, REPORT_ARTIFACT, SAMPLES_ARTIFACT
from eyescribe_data.privacy.withdrawal import Traces

Step = tuple[str, Callable[[], object]]
"""A place that holds something of a patient, and what erases it there."""


def sample_steps(
    client: MlflowClient, name: str, stored: Collection[str], traces: Traces | None = None
) -> Iterator[Step]:
    """The steps that erase MLflow's samples of withdrawn patients, and of versions not `stored`.

    Without its version, nothing could tell whose a sample is. Runs in MLflow's bin count too.
    """
    if not (experiment := client.get_experiment_by_name(name)):
        return
    search = partial(client.search_runs, [experiment.experiment_id], "", ViewType.ALL)
    for run in every_result(search):
        reference = run.data.tags.get(DATASET_TAG, "")
        is_orphan = reference.startswith(f"{name}@") and reference not in stored
        if not (is_orphan or traces):
            continue
        files = get_artifact_repository(run.info.artifact_uri, client.tracking_uri)
        there = {file.path for file in files.list_artifacts()}
        for artifact in sorted(there & {SAMPLES_ARTIFACT, REPORT_ARTIFACT}):
            with tempfile.TemporaryDirectory() as scratch:
                text = Path(files.download_artifacts(artifact, scratch)).read_text(encoding="utf-8")
            clean = _page_without if artifact == REPORT_ARTIFACT else _samples_without
            if (kept := clean(text, None if is_orphan else traces, reference)) != text:
                place = f"{artifact} of the MLflow run {run.info.run_id}"
                yield place, partial(_replace, files, artifact, kept)


def _page_without(text: str, traces: Traces | None, reference: str) -> str:
    """A logged page, or a notice if its cases show these patients. With no `traces`, all count."""
    shown = " ".join(line for line in text.splitlines() if "<li>" in line or "<th>Record<" in line)
    if '<div class="case">' in text and (
        not traces or traces.are_named_in(html.unescape(shown), reference)
    ):
        return "<p>This report showed a patient who is erased. Run the comparison again."
    return text


def _samples_without(text: str, traces: Traces | None, reference: str) -> str:
    table = json.loads(text)
    rows = [
        r for r in table["data"] if traces and str(r[0]) not in traces.records.get(reference, ())
    ]
    return text if rows == table["data"] else json.dumps(table | {"data": rows})


def _replace(files: Any, artifact: str, text: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, artifact).write_text(text, encoding="utf-8")
        files.log_artifact(str(Path(scratch, artifact)))
