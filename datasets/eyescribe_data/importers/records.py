"""Users' files to rows of text by field, and each row to a record that lacks only its images."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from eyescribe_data.errors import InputError, shortened
from eyescribe_data.fields import (
    PaperName,
    parse_eye,
    parse_id,
    parse_patient,
    split_named,
    usable_flow,
)
from eyescribe_data.images import MAX_IMAGES, MAX_PIXELS, SUFFIXES
from eyescribe_data.importers.annotations import Annotator, list_items
from eyescribe_data.importers.flow_table import FlowTable, sideless
from eyescribe_data.importers.own_columns import reason_to_leave_out
from eyescribe_data.importers.readers import (
    JSON_SUFFIXES,
    TEXT_SUFFIXES,
    Line,
    Table,
    read_json,
    read_table,
)
from eyescribe_data.importers.spec import (
    GRADE,
    OWN,
    Column,
    Columns,
    Spec,
    check_unused,
    flow_field,
    header_key,
    headers_seen,
    holds_text,
)
from eyescribe_data.importers.workbooks import WORKBOOK_SUFFIXES
from eyescribe_data.record import EYES, FLOW_FIELDS, Box, Record, Split
from eyescribe_data.text import normalise

ANNOTATION_FILE = "annotation.json"
_SUFFIXES = JSON_SUFFIXES + TEXT_SUFFIXES + WORKBOOK_SUFFIXES

_BOXES = TypeAdapter(list[Box])

MAX_PATH_CHARACTERS, MAX_PATH_PARTS = 1000, 32


class Row(NamedTuple):
    place: str
    fields: dict[str, str]
    fault: str | None = None


@dataclass
class ParsedFiles:
    rows: list[Row] = field(default_factory=list)
    fields: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    is_json: bool = False


def source_files(sources: Sequence[Path]) -> list[Path]:
    """A folder stands for its annotation.json, else its files named by split, else its one file.

    One that has images and no table stands for itself.
    """
    files = []
    for source in sources:
        if not source.is_dir():
            files.append(source)
            continue
        held = table_files(source)
        by_split = [file for file in held if _split_in_name(file)]
        # Tables beside such JSON files are taken for copies of them.
        by_split = [file for file in by_split if file.suffix.lower() == ".json"] or by_split
        chosen = [file for file in held if file.name == ANNOTATION_FILE] or by_split
        if not held and len(sources) == 1 and _images_in(source):
            return [source]
        if not chosen and len(held) != 1:
            raise InputError(f"{source} holds {len(held)} tables or JSON files. Name the file.")
        files += chosen or held
    return files


def table_files(folder: Path) -> list[Path]:
    """Without hidden ones, and the lock files of open workbooks."""
    files = sorted(file for file in folder.iterdir() if file.suffix.lower() in _SUFFIXES)
    return [file for file in files if not file.name.startswith((".", "~$"))]


def _images_in(folder: Path) -> list[str]:
    paths = (p.relative_to(folder) for p in folder.rglob("*") if p.suffix.lower() in SUFFIXES)
    return sorted(p.as_posix() for p in paths if not any(part[0] == "." for part in p.parts))


def _read(path: Path, spec: Spec, encoding: str) -> Table:
    if path.is_dir():
        return Table(["image"], [Line(name, {"image": name}) for name in _images_in(path)])
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"Cannot import {path}. Name a JSON, .jsonl, CSV, TSV or Excel file.")
    if path.suffix.lower() in JSON_SUFFIXES:
        return read_json(path, encoding)
    return read_table(path, spec.locate, encoding)


def read_rows(files: Sequence[Path], spec: Spec, encoding: str) -> ParsedFiles:
    parsed = ParsedFiles(is_json=all(file.suffix.lower() == ".json" for file in files))
    unused: dict[str, str] = {}
    for path in files:
        table = _read(path, spec, encoding)
        if not table.lines:
            raise InputError(f"{path} has no records. Check that it is the right file.")
        try:
            columns, others = _columns(table, spec)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        rows = [row for line in table.lines for row in _rows(line, columns, spec)]

        # A lone test.csv may be a trial of the tool. DeepEyeNet's names always mean a split.
        split = _split_in_name(path) if files[1:] or "deepeyenet" in path.name.lower() else None
        for row in rows if split else ():
            row.fields["split"] = row.fields.get("split") or str(split)
        if split and not files[1:]:
            parsed.warnings.append(
                f"{path.name} holds the {split} split alone. Name its folder to import all three."
            )
        unused |= others
        parsed.rows += rows
        parsed.fields |= {name for name, _ in columns}
    for key in sorted(name.removeprefix(OWN) for name in parsed.fields if name.startswith(OWN)):
        if flow_field(key.rpartition("_")[0]):
            parsed.warnings.append(f"The column {key} is not read as blood flow, which is in cm/s.")
    if spec.last_row_counts:
        parsed.rows = list({row.fields.get("id") or row.place: row for row in parsed.rows}.values())
    if unused:
        for row in parsed.rows if files[1:] else ():  # another file's values may have looked safe
            for key in unused:
                row.fields.pop(OWN + key, None)
        listed = ", ".join(f"{key} (like {kind})" for key, kind in unused.items())
        parsed.warnings.append(
            f"Not imported, as they could identify a patient: the column(s) {listed}. "
            "--keep COLUMN imports one."
        )
    return parsed


def _columns(table: Table, spec: Spec) -> tuple[Columns, dict[str, str]]:
    """Each field's columns, and for the headers that are not imported, what they look like."""

    def cells(key: str) -> list[str]:
        return [line.cells.get(key, "") for line in table.lines]

    # A `diagnosis` of numbers is a label, and no part of the report.
    impressions = (c for (name, _), c in spec.locate(table.headers).items() if name == "impression")
    labels = {key for c in impressions for key in c.column if not holds_text(cells(key))}
    labels -= {header_key(key) for key in spec.named_headers()}
    columns = spec.locate([key for key in table.headers if key not in labels])
    fields, passed = {name for name, _ in columns}, {"", *map(header_key, spec.ignore)}
    # A grade's number says more than its band, so it is kept too.
    scores = {GRADE + name for name, grade in spec.grades.items() if grade.bands}
    used = {key for (name, _), c in columns.items() if name not in scores for key in c.column}
    graded = {key for (name, _), c in columns.items() if name in scores for key in c.column}
    left_out = {}
    for key in dict.fromkeys(key for key in table.headers if key not in passed | used):
        try:
            if key not in graded:
                check_unused(key, cells(key), fields, spec)
        except InputError as error:
            raise InputError(f"{error} {headers_seen(table.headers)}") from None
        if table.headers.count(key) > 1:
            raise InputError(f"it has two columns named {key}. Rename one, or pass --ignore.")
        if kind := reason_to_leave_out(key, cells(key)):
            left_out[key] = kind
        elif OWN + key not in fields:
            columns[OWN + key, None] = Column(column=(key,))
    return columns, left_out


