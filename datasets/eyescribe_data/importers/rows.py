"""Users' files to rows of text by field, one for each record to be."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from eyescribe_data.errors import InputError
from eyescribe_data.fields import parse_eye, split_named
from eyescribe_data.importers.json_layouts import JSON_SUFFIXES, read_json
from eyescribe_data.importers.spec import Columns, Spec
from eyescribe_data.importers.tables import TEXT_SUFFIXES, WORKBOOK_SUFFIXES, Line, read_table
from eyescribe_data.record import EYES, Split

ANNOTATION_FILE = "annotation.json"
_SUFFIXES = JSON_SUFFIXES + TEXT_SUFFIXES + WORKBOOK_SUFFIXES


class Row(NamedTuple):
    place: str
    fields: dict[str, str]
    fault: str | None = None


@dataclass
class Reading:
    rows: list[Row] = field(default_factory=list)
    fields: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)


def source_files(sources: Sequence[Path]) -> list[Path]:
    """A folder stands for its annotation.json, else its files named by split, else its one file."""
    files = []
    for source in sources:
        if not source.is_dir():
            files.append(source)
            continue
        held = sorted(file for file in source.iterdir() if file.suffix.lower() in _SUFFIXES)
        held = [file for file in held if not file.name.startswith((".", "~$"))]
        by_split = [file for file in held if _split_in_name(file)]
        # Tables beside such JSON files are taken for copies of them.
        by_split = [file for file in by_split if file.suffix.lower() == ".json"] or by_split
        chosen = [file for file in held if file.name == ANNOTATION_FILE] or by_split
        if not chosen and len(held) != 1:
            raise InputError(f"{source} holds {len(held)} tables or JSON files. Name the file.")
        files += chosen or held
    return files


def read_rows(files: Sequence[Path], spec: Spec, encoding: str) -> Reading:
    reading = Reading()
    unused: dict[str, None] = {}
    for path in files:
        if path.suffix.lower() not in _SUFFIXES:
            raise InputError(f"Cannot import {path}. Name a JSON, .jsonl, CSV, TSV or Excel file.")
        if path.suffix.lower() in JSON_SUFFIXES:
            table = read_json(path, encoding)
        else:
            table = read_table(path, spec.locate, encoding)
        if not table.lines:
            raise InputError(f"{path} has no records. Check that it is the right file.")
        try:
            columns = spec.locate(table.headers)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        rows = [row for line in table.lines for row in _rows(line, columns)]

        # A lone test.csv may be a trial of the tool. DeepEyeNet's names always mean a split.
        split = _split_in_name(path) if files[1:] or "deepeyenet" in path.name.lower() else None
        for row in rows if split else ():
            row.fields["split"] = row.fields.get("split") or str(split)
        if split and not files[1:]:
            reading.warnings.append(
                f"{path.name} holds the {split} split alone. Name its folder to import all three."
            )
        used = {key for column in columns.values() for key in column.column}
        unused |= dict.fromkeys(key for key in table.headers if key and key not in used)
        reading.rows += rows
        reading.fields |= {name for name, _ in columns}
    if unused:
        reading.warnings.append(f"Not imported: the column(s) {', '.join(unused)}.")
    return reading


def _split_in_name(path: Path) -> Split | None:
    splits = {split_named(word) for word in re.split(r"[\W_]+", path.stem)} - {None}
    return splits.pop() if len(splits) == 1 else None


def _rows(line: Line, columns: Columns) -> Iterator[Row]:
    texts = {key: column.extract(line.cells) for key, column in columns.items()}
    shared = {name: text for (name, eye), text in texts.items() if eye is None}
    if line.fault or len(shared) == len(texts):
        yield Row(line.place, shared, line.fault)
        return
    own = {eye: {name: t for (name, side), t in texts.items() if side == eye} for eye in EYES}

    if "image" not in shared:  # a row per patient
        eyes = [eye for eye in EYES if any(own[eye].values())]
        # With no id at all, an image's name keeps the row's two eyes in one split.
        names = [*map(shared.get, ("patient_id", "id", "number")), own["left"].get("image")]
        patient = next(filter(None, names), own["right"].get("image", ""))
        for eye in eyes:
            fields = shared | own[eye] | {"eye": eye}
            if row_id := shared.get("id"):
                fields["id"] = f"{row_id}-{eye}"
                fields["number"] = shared.get("number") or row_id
            fields["patient_id"] = patient
            yield Row(f"{line.place}, {eye} eye", fields)
        if not eyes:
            yield Row(line.place, shared, "it has nothing for either eye. Fill one in.")
        return
    try:
        if stated := parse_eye(shared.get("eye", "")):
            yield Row(line.place, shared | own[stated])
        else:
            raise InputError("there are columns for each eye. Give it one, in `eye`.")
    except InputError as error:
        yield Row(line.place, shared, str(error))
