"""A bundle as an MLflow model. Stored models name this module, so it must not move."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow.pyfunc

from eyescribe.bundle import CARD, ENCODER, GENERATOR
from eyescribe.training.job import Best, Job


def save_bundle(folder: Path, job: Job, best: Best) -> None:
    """The bundle's files with MLflow's beside them, so that one folder is both."""
    # EyeScribe itself is not listed: it is installed from source, not from an index.
    needs = [f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "timm", "jieba")]
    mlflow.pyfunc.save_model(folder, loader_module=__name__, pip_requirements=needs)
    encoder = job.encoder_weights if job.recipe.encoder.frozen else best.folder / ENCODER
    (folder / ENCODER).write_bytes(encoder.read())
    (folder / GENERATOR).write_bytes((best.folder / GENERATOR).read())
    (folder / CARD).write_text(job.card.model_dump_json(indent=2), encoding="utf-8")


class _Pyfunc:
    def __init__(self, folder: str) -> None:
        from eyescribe.predictor import Predictor

        self._predictor = Predictor(folder)

    def predict(self, records: Any, params: dict[str, Any] | None = None) -> list[str]:
        """A table whose `image` column holds a file, or a list of files -> a report a row."""
        return [self._predictor.predict(images).report for images in records["image"]]


def _load_pyfunc(folder: str) -> _Pyfunc:
    return _Pyfunc(folder)
