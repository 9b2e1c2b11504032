"""A draft for each of many image files, each of which is a record of its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eyescribe.evaluation.batch import has_keyword_columns, shared_columns
from eyescribe.inference.prediction import Prediction
from eyescribe.inference.predictor import Model, Query
from eyescribe_data.batches import with_progress
from eyescribe_data.dicom import is_dicom
from eyescribe_data.errors import InputError
from eyescribe_data.images import SUFFIXES, read_image
from eyescribe_data.record import Eye


def image_files(paths: Sequence[Path]) -> list[Path]:
    """A folder stands for the images in it and below it."""
    files = []
    for path in paths:
        found = sorted(filter(_is_image, path.rglob("*"))) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no JPEG, PNG, TIFF, BMP or DICOM file. Check the path.")
        files += found
    return files


def _is_image(path: Path) -> bool:
    if not path.is_file() or path.name.startswith(".") or path.name == "DICOMDIR":
        return False
    with path.open("rb") as file:  # scanners give DICOM files no suffix
        return path.suffix.lower() in SUFFIXES or is_dicom(file.read(132))


def draft_each(
    model: Model, files: Sequence[Path], anyway: bool, eye: Eye | None = None
) -> dict[str, list[Any]]:
    """A file that cannot be read gets a row that says why."""
    drafts: dict[Path, Prediction] = {}
    waiting: dict[Path, np.ndarray] = {}
    for number, file in enumerate(with_progress(files, f"Predicting for {len(files)} images"), 1):
        try:
            waiting[file] = model.metadata.prepared([read_image(file)]).pixels
        except InputError as error:
            drafts[file] = Prediction(
                None, abstained=True, warnings=[str(error)], triage="ungradable"
            )
        is_full = sum(map(len, waiting.values())) >= model.metadata.recipe.decoding.batch_size
        if waiting and (is_full or number == len(files)):
            features = model.encode([*waiting.values()])
            queries = [Query(one, anyway=anyway, eye=eye, files=1) for one in features]
            drafts |= zip(
                waiting, (draft.prediction for draft in model.draft(queries)), strict=True
            )
            waiting = {}
    rows = [drafts[file] for file in files]
    columns: dict[str, list[Any]] = {"image": [*map(str, files)]}
    columns |= {"report": [row.report or "" for row in rows]} if model.metadata.drafts else {}
    if has_keyword_columns(model.metadata):
        columns["predicted_keywords"] = [", ".join(row.keywords) for row in rows]
    return columns | shared_columns(model.metadata, rows)