def _split_in_name(path: Path) -> Split | None:
    splits = {split_named(word) for word in re.split(r"[\W_]+", path.stem)} - {None}
    return splits.pop() if len(splits) == 1 else None


def _rows(line: Line, columns: Columns, spec: Spec) -> Iterator[Row]:
    texts = {key: column.extract(line.cells) for key, column in columns.items()}
    shared = {name: text for (name, eye), text in texts.items() if eye is None}
    if line.fault or len(shared) == len(texts):
        yield Row(line.place, shared, line.fault)
        return
    own = {eye: {name: t for (name, side), t in texts.items() if side == eye} for eye in EYES}

    if "image" not in shared:  # a row per patient
        eyes = [eye for eye in EYES if any(own[eye].values())]
        if eyes[1:] and any(map(shared.get, FLOW_FIELDS)) and not spec.flow_for_both_eyes:
            raise sideless(line.place)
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


class PendingRecord(NamedTuple):
    record: Record
    files: list[Path]
    dropped: list[str]
    """Why each of its blood-flow values that cannot be right is left out."""


class ImageFolder:
    """It looks inside the image folder and nowhere else."""

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise InputError(f"There is no image folder {path}. Pass the right one with --images.")
        self.path, self.root = path, path.resolve()
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._written_as: dict[Path, PureWindowsPath] = {}

    def find(self, name: str) -> Path:
        """As on Windows, either slash will do, case does not matter, and a suffix may be hidden."""
        if len(name) > MAX_PATH_CHARACTERS or len(PureWindowsPath(name).parts) > MAX_PATH_PARTS:
            raise InputError(
                f"the path {shortened(name)} is past the limit of {MAX_PATH_CHARACTERS:,} "
                f"characters or {MAX_PATH_PARTS} parts. Shorten it."
            )
        written = PureWindowsPath(name)
        parts = written.parts
        if not written.drive and (file := self._at(parts, name)):
            return file
        # Of a path from another machine, only the end can apply here.
        foreign = written.anchor or parts[:1] == ("..",)
        for start in range(1, len(parts)):
            follows_the_folder = _folded(parts[start - 1]) == _folded(self.root.name)
            if (foreign or follows_the_folder) and (file := self._at(parts[start:], name)):
                if (other := self._written_as.setdefault(file, written)) != written:
                    raise InputError(
                        f"images {other} and {name} would both be {file}. Copy their folders too."
                    )
                return file
        raise InputError(
            f"image {name} is not in {self.path}. Pass the right folder with --images."
        )

    def _at(self, parts: tuple[str, ...], name: str) -> Path | None:
        with suppress(OSError, ValueError, RuntimeError):  # not a possible file name
            path = self.root
            for part in parts:
                path = self._child(path, part.replace("\\", "/"))
            if (real := path.resolve()).is_file():
                if real.is_relative_to(self.root):
                    return real
                raise InputError(
                    f"image {name} is not in {self.path}, but outside it. Copy it there, "
                    "or pass a folder that holds it with --images."
                )
        return None

    def _child(self, folder: Path, name: str) -> Path:
        if os.path.lexists(folder / name) or not folder.resolve().is_relative_to(self.root):
            return folder / name
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for entry in sorted(folder.iterdir()):
                stems = [entry.stem] if entry.suffix.lower() in SUFFIXES else []
                for spelling in (entry.name, *stems):
                    listing.setdefault(_folded(spelling), []).append(entry.name)
        if len(alike := self._listings[folder].get(_folded(name), [name])) > 1:
            raise InputError(f"image {name} could be {' or '.join(alike)}. Write the whole name.")
        return folder / alike[0]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


