"""Drafts that clinicians corrected, in a folder for each model that `eyescribe import` takes.

<model>/records.jsonl          a record a line
<model>/images/<id>-1.png      pixels only: an upload's tags and name may identify the patient
<model>/eyescribe-spec.yaml    the model's language and dictionary
"""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import yaml

from eyescribe.serving.releases import Served
from eyescribe_data.errors import InputError
from eyescribe_data.fields import check_flow
from eyescribe_data.images import decoded, encode, pixel_digest
from eyescribe_data.importers.spec import SPEC_FILE, Spec
from eyescribe_data.record import Eye, Flow
from eyescribe_data.storage import Location

RECORDS = "records.jsonl"


@dataclass(frozen=True, repr=False)
class Correction:
    images: Sequence[bytes]
    report: str | None
    keywords: list[str]
    flow: Flow | None
    patient_id: str | None
    eye: Eye | None


def prepare_folder(folder: str) -> None:
    try:
        Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create {folder}: {error.strerror}. Name another.") from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write to {folder}. Name another folder for the corrections.")


def save(folder: str, served: Served, correction: Correction, most_pixels: int) -> str:
    """Returns the record's id. What an import would reject is refused now."""
    if not (correction.report or correction.keywords):
        raise InputError("There is nothing to save. Give a report or keywords.")
    check_flow(correction.flow or {})
    images, digest = [], hashlib.sha256()
    for image in decoded(correction.images, most_pixels):
        images.append(encode(image))
        digest.update(pixel_digest(image))

    record_id, home = f"saved-{digest.hexdigest()[:16]}", Location.of(folder) / served.source.name
    files = [f"images/{record_id}-{number}.png" for number in range(1, len(images) + 1)]
    record = {
        "id": record_id,
        "patient_id": correction.patient_id,
        "eye": correction.eye,
        "images": files,
        "report": correction.report,
        "keywords": correction.keywords,
        **(correction.flow or {}),
        "model_version": served.source.version,
        "saved": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    for file, content in zip(files, images, strict=True):
        (home / file).write(content)
    with home.lock():
        if not (home / SPEC_FILE).exists():
            spec = Spec(language=served.metadata.language, dictionary=served.metadata.dictionary)
            stated = spec.model_dump(
                mode="json", include={"format_version", "language", "dictionary"}
            )
            (home / SPEC_FILE).write(yaml.safe_dump(stated, allow_unicode=True, encoding="utf-8"))
        # As bytes, so that lines which someone has edited are kept as they are.
        table, own = home / RECORDS, f'"id": "{record_id}"'.encode()
        lines = (
            [line for line in table.read().splitlines() if own not in line]
            if table.exists()
            else []
        )
        lines.append(json.dumps(record, ensure_ascii=False).encode())
        table.write(b"\n".join([*lines, b""]))
    return record_id
