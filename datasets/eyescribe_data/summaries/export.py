"""A dataset version as paper 2's files: annotation JSON, images and a blood-flow table."""

import io
import json
import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import yaml
from PIL import Image

from eyescribe_data import migrations
from eyescribe_data.batches import with_progress
from eyescribe_data.dataset import Dataset
from eyescribe_data.documents import to_csv
from eyescribe_data.errors import InputError
from eyescribe_data.findings.labels import declared_grades
from eyescribe_data.importers.rows import ANNOTATION_FILE
from eyescribe_data.record import FLOW_FIELDS, SPLITS
from eyescribe_data.spec import SPEC_FILE

FLOW_FILE = "blood_flow.csv"
_SUFFIXES = {"JPEG": "jpg", "MPO": "jpg", "TIFF": "tif"}
_DEVICE = re.compile(r"(?i)con|prn|aux|nul|(?:com|lpt)[\d¹²³]")
"""Names that Windows cannot give to a file."""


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
    flows, scales = [], declared_grades(dataset.entries)
    uses: Counter[str] = Counter()
    for record in with_progress(dataset.records(), f"Exporting {manifest.label}", manifest.records):
        images = migrations.bare_images(record)
        paths = [f"images/{_file_name(record.id, image, uses)}" for image in images]
        for path, image in zip(paths, images, strict=True):
            (folder / path).write_bytes(image)
        bands = {grade["name"]: grade["band"] for grade in record.grades}
        groups[record.split].append(
            {
                "id": record.id,
                "report": record.report,
                "image_path": paths,
                "split": record.split,
                "patient_id": record.patient_id,
                **(
                    {"patient_source": source}
                    if (source := record.source or manifest.source)
                    else {}
                ),
                "eye": record.eye,
                "keywords": record.keywords,
                "lesion_boxes": record.boxes,
                **{f"grade_{name}": bands.get(name) for name in scales},
                **{f"column_{c['name']}": c["text"] or c["number"] for c in record.columns},
            }
        )
        if record.blood_flow:
            flows.append([record.id, *map(record.blood_flow.get, FLOW_FIELDS)])

    spec: dict[str, Any] = {"format_version": 1, "flow": FLOW_FILE}
    if scales:
        spec["grades"] = {n: {"column": f"grade_{n}", "order": o} for n, o in scales.items()}
    if own := sorted({cell["name"] for entry in dataset.entries for cell in entry.columns}):
        spec["keep"] = {name: f"column_{name}" for name in own}
    spec |= manifest.model_dump(include={"language", "dictionary", "synthetic"})
    (folder / ANNOTATION_FILE).write_bytes(
        json.dumps(groups, ensure_ascii=False, indent=1).encode()
    )
    (folder / FLOW_FILE).write_bytes(to_csv(["id", *FLOW_FIELDS], flows))
    (folder / SPEC_FILE).write_bytes(yaml.safe_dump(spec, allow_unicode=True, encoding="utf-8"))


def _file_name(record_id: str, image: bytes, uses: Counter[str]) -> str:
    """An id is the user's text, so it is never used as a path. Windows ignores case."""
    stem = re.sub(r"[^\w-]", "_", re.sub(r"\.[A-Za-z]{3,4}$", "", record_id))[:60]
    stem = f"_{stem}" if not stem or _DEVICE.fullmatch(stem) else stem
    kind = Image.open(io.BytesIO(image)).format or ""
    uses[stem.casefold()] += 1
    # No stem holds a dot, so a numbered name cannot be another record's.
    number = f".{n}" if (n := uses[stem.casefold()]) > 1 else ""
    return f"{stem}{number}.{_SUFFIXES.get(kind, kind.lower())}"
