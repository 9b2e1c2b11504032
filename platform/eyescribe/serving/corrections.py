"""Saving the drafts that clinicians corrected. They go into the history, beside signed reports.

The service's folder gets a plain copy for each model, which `eyescribe import` takes.

<model>/records.jsonl          a line for each save. Only a withdrawal ever takes one away.
<model>/images/<id>-1.png      pixels only: an upload's tags and name may identify the patient
<model>/eyescribe-spec.yaml    the model's language, and that an import takes a record's last line
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import yaml

from eyescribe.pilot.events import Corrected, TopicChoices
from eyescribe.pilot.history import History
from eyescribe.serving.releases import Served
from eyescribe.settings import Settings
from eyescribe_data.documents import Document, parse_json, read_yaml, writing
from eyescribe_data.errors import InputError
from eyescribe_data.fields import check_flow
from eyescribe_data.findings.blanks import refuse_blanks
from eyescribe_data.findings.notes import without_notes
from eyescribe_data.images import decoded, encode, picture_of
from eyescribe_data.privacy.burned_in import check_picture
from eyescribe_data.privacy.deidentify import Identity
from eyescribe_data.privacy.patients import Patient
from eyescribe_data.privacy.withdrawal import Traces
from eyescribe_data.record import FLOW_FIELDS, Eye, Flow
from eyescribe_data.spec import SPEC_FILE
from eyescribe_data.storage import Location
from eyescribe_data.text import Language, language_of

RECORDS = "records.jsonl"
SHORT = 40
"""A shorter report may be all abbreviations, and so be in either language."""
_HISTORY = ["author", "client", "saved", "model", "model_version", "draft"]
"""What a line says of its save, and not of its record."""


@dataclass(frozen=True, repr=False)
class Correction:
    images: Sequence[bytes]
    report: str | None
    keywords: list[str]
    """Only those that the clinician typed or confirmed."""
    flow: Flow | None
    patient_id: str | None
    eye: Eye | None
    draft: str | None = None
    """What the model wrote."""
    model_version: str | None = None
    author: str | None = None
    client: str | None = None
    """The network address that sent it."""
    choices: TopicChoices = field(default_factory=dict)


class _Folder(Document):
    """In the storage, so that a withdrawal finds every folder of corrections."""

    path: str


def prepare_folder(folder: str, settings: Settings) -> None:
    try:
        Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create {folder}: {error.strerror}. Name another.") from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write to {folder}. Name another folder for the corrections.")
    note = settings.storage / "corrections" / f"{_digest(folder)}.json"
    note.write(_Folder(path=folder).model_dump_json().encode())
    history = History(settings)
    for table in _tables(Path(folder)):
        _adopt(table, history)


def _adopt(table: Path, history: History) -> None:
    """Adds the lines that the history lacks, as it does all that an earlier release saved."""
    language = (
        read_yaml(spec).get("language") if (spec := table.with_name(SPEC_FILE)).exists() else None
    )
    for _, line in _lines(table):
        with suppress(LookupError, OSError, TypeError, ValueError):  # the line is damaged
            line = {"model": table.parent.name, "saved": "2000-01-01T00:00:00+00:00"} | line
            case = history.study(history.key.pseudonym("correction", line["model"] + line["id"]))
            saved = datetime.fromisoformat(line["saved"]), line.get("report")
            if saved not in [(one.time, one.report) for one in case.every(Corrected)]:
                files = (table.parent / "images" / Path(name).name for name in line["images"])
                own = language or language_of([line.get("report") or ""])
                _record(history, line, [file.read_bytes() for file in files], own)


def _record(
    history: History,
    line: dict[str, Any],
    images: Sequence[bytes],
    language: Language,
    template: str | None = None,
    choices: TopicChoices | None = None,
) -> None:
    name = history.key.pseudonym("correction", line["model"] + line["id"])
    flow = {key: line.get(key) for key in FLOW_FIELDS}
    same: dict[str, Any] = {
        k: line.get(k) for k in ("patient_id", "eye", "report", "author", "draft")
    }
    event = Corrected(
        time=line["saved"],
        record=line["id"],
        pictures=[*map(picture_of, images)],
        keywords=line.get("keywords") or [],
        flow=flow if any(value is not None for value in flow.values()) else None,
        version=line.get("model_version"),
        language=language,
        template=template,
        choices=choices or {},
        model=line["model"],
        **same,
    )
    for picture, content in zip(event.pictures, images, strict=True):
        history.write_file(name, picture, content)
    while not history.study(name).add(event):  # another save of this record came first
        pass


def known_folders(settings: Settings) -> list[Path]:
    notes = settings.storage / "corrections"
    files = (notes / name for name in notes.names() if name.endswith(".json"))
    return [Path(parse_json(_Folder, file.read(), str(file)).path) for file in files]


def save(
    folder: str, served: Served, correction: Correction, most_pixels: int, settings: Settings
) -> str:
    """Save a correction, and return its record's id. What an import would reject is refused."""
    if served.metadata.drafts and not without_notes(correction.report or ""):
        raise InputError("The report is empty, so there is nothing to save.", "empty_report")
    refuse_blanks(correction.report or "")
    text = without_notes(correction.report or "")
    if len(text) > SHORT and language_of([text]) != served.metadata.language:
        raise InputError("The report is in another language than this model's.", "language")
    check_flow(correction.flow or {})
    patient = Patient.of(correction.patient_id) if correction.patient_id else None
    identity = Identity.of(numbers=[correction.patient_id or ""])
    identity |= Identity.in_text(correction.report or "")
    report, draft = (
        text and identity.cleaned(text) for text in (correction.report, correction.draft)
    )
    images, pictures = [], []
    for image in decoded(correction.images, most_pixels):
        check_picture(image, identity)
        images.append(encode(image))
        pictures.append(picture_of(image))
    # The model's own datasets come first, since their lists must not be passed over for a key.
    store, metadata = settings.datasets, served.metadata
    own = [data.name for data in metadata.lineage]
    if name := store.has_withdrawn(patient, pictures, own) or store.has_withdrawn(
        patient, pictures
    ):
        raise InputError(f"This patient was withdrawn from {name}.", "withdrawn")
    patient_id = correction.patient_id
    if patient and identity.is_a_name(patient.written):
        patient_id = patient.pseudonym(settings.datasets.keys.first())

    record_id = f"saved-{_digest(repr((pictures, patient_id)))}"
    home = Location.of(folder) / served.source.name
    files = [f"images/{record_id}-{number}.png" for number in range(1, len(images) + 1)]
    line: dict[str, Any] = {
        "id": record_id,
        "patient_id": patient_id,
        "eye": correction.eye,
        "images": files,
        "report": report,
        "keywords": [*filter(None, map(identity.cleaned, correction.keywords))],
        **(correction.flow or {}),
        "author": correction.author,
        "client": correction.client,
        "saved": datetime.now(UTC).isoformat(timespec="seconds"),
        "model": served.source.name,
        "model_version": correction.model_version or served.source.version,
        "draft": draft,
    }
    history = History(settings)
    template = history.add_template(metadata.template) if metadata.template else None
    _record(history, line, images, metadata.language, template, correction.choices)
    with home.lock():
        for file, content in zip(files, images, strict=True):
            (home / file).write(content)
        _write_spec(home / SPEC_FILE, served)
        _append(Path(home.path, RECORDS), json.dumps(line, ensure_ascii=False).encode())
    return record_id


