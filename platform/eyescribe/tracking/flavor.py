"""A bundle as an MLflow model. Stored models name this module, so it must not move."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd

from eyescribe.bundle import CARD, ENCODER, KEYWORD_PREDICTOR
from eyescribe.outliers import ImageProfile
from eyescribe.training.job import IMAGE_PROFILE, Best, Job
from eyescribe_data.record import FLOW_FIELDS


def save_bundle(folder: Path, job: Job, best: Best) -> None:
    """The bundle's files with MLflow's beside them, so that one folder is both."""
    # EyeScribe itself is not listed: it is installed from source, not from an index.
    needs = [f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "timm", "jieba")]
    mlflow.pyfunc.save_model(folder, loader_module=__name__, pip_requirements=needs)
    images = ImageProfile.model_validate_json((best.folder / IMAGE_PROFILE).read())
    card = job.card.with_threshold(best.validation.threshold).model_copy(update={"images": images})
    fixed = {KEYWORD_PREDICTOR: job.keyword_predictor}
    fixed[ENCODER] = job.encoder_weights if job.recipe.encoder.frozen else None
    for name in card.files:
        (folder / name).write_bytes((fixed.get(name) or best.folder / name).read())
    (folder / CARD).write_text(card.model_dump_json(indent=2), encoding="utf-8")


class _Pyfunc:
    def __init__(self, folder: str) -> None:
        from eyescribe.predictor import Predictor

        self._predictor = Predictor(folder)

    def predict(self, records: Any, params: dict[str, Any] | None = None) -> list[str]:
        """A table with `image`, and perhaps `keywords` and `oa_psv` … `pca_ri` -> a text a row."""
        table = pd.DataFrame(records).astype(object)
        texts = []
        for row in table.where(table.notna(), None).to_dict("records"):
            keywords = () if row.get("keywords") is None else row["keywords"]
            flow = {name: row.get(name) for name in FLOW_FIELDS}
            answer = self._predictor.predict(row["image"], keywords=keywords, flow=flow)
            texts.append(answer.text)
        return texts


def _load_pyfunc(folder: str) -> _Pyfunc:
    return _Pyfunc(folder)
