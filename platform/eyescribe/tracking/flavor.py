"""A bundle as an MLflow model. Stored models name this module, so it must not move."""

import json
import warnings
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd

from eyescribe_data.record import FLOW_FIELDS


def start_model_folder(folder: Path) -> None:
    """Writes MLflow's files. With a bundle's beside them, one folder is both."""
    needs = [f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "timm", "jieba")]
    needs.append(_own_requirement())
    mlflow.pyfunc.save_model(folder, loader_module=__name__, pip_requirements=needs)


def _own_requirement() -> str:
    """It says where this EyeScribe came from, or pip would take a stranger's from an index."""
    origin = json.loads(distribution("eyescribe").read_text("direct_url.json") or "{}")
    if repository := origin.get("vcs_info"):
        return f"eyescribe @ {repository['vcs']}+{origin['url']}@{repository['commit_id']}"
    return f"eyescribe @ {origin['url']}" if origin else f"eyescribe=={version('eyescribe')}"


class Draft(str):
    """A report with its warnings. It is empty if the model abstained."""

    warnings: list[str]
    abstained: bool


class _Pyfunc:
    def __init__(self, folder: str) -> None:
        from eyescribe.inference.predictor import Model

        self._model = Model(Path(folder))

    def predict(self, records: Any, params: dict[str, Any] | None = None) -> list[Draft]:
        """A table with `image`, and perhaps `eye`, `keywords`, `oa_psv` … `pca_ri` and `anyway`."""
        table = pd.DataFrame(records).astype(object)
        drafts = []
        for row in table.where(table.notna(), None).to_dict("records"):
            keywords = () if row.get("keywords") is None else row["keywords"]
            flow = {name: row.get(name) for name in FLOW_FIELDS}
            anyway = row.get("anyway") is True
            answer = self._model.predict(row["image"], keywords, flow, anyway, row.get("eye"))
            drafts.append(draft := Draft(answer.text))
            draft.warnings, draft.abstained = answer.warnings, answer.abstained
            for warning in answer.warnings:  # a caller may keep only the text
                warnings.warn(warning, stacklevel=2)
        return drafts


def _load_pyfunc(folder: str) -> _Pyfunc:
    return _Pyfunc(folder)