def _write_spec(file: Location, served: Served) -> None:
    """Whatever else someone has put in it stays."""
    metadata = served.metadata
    first = {"format_version": 1, "language": metadata.language, "dictionary": metadata.dictionary}
    stated: dict[str, Any] = read_yaml(Path(file.path)) if file.exists() else first
    if not stated.get("last_row_counts"):
        stated |= {"last_row_counts": True, "ignore": [*stated.get("ignore", []), *_HISTORY]}
        file.write(yaml.safe_dump(stated, allow_unicode=True, encoding="utf-8"))


def _append(table: Path, line: bytes) -> None:
    with writing(table), table.open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        unfinished = file.read() not in (b"", b"\n")  # as a kill or an editor leaves it
        file.write(b"\n" * unfinished + line + b"\n")
        file.flush()
        os.fsync(file.fileno())


def patients_in(folders: Iterable[Path]) -> set[Patient]:
    records = (record for f in folders for table in _tables(f) for _, record in _lines(table))
    return {*filter(None, map(_patient, records))}


def _patient(record: dict[str, Any]) -> Patient | None:
    return Patient.of(str(record["patient_id"])) if record.get("patient_id") else None


def _theirs(table: Path, traces: Traces) -> dict[str, list[Path]]:
    """The records of withdrawn patients by id, each with its images."""
    theirs = {}
    for _, record in _lines(table):
        named = (table.parent / "images" / Path(name).name for name in record.get("images", ()))
        images = [file for file in named if file.is_file()]
        pictures = (picture_of(file.read_bytes()) for file in images)
        is_named = (patient := _patient(record)) and patient in traces.patients
        if is_named or (traces.pictures and traces.pictures.intersection(pictures)):
            theirs[record.get("id", "")] = images
    return theirs


def hold(folder: Path, traces: Traces) -> bool:
    """Whether the corrections in this folder have any of these patients."""
    return any(_theirs(table, traces) for table in _tables(folder))


def erase(folder: Path, traces: Traces) -> None:
    """Takes out the lines and images of withdrawn patients."""
    for table in _tables(folder):
        with Location.of(table.parent).lock():
            if theirs := _theirs(table, traces):
                for file in {file for images in theirs.values() for file in images}:
                    file.unlink()
                kept = (
                    line
                    for line, one in _lines(table)
                    if not one or one.get("id", "") not in theirs
                )
                Location.of(table).write(b"".join(line + b"\n" for line in kept))


def _tables(folder: Path) -> list[Path]:
    """Of a service's folder, or of one model's within it."""
    return [*folder.glob(RECORDS), *folder.glob(f"*/{RECORDS}")]


def _lines(table: Path) -> Iterator[tuple[bytes, dict[str, Any]]]:
    """A line that someone has damaged has an empty record."""
    for line in table.read_bytes().splitlines():
        record = {}
        with suppress(ValueError, TypeError):
            record = dict(json.loads(line))
        yield line, record


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
