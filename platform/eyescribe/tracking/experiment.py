"""A dataset's MLflow experiment, whose runs record the data and the code that made them."""

import hashlib
import json
import shutil
import subprocess
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

from mlflow import MlflowClient, entities
from mlflow.exceptions import MlflowException

from eyescribe.settings import Settings, package_folders
from eyescribe.tracking.client import RetryingClient, find_run, open_client
from eyescribe.tracking.layout import (
    DATASET_TAG,
    FINGERPRINT_TAG,
    FORMAT_TAG,
    FORMAT_VERSION,
    SYNTHETIC_TAG,
)
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError


class Experiment:
    def __init__(self, settings: Settings, dataset: Dataset) -> None:
        open_client(settings)  # a server that is down at the start is refused, not waited for
        retrying = RetryingClient(settings.tracking_uri)
        self.client, self.log_soon = cast(MlflowClient, retrying), retrying.log_soon
        self.dataset, self._is_local = dataset, settings.tracks_locally
        self.storage = settings.storage
        self.id = experiment_id(settings, self.client, dataset.manifest.name)

    def takes_samples(self, asked: bool | None) -> bool:
        """Whether patients' reports, ids and images may be logged, given `tracking.samples`."""
        if self.dataset.parts[1:]:  # a withdrawal looks only in its own dataset's experiment
            return False
        return (self._is_local or self.dataset.manifest.synthetic) if asked is None else asked

    def find(self, run_id: str) -> entities.Run | None:
        run = find_run(self.client, run_id)
        return run if run and run.info.lifecycle_stage == "active" else None

    def new_run(
        self, name: str, params: Mapping[str, Any], tags: Mapping[str, str], use: str = "training"
    ) -> str:
        """Create a run, which records the data and the code that it is made from."""
        data = self.dataset.manifest
        tags = {
            FORMAT_TAG: str(FORMAT_VERSION),
            DATASET_TAG: data.reference,
            FINGERPRINT_TAG: data.fingerprint,
            SYNTHETIC_TAG: str(data.synthetic).lower(),
            **code_tags(),
            **tags,
        }
        run_id = self.client.create_run(self.id, run_name=name, tags=tags).info.run_id
        self.client.log_batch(run_id, params=[entities.Param(k, str(v)) for k, v in params.items()])
        context, inputs = [entities.InputTag("mlflow.data.context", use)], []
        for part, _ in self.dataset.parts:
            shards, manifest = part.shards.folder, part.manifest
            kind, source = "local" if shards.is_local else "s3", json.dumps({"uri": shards.uri})
            used = entities.Dataset(manifest.label, manifest.fingerprint, kind, source)
            inputs.append(entities.DatasetInput(used, context))
        self.client.log_inputs(run_id, inputs)
        return run_id


def experiment_id(settings: Settings, client: MlflowClient, name: str) -> str:
    """The experiment's id in MLflow. The experiment is made at its first use."""
    # A server knows where its artifacts belong.
    artifacts = None if settings.tracks_over_http else (settings.artifacts / name).uri
    try:
        client.create_experiment(
            name, artifacts, tags={"mlflow.experimentKind": "custom_model_development"}
        )
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    experiment = client.get_experiment_by_name(name)
    if experiment is None or experiment.lifecycle_stage != "active":
        raise InputError(
            f"The MLflow experiment {name} is deleted. Bring it back with "
            "`mlflow experiments restore`, or import the data under another name."
        )
    return str(experiment.experiment_id)


@cache
def code_tags() -> dict[str, str]:
    """The release with a hash of the source, which also tells uncommitted edits apart."""
    digest = hashlib.sha256()
    for folder in package_folders():
        for file in sorted(folder.rglob("*.py")):
            digest.update(file.read_bytes())
    tags = {"eyescribe.code_version": f"{version('eyescribe')}+{digest.hexdigest()[:12]}"}
    # An installed copy may lie inside someone else's repository, which does not track it.
    if shutil.which("git") and _git("ls-files", "__init__.py"):
        tags["mlflow.source.git.commit"] = _git("rev-parse", "HEAD")
    return tags


def _git(*arguments: str) -> str:
    command = ["git", "-C", str(Path(__file__).parent), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
