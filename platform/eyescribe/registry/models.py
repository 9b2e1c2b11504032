"""Registering winners, and finding the bundle of a run, a version or an alias."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from eyescribe.registry.references import ModelSource
from eyescribe.settings import Settings
from eyescribe.tracking.client import every_result, find_run, open_client, store_lock
from eyescribe.tracking.layout import (
    CANDIDATE,
    CHAMPION,
    FORMAT_TAG,
    FORMAT_VERSION,
    MODEL_ARTIFACT,
    WINNER_TAG,
)
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.storage import Location


class Registry:
    def __init__(self, settings: Settings, client: MlflowClient | None = None) -> None:
        self.settings = settings
        self.client = client or open_client(settings)

    def register(self, name: str, run_id: str, warnings: list[str]) -> tuple[str, list[str]]:
        """The new version and its aliases.

        It is the candidate, and the champion only if there is none: a service follows that alias.
        """
        with store_lock(self.settings):
            version = self.add_version(name, run_id, warnings)
            aliases = [CANDIDATE] if CHAMPION in self.aliases_of(name) else [CANDIDATE, CHAMPION]
            for alias in aliases:
                self.client.set_registered_model_alias(name, alias, version)
        return version, aliases

    def add_version(self, name: str, run_id: str, warnings: list[str]) -> str:
        run = self.client.get_run(run_id)
        tags = {key: value for key, value in run.data.tags.items() if key.startswith("eyescribe.")}
        try:
            self.client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        self.client.set_registered_model_tag(name, FORMAT_TAG, FORMAT_VERSION)
        source = f"{run.info.artifact_uri}/{MODEL_ARTIFACT}"
        description = " ".join(warnings)
        return str(
            self.client.create_model_version(
                name, source, run_id, tags, description=description
            ).version
        )

    def aliases(self) -> dict[str, dict[str, str]]:
        """Each alias's version, for EyeScribe's models alone: a registry may hold others too."""
        return {
            model.name: {alias: str(version) for alias, version in model.aliases.items()}
            for model in every_result(self.client.search_registered_models)
            if FORMAT_TAG in model.tags
        }

    def aliases_of(self, name: str) -> dict[str, str]:
        known = self.aliases()
        if name not in known:
            raise InputError(f"No model is registered as {name}. {nearest(name, known)}")
        return known[name]

    def version(self, reference: str) -> ModelVersion:
        """The version that NAME@ALIAS or NAME@VERSION names."""
        name, _, label = reference.rpartition("@")
        aliases = self.aliases_of(name)
        if label not in aliases and not label.isdecimal():
            raise InputError(f"{name} has no alias {label}. {nearest(label, aliases)}")
        number = aliases.get(label, label)
        for version in self.versions(f"name = '{name}'"):  # a checked name holds no quote
            if str(version.version) == number:
                return version
        raise InputError(f"{name} has no version {number}. MLflow's page lists those that it has.")

    def versions(self, query: str) -> list[ModelVersion]:
        return [*every_result(partial(self.client.search_model_versions, query))]

    def run(self, run_id: str) -> Run:
        """A sweep's id stands for its winner."""
        run = find_run(self.client, run_id)
        if run is None:
            raise InputError(f"MLflow has no run {run_id}. Check MLFLOW_TRACKING_URI.")
        tags = run.data.tags
        if int(tags.get(FORMAT_TAG, 0)) > FORMAT_VERSION:
            raise InputError(f"Run {run_id} was made by a newer EyeScribe. Upgrade this one.")
        return self.run(tags[WINNER_TAG]) if WINNER_TAG in tags else run

    def source_of(self, reference: str) -> ModelSource:
        version = self.version(reference)
        source = self.source_of_run(version.run_id or "")
        return replace(source, name=version.name, version=str(version.version))

    def source_of_run(self, run_id: str) -> ModelSource:
        run = self.run(run_id).info
        if not self.client.list_artifacts(run.run_id, MODEL_ARTIFACT):
            raise InputError(f"Run {run.run_id} ({run.status}) has no model. Name another run.")
        address = f"{run.artifact_uri}/{MODEL_ARTIFACT}"
        if address.startswith(("file://", "/")):
            return ModelSource(run.run_name, None, Location.of(address).path)
        # With its end time, because a run that is resumed replaces its model.
        return ModelSource(run.run_name, None, address, f"{run.run_id}-{run.end_time}")

    def bundle_of(self, run_id: str) -> Path:
        return self.source_of_run(run_id).fetch(self.settings)
