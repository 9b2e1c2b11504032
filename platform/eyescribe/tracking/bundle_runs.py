"""MLflow runs for bundles that no training made here: received ones, and calibrated ones."""

import shutil
import tempfile
from pathlib import Path

from mlflow import MlflowClient

from eyescribe.inference.bundle import BundleMetadata
from eyescribe.settings import Settings
from eyescribe.tracking.experiment import code_tags, experiment_id
from eyescribe.tracking.flavor import start_model_folder
from eyescribe.tracking.layout import (
    FORMAT_TAG,
    FORMAT_VERSION,
    MODEL_ARTIFACT,
    OUTCOME_TAG,
    RECEIVED_TAG,
    SYNTHETIC_TAG,
    Outcome,
)

EXPERIMENT = "received models"
"""No dataset's name has a space, so it is none's experiment."""


def log_received(
    settings: Settings,
    client: MlflowClient,
    bundle: Path,
    metadata: BundleMetadata,
    name: str,
    digest: str,
) -> str:
    """Log another site's model as a run.

    Returns the run's id. The same file under the same name gives the same run again.
    """
    experiment, mark = experiment_id(settings, client, EXPERIMENT), f"{name} {digest}"
    query = f"tags.`{RECEIVED_TAG}` = '{mark}' and attributes.status = 'FINISHED'"
    if earlier := client.search_runs([experiment], query, max_results=1):
        return str(earlier[0].info.run_id)
    tags = {FORMAT_TAG: str(FORMAT_VERSION), RECEIVED_TAG: mark, **code_tags()}
    tags[SYNTHETIC_TAG] = str(metadata.synthetic).lower()
    run_id = str(client.create_run(experiment, run_name=name, tags=tags).info.run_id)
    finish_with_bundle(client, run_id, bundle)
    return run_id


def finish_with_bundle(client: MlflowClient, run_id: str, bundle: Path) -> None:
    """Logs the bundle as the run's model, and ends the run."""
    outcome = Outcome.FAILED
    try:
        with tempfile.TemporaryDirectory(dir=bundle.parent) as scratch:
            start_model_folder(folder := Path(scratch, MODEL_ARTIFACT))
            shutil.copytree(bundle, folder, dirs_exist_ok=True)
            client.log_artifacts(run_id, str(folder), MODEL_ARTIFACT)
        outcome = Outcome.COMPLETED
    finally:
        client.set_tag(run_id, OUTCOME_TAG, outcome.value)
        client.set_terminated(run_id, outcome.status)
