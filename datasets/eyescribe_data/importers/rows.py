"""The files that a user names, read into rows of text by field."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from eyescribe_data.errors import InputError
from eyescribe_data.fields import parse_eye
from eyescribe_data.importers.annotations import list_items
from eyescribe_data.importers.flow_table import sideless
from eyescribe_data.importers.image_folder import images_in, split_in, walk
from eyescribe_data.importers.readers import (
    JSON_SUFFIXES,
    TEXT_SUFFIXES,
    Line,
    Table,
    read_json,
    read_table,
)
from eyescribe_data.importers.workbooks import WORKBOOK_SUFFIXES
from eyescribe_data.privacy.columns import identity_in, reason_to_leave_out
from eyescribe_data.privacy.deidentify import Identity
from eyescribe_data.record import EYES, FLOW_FIELDS, Split
from eyescribe_data.spec import (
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

ANNOTATION_FILE = "annotation.json"
_SUFFIXES = JSON_SUFFIXES + TEXT_SUFFIXES + WORKBOOK_SUFFIXES

_NO_TABLE = re.compile(r"(?i)\.|~\$|read[ _-]?me|licen[sc]e|citation|notice|cc-by")
_MASKS = re.compile(r"(?i)(?:^|/)(?:masks?|segmentations?|ground[ _-]?truths?)/")


class Row(NamedTuple):
    place: str
    fields: dict[str, str]
    fault: str | None = None
    identity: Identity = Identity()
    """The people whom its other columns name."""
    file: Path = Path()
    """Its table, or its folder of images."""


@dataclass
class ParsedFiles:
    rows: list[Row] = field(default_factory=list)
    fields: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    is_json: bool = False


def source_files(sources: Sequence[Path]) -> list[Path]:
    """A folder stands for its annotation.json, else its files named by split, else its one file.

    One without a table stands for those in its folders for each split, or else for its images.
    """
    files = []
    for source in sources:
        if not source.is_dir():
            files.append(source)
            continue
        held = table_files(source) or _tables_by_split(source)
        by_split = [file for file in held if split_of_file(file, held)]
        # Tables beside such JSON files are taken for copies of them.
        by_split = [file for file in by_split if file.suffix.lower() == ".json"] or by_split
        chosen = [file for file in held if file == source / ANNOTATION_FILE] or by_split
        if not held and images_in(source):
            chosen = [source]
        if not chosen and len(held) != 1:
            raise InputError(f"{source} holds {len(held)} tables or JSON files. Name the file.")
        files += chosen or held
    return files


def table_files(folder: Path) -> list[Path]:
    """A folder's tables, without hidden files, notes for the reader and workbooks' lock files."""
    files = sorted(file for file in folder.iterdir() if file.suffix.lower() in _SUFFIXES)
    return [file for file in files if not _NO_TABLE.match(file.name)]


def inner_tables(folder: Path) -> list[Path]:
    """A folder's tables at any depth, without text files, which are mostly notes or boxes."""
    tables = (table for parent, _, _ in walk(folder) for table in table_files(Path(parent)))
    return sorted(table for table in tables if table.suffix.lower() != ".txt")


def _tables_by_split(folder: Path) -> list[Path]:
    tables = inner_tables(folder)
    splits = [split_of_file(table, tables) for table in tables]
    return tables if len({*splits} - {None}) == len(tables) > 1 else []


def split_of_file(path: Path, others: Sequence[Path] = ()) -> Split | None:
    """The split that a table's name gives, or else its folder's, if it has one to itself."""
    is_apart = any(other.parent != path.parent for other in others)
    return split_in(path.stem) or (split_in(path.parent.name) if is_apart else None)


def _read(path: Path, spec: Spec, encoding: str) -> Table:
    if path.is_dir():
        names = (name for name in images_in(path) if not _MASKS.search(name))
        return Table(["image"], [Line(name, {"image": name}) for name in names])
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"Cannot import {path}. Name a JSON, .jsonl, CSV, TSV or Excel file.")
    if path.suffix.lower() in JSON_SUFFIXES:
        return read_json(path, encoding)
    return read_table(path, spec.locate, encoding, sheet=spec.sheet)


def _passed_over(folder: Path, images: int) -> Iterator[str]:
    if masks := len(images_in(folder)) - images:
        yield f"{masks} image(s) in folders of masks were passed over."
    if tables := inner_tables(folder):
        yield (
            f"{tables[0].relative_to(folder)} was not read. If it describes these images, import "
            f"it instead, with --images {folder}."
        )


def read_rows(files: Sequence[Path], spec: Spec, encoding: str) -> ParsedFiles:
    parsed = ParsedFiles(is_json=all(file.suffix.lower() == ".json" for file in files))
    unused: dict[str, str] = {}
    for path in files:
        table = _read(path, spec, encoding)
        if not table.lines:
            raise InputError(f"{path} has no records. Check that it is the right file.")
        parsed.warnings += _passed_over(path, len(table.lines)) if path.is_dir() else ()
        try:
            columns, others = _columns(table, spec)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        kinds = _personal_columns(table, columns) | others
        rows = [
            row._replace(identity=identity_in(line.cells, kinds), file=path)
            for line in table.lines
            for row in _rows(line, columns, spec)
        ]

        # A lone test.csv may be a trial of the tool. DeepEyeNet's names always mean a split.
        split = split_of_file(path, files)
        split = split if files[1:] or "deepeyenet" in path.name.lower() else None
        for row in rows if split else ():
            row.fields["split"] = row.fields.get("split") or str(split)
        if split and not files[1:]:
            parsed.warnings.append(
                f"{path.name} holds the {split} split alone. Name its folder to import all three."
            )
        unused |= others
        parsed.rows += rows
        parsed.fields |= {name for name, _ in columns} | ({"split"} if split else set())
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


def _personal_columns(table: Table, columns: Columns) -> dict[str, str]:
    """The kind of each personal column, also of those that are ignored or kept on request."""
    used = {k for (name, _), c in columns.items() if not name.startswith(OWN) for k in c.column}
    kinds = {
        key: reason_to_leave_out(key, [line.cells.get(key, "") for line in table.lines[:1000]])
        for key in table.headers
        if key not in used
    }
    ids = (
        c.column[0] for (name, _), c in columns.items() if name == "patient_id" and not c.pattern
    )
    return {key: kind for key, kind in kinds.items() if kind} | dict.fromkeys(ids, "an identifier")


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


def image_names(row: Row) -> list[str]:
    # A comma may be part of a name, so it separates only after a file's suffix.
    text = re.sub(r"(\.[A-Za-z]{3,4})\s*[,，、]", r"\1\n", list_items(row.fields.get("image", "")))
    return [name.strip() for name in re.split("[\n;；|]", text) if name.strip()]
