"""Registering winners, and finding the bundle of a run or an alias."""

import tempfile
from contextlib import suppress
from pathlib import Path

from mlflow.entities import RunInfo

from eyescribe.references import ModelSource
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
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.client = open_client(settings)

    def register(self, name: str, run_id: str, warnings: list[str]) -> tuple[str, list[str]]:
        """The new version and its aliases.

        It is the candidate, and the champion only if there is none: a service follows that alias.
        """
        run = self.client.get_run(run_id)
        tags = {key: value for key, value in run.data.tags.items() if key.startswith("eyescribe.")}
        with store_lock(self.settings):
            known = self.aliases()
            if name not in known:
                self.client.create_registered_model(name)
            source = f"{run.info.artifact_uri}/{MODEL_ARTIFACT}"
            version = self.client.create_model_version(
                name, source, run_id, tags, description=" ".join(warnings)
            ).version
            aliases = [CANDIDATE] if CHAMPION in known.get(name, ()) else [CANDIDATE, CHAMPION]
            for alias in aliases:
                self.client.set_registered_model_alias(name, alias, version)
        return str(version), aliases

    def aliases(self) -> dict[str, list[str]]:
        """Of every registered model, by its name."""
        models = every_result(self.client.search_registered_models)
        return {model.name: list(model.aliases) for model in models}

    def champions(self) -> list[ModelSource]:
        """EyeScribe's own: a shared registry may hold other teams' models."""
        return [
            self.by_alias(name, CHAMPION)
            for name, aliases in self.aliases().items()
            if CHAMPION in aliases
            and FORMAT_TAG in self.client.get_model_version_by_alias(name, CHAMPION).tags
        ]

    def by_alias(self, name: str, alias: str) -> ModelSource:
        known = self.aliases()
        if name not in known:
            raise InputError(f"No model is registered as {name}. {nearest(name, known)}")
        if alias not in known[name]:
            raise InputError(f"{name} has no alias {alias}. {nearest(alias, known[name])}")
        version = self.client.get_model_version_by_alias(name, alias)
        return ModelSource(name, str(version.version), self.bundle_of(version.run_id or ""))

    def bundle_of(self, run_id: str) -> Path:
        """A sweep's id stands for its winner."""
        run = find_run(self.client, run_id)
        if run is None:
            raise InputError(f"MLflow has no run {run_id}. Check MLFLOW_TRACKING_URI.")
        tags = run.data.tags
        if int(tags.get(FORMAT_TAG, 0)) > FORMAT_VERSION:
            raise InputError(f"Run {run_id} was made by a newer EyeScribe. Upgrade this one.")
        if WINNER_TAG in tags:
            return self.bundle_of(tags[WINNER_TAG])
        if not self.client.list_artifacts(run_id, MODEL_ARTIFACT):
            raise InputError(f"Run {run_id} ({run.info.status}) has no model. Name another run.")
        return self._local_copy(run.info)

    def _local_copy(self, run: RunInfo) -> Path:
        if run.artifact_uri.startswith(("file://", "/")):
            return Path(Location.of(run.artifact_uri).path, MODEL_ARTIFACT)
        # With its end time, because a run that is resumed replaces its model.
        folder = self.settings.home / "downloads" / f"{run.run_id}-{run.end_time}"
        if not folder.exists():
            folder.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as partial:
                downloaded = Path(
                    self.client.download_artifacts(run.run_id, MODEL_ARTIFACT, partial)
                )
                with suppress(OSError):  # another command got there first
                    downloaded.rename(folder)
        return folder
