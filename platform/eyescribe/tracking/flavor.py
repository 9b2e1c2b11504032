"""A bundle as an MLflow model. Stored models name this module, so it must not move."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd

from eyescribe_data.record import FLOW_FIELDS


def start_model_folder(folder: Path) -> None:
    """Writes MLflow's files. With a bundle's beside them, one folder is both."""
    # EyeScribe itself is not listed: it is installed from source, not from an index.
    needs = [f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "timm", "jieba")]
    mlflow.pyfunc.save_model(folder, loader_module=__name__, pip_requirements=needs)


class _Pyfunc:
    def __init__(self, folder: str) -> None:
        from eyescribe.inference.predictor import Model

        self._model = Model(Path(folder))

    def predict(self, records: Any, params: dict[str, Any] | None = None) -> list[str]:
        """A table with `image`, and perhaps `keywords` and `oa_psv` … `pca_ri` -> a text a row."""
        table = pd.DataFrame(records).astype(object)
        texts = []
        for row in table.where(table.notna(), None).to_dict("records"):
            keywords = () if row.get("keywords") is None else row["keywords"]
            flow = {name: row.get(name) for name in FLOW_FIELDS}
            answer = self._model.predict(row["image"], keywords, flow)
            texts.append(answer.text)
        return texts


def _load_pyfunc(folder: str) -> _Pyfunc:
    return _Pyfunc(folder)
