"""A dataset version as paper 2's files: annotation JSON, images and a blood-flow table."""

import io
import json
import re
import tempfile
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from PIL import Image

from eyescribe_data.batches import with_progress
from eyescribe_data.documents import to_csv
from eyescribe_data.errors import InputError
from eyescribe_data.importers.records import ANNOTATION_FILE
from eyescribe_data.importers.spec import SPEC_FILE
from eyescribe_data.record import FLOW_FIELDS, SPLITS
from eyescribe_data.store import Dataset

FLOW_FILE = "blood_flow.csv"
_SUFFIXES = {"JPEG": "jpg", "MPO": "jpg", "TIFF": "tif"}


def export(dataset: Dataset, folder: Path) -> None:
    """The folder appears whole or not at all."""
    folder = folder.resolve()
    try:
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty. Name a new folder.")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as partial:
            _write(dataset, Path(partial, "export"))
            Path(partial, "export").rename(folder)
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}. Name another folder.") from None


def _write(dataset: Dataset, folder: Path) -> None:
    (folder / "images").mkdir(parents=True)
    manifest = dataset.manifest
    groups: dict[str, list[dict[str, Any]]] = {split: [] for split in SPLITS}
    flows = []
    taken: set[str] = set()
    for record in with_progress(dataset.records(), f"Exporting {manifest.label}", manifest.records):
        paths = [f"images/{_file_name(record.id, image, taken)}" for image in record.images]
        for path, image in zip(paths, record.images, strict=True):
            (folder / path).write_bytes(image)
        groups[record.split].append(
            {
                "id": record.id,
                "report": record.report,
                "image_path": paths,
                "split": record.split,
                "patient_id": record.patient_id,
                "eye": record.eye,
                "keywords": record.keywords,
                "lesion_boxes": record.boxes,
            }
        )
        if record.blood_flow:
            flows.append([record.id, *map(record.blood_flow.get, FLOW_FIELDS)])

    spec = {"format_version": 1, "flow": FLOW_FILE}
    spec |= manifest.model_dump(include={"language", "dictionary", "synthetic"})
    (folder / ANNOTATION_FILE).write_bytes(
        json.dumps(groups, ensure_ascii=False, indent=1).encode()
    )
    (folder / FLOW_FILE).write_bytes(to_csv(["id", *FLOW_FIELDS], flows))
    (folder / SPEC_FILE).write_bytes(yaml.safe_dump(spec, allow_unicode=True, encoding="utf-8"))


def _file_name(record_id: str, image: bytes, taken: set[str]) -> str:
    """An id is the user's text, so it is never used as a path. Windows ignores case."""
    stem = re.sub(r"[^\w-]", "_", re.sub(r"\.[A-Za-z]{3,4}$", "", record_id))[:60]
    kind = Image.open(io.BytesIO(image)).format or ""
    suffix = _SUFFIXES.get(kind, kind.lower())
    names = (f"{stem}{f'-{n}' * (n > 1)}.{suffix}" for n in count(1))
    name = next(name for name in names if name.casefold() not in taken)
    taken.add(name.casefold())
    return name