class RecordBuilder:
    def __init__(
        self,
        parsed: ParsedFiles,
        spec: Spec,
        folder: ImageFolder,
        flow: FlowTable | None,
        earlier_splits: Mapping[str, Split],
    ) -> None:
        """`earlier_splits` has those of the patients that these rows are appended to."""
        self.spec, self.folder, self.flow = spec, folder, flow
        self.earlier_splits = earlier_splits
        rows = parsed.rows
        self.annotate = Annotator(spec, parsed.fields, [row.fields for row in rows])
        self.stated_splits: dict[str, Split] = {}
        for row in rows if spec.split == "stated" else ():
            if split := split_named(row.fields.get("split", "")):
                with suppress(InputError):  # that row is rejected in its turn
                    self.stated_splits[self._patient(row) or ""] = split
        if flow:
            flow.restore_zeros(key for row in rows for key in self._keys(row))

    def _keys(self, row: Row) -> list[str]:
        """What a flow table may call it."""
        keys = [normalise(row.fields.get(field, "")) for field in ("id", "number", "patient_id")]
        if name := self.spec.eye_from_name and paper_name(row):
            keys = [key for key in keys if key != name.number.lstrip("0")]
            keys += [name.number, str(name.of_eye)]
        return keys

    def build(self, row: Row) -> PendingRecord:
        if row.fault:
            raise InputError(row.fault)
        fields = defaultdict(str, row.fields)
        names = _image_names(row)
        if not 1 <= len(names) <= MAX_IMAGES:
            raise InputError(f"it names {len(names)} images. A record has 1 to {MAX_IMAGES}.")
        files = [self.folder.find(name) for name in names]
        annotation = self.annotate(row.fields)

        record_id, number = parse_id(fields["id"]), parse_id(fields["number"])
        patient, eye = self._patient(row), parse_eye(fields["eye"])
        if name := self.spec.eye_from_name and paper_name(row):
            if eye not in (None, name.eye):
                raise InputError(f"its eye is {eye}, but {name} names the other. Correct either.")
            eye, number = name.eye, number or name.number
            if record_id.lstrip("0") in ("", name.number.lstrip("0")):  # both eyes have that id
                record_id = str(name)
        record_id = record_id or normalise(files[0].relative_to(self.folder.root).as_posix())

        flow, dropped = usable_flow({name: fields[name] for name in FLOW_FIELDS if fields[name]})
        if self.flow:
            joined, faults = self.flow.flow_of(record_id, number, patient or "", eye)
            if flow and joined and flow != joined:
                flow = joined = None
                faults.append("its blood flow differs from the flow table's. Keep one.")
            flow, dropped = flow or joined, dropped + faults
        record = Record(
            id=record_id,
            patient_id=patient,
            eye=eye,
            images=[],
            blood_flow=flow,
            boxes=_boxes(fields["lesion_boxes"], len(files)),
            split=self._split(fields["split"], patient, record_id),
            **annotation._asdict(),
        )
        return PendingRecord(record, files, dropped)

    def _patient(self, row: Row) -> str | None:
        """An examination's number stands in for a missing id, which keeps its eyes together."""
        name = self.spec.eye_from_name and paper_name(row)
        number = row.fields.get("number") or (name.number if name else "")
        return parse_patient(row.fields.get("patient_id", "")) or parse_patient(number)

    def _split(self, stated: str, patient: str | None, record_id: str) -> Split:
        known = (
            self.earlier_splits.get(patient) or self.stated_splits.get(patient) if patient else None
        )
        return self.spec.split_for(record_id, patient, stated, known)


def paper_name(row: Row) -> PaperName | None:
    """That of its first image, if all its images are of one eye."""
    names = [PaperName.of(PureWindowsPath(normalise(name)).stem) for name in _image_names(row)]
    eyes = {name and (name.number, name.eye) for name in names}
    return names[0] if len(eyes) == 1 else None


def _image_names(row: Row) -> list[str]:
    # A comma may be part of a name, so it separates only after a file's suffix.
    text = re.sub(r"(\.[A-Za-z]{3,4})\s*[,，、]", r"\1\n", list_items(row.fields.get("image", "")))
    return [name.strip() for name in re.split("[\n;；|]", text) if name.strip()]


def _boxes(text: str, images: int) -> list[Box]:
    with suppress(ValidationError):
        boxes = _BOXES.validate_json(text or "[]")
        if all(
            0 <= box["image"] < images
            and 0 <= box["left"] < box["right"] <= MAX_PIXELS
            and 0 <= box["top"] < box["bottom"] <= MAX_PIXELS
            for box in boxes
        ):
            return boxes
    raise InputError(
        "its lesion_boxes are not a list of {image, finding, left, top, right, bottom} "
        "on its images. Correct them."
    )
