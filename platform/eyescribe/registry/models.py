"""Registering winners, and finding the bundle of a run, a version or an alias."""

import getpass
import logging
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Literal

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from pydantic import Field

from eyescribe import migrations
from eyescribe.inference.bundle import GATE, GateNote
from eyescribe.inference.warnings import Caveat
from eyescribe.registry.source import ModelSource
from eyescribe.settings import Settings
from eyescribe.tracking.client import every_result, find_run, open_client
from eyescribe.tracking.layout import (
    CANDIDATE,
    CHAMPION,
    FORMAT_TAG,
    FORMAT_VERSION,
    MODEL_ARTIFACT,
    MODEL_CODE_TAG,
    RECEIVED_TAG,
    SYNTHETIC_TAG,
    WINNER_TAG,
)
from eyescribe_data.documents import Document, parse_json
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.storage import Location

MOVE_TAG = "eyescribe.move."

log = logging.getLogger(__name__)


class Move(Document):
    """A change of a model's @champion, which is stored as a numbered tag of that model."""

    action: Literal["promote", "rollback"]
    previous: str | None
    version: str
    forced: bool = False
    objections: list[str] = Field(default_factory=list)
    """What --force overruled."""
    dataset: str | None = None
    scores: dict[str, float] = Field(default_factory=dict)
    user: str = Field(default_factory=getpass.getuser)
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Registry:
    def __init__(self, settings: Settings, client: MlflowClient | None = None) -> None:
        self.settings = settings
        self.client = client or open_client(settings)

    def register(self, name: str, run_id: str, warnings: list[str]) -> str:
        """Makes the run the @candidate, and returns its version. Doing so again adds none."""
        known = (str(v.version) for v in self.versions(f"run_id = '{run_id}'") if v.name == name)
        version = next(known, None) or self.add_version(name, run_id, warnings)
        self.client.set_registered_model_alias(name, CANDIDATE, version)
        return version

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
        if not source.modified and (overruled := self._unnoted_objections(version)) is not None:
            try:
                self.note_gate(version.run_id or "", overruled)
            except (MlflowException, OSError):  # this account may only read
                if overruled:
                    log.warning(str(Caveat("forced", (" ".join(overruled),))))
            source = self.source_of_run(version.run_id or "")
        return replace(source, name=version.name, version=str(version.version))

    def moves(self, name: str) -> dict[int, Move]:
        return {
            int(key.removeprefix(MOVE_TAG)): parse_json(Move, value.encode(), f"{name}'s tag {key}")
            for key, value in self.client.get_registered_model(name).tags.items()
            if key.startswith(MOVE_TAG)
        }

    def _unnoted_objections(self, version: ModelVersion) -> list[str] | None:
        """The gate's objections to a champion whose bundle has no note, as one of MLflow's page.

        Empty if it passed the gate, and None if there is nothing to note.
        """
        number = str(version.version)
        if self.aliases_of(version.name).get(CHAMPION) != number:
            return None
        for _, move in sorted(self.moves(version.name).items(), reverse=True):
            if (move.action, move.version) == ("promote", number):
                return move.objections
        has_code_tag = bool({MODEL_CODE_TAG, RECEIVED_TAG} & {*version.tags})
        earlier = migrations.objections_to_champion(number, version.description or "", has_code_tag)
        return (
            ["It was not promoted by `eyescribe promote`."] if earlier is None else earlier or None
        )

    def note_gate(self, run_id: str, overruled: list[str]) -> None:
        """Write the gate's verdict into the bundle, so that it goes wherever the model does."""
        note = GateNote(overruled=overruled).model_dump_json()
        self.client.log_text(run_id, note, f"{MODEL_ARTIFACT}/{GATE}")

    def is_synthetic(self, reference: str) -> bool:
        return self.version(reference).tags.get(SYNTHETIC_TAG) == "true"

    def refuse_synthetic_over_real(self, name: str, synthetic: bool, champion: str) -> None:
        if synthetic and not self.is_synthetic(f"{name}@{champion}"):
            raise InputError(
                f"A model of synthetic data never replaces {name}'s champion, which learned from "
                "patients. Register it under another name."
            )

    def source_of_run(self, run_id: str) -> ModelSource:
        run = self.run(run_id).info
        if not (files := self.client.list_artifacts(run.run_id, MODEL_ARTIFACT)):
            raise InputError(f"Run {run.run_id} ({run.status}) has no model. Name another run.")
        address = f"{run.artifact_uri}/{MODEL_ARTIFACT}"
        note = sum(file.file_size or 1 for file in files if file.path.endswith(GATE))
        if address.startswith(("file://", "/")):
            return ModelSource(run.run_name, None, Location.of(address).path, None, note)
        # With its end time, because a run that is resumed replaces its model.
        return ModelSource(run.run_name, None, address, f"{run.run_id}-{run.end_time}-{note}", note)

    def bundle_of(self, run_id: str) -> Path:
        return self.source_of_run(run_id).fetch(self.settings)
