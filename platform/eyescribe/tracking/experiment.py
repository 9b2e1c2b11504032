"""A dataset's MLflow experiment."""

import json
from collections.abc import Mapping
from typing import Any, cast

from mlflow import MlflowClient, entities
from mlflow.exceptions import MlflowException

from eyescribe.settings import Settings
from eyescribe.tracking.client import find_run, open_client
from eyescribe.tracking.layout import DATASET_TAG, FINGERPRINT_TAG, FORMAT_TAG, FORMAT_VERSION
from eyescribe.tracking.patience import PatientClient
from eyescribe.tracking.provenance import code_tags
from eyescribe_data.errors import InputError
from eyescribe_data.store import Dataset


class Experiment:
    def __init__(self, settings: Settings, dataset: Dataset) -> None:
        open_client(settings)  # a server that is down at the start is refused, not waited for
        patient = PatientClient(settings.tracking_uri)
        self.client, self.log_soon = cast(MlflowClient, patient), patient.log_soon
        self.dataset = dataset
        name = dataset.manifest.name
        # A server knows where its artifacts belong.
        artifacts = None if settings.tracks_over_http else (settings.artifacts / name).uri
        try:
            self.client.create_experiment(
                name, artifacts, tags={"mlflow.experimentKind": "custom_model_development"}
            )
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None or experiment.lifecycle_stage != "active":
            raise InputError(
                f"The MLflow experiment {name} is deleted. Bring it back with "
                "`mlflow experiments restore`, or import the data under another name."
            )
        self.id = experiment.experiment_id

    def find(self, run_id: str) -> entities.Run | None:
        run = find_run(self.client, run_id)
        return run if run and run.info.lifecycle_stage == "active" else None

    def new_run(
        self, name: str, params: Mapping[str, Any], tags: Mapping[str, str], use: str = "training"
    ) -> str:
        """It records which data and which code it is made from."""
        data = self.dataset.manifest
        tags = {
            FORMAT_TAG: str(FORMAT_VERSION),
            DATASET_TAG: data.reference,
            FINGERPRINT_TAG: data.fingerprint,
            "eyescribe.synthetic": str(data.synthetic).lower(),
            **code_tags(),
            **tags,
        }
        run_id = self.client.create_run(self.id, run_name=name, tags=tags).info.run_id
        self.client.log_batch(run_id, params=[entities.Param(k, str(v)) for k, v in params.items()])
        shards = self.dataset.shards.folder
        kind, source = "local" if shards.is_local else "s3", json.dumps({"uri": shards.uri})
        used = entities.Dataset(data.label, data.fingerprint, kind, source)
        context = [entities.InputTag("mlflow.data.context", use)]
        self.client.log_inputs(run_id, [entities.DatasetInput(used, context)])
        return run_id
