"""What a dataset's layout says without a spec: by its folders, its files' names and its cells.

Whatever is read in this way is named in a warning. Where a layout could mean two things, nothing
is read from it, and the warning offers the spec that settles it.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from eyescribe_data.errors import InputError, shortened
from eyescribe_data.fields import parse_eye, split_named
from eyescribe_data.images import MAX_IMAGES, SUFFIXES
from eyescribe_data.importers.image_folder import ImageFolder, split_in, split_of_path
from eyescribe_data.importers.readers import JSON_SUFFIXES, cell_text, grids_of, read_json
from eyescribe_data.importers.rows import ParsedFiles, Row, image_names
from eyescribe_data.privacy.deidentify import Identity
from eyescribe_data.privacy.words import is_ordinary
from eyescribe_data.spec import (
    LABEL,
    OWN,
    Column,
    Spec,
    header_key,
    holds_text,
    says_what_is_seen,
    side_named,
)
from eyescribe_data.text import is_blank, yes_or_no

NEARLY_ALL = 0.9
SAMPLED_ROWS, FEW_CLASSES, MANY_CLASSES = 60, 10, 50

_PATIENT_AND_EYE = re.compile(
    r"(?i)(?P<patient>.+?)[ _-]+(?P<eye>[lr]|o[dsi]|[lr]e|left|right)(?:[ _-].*|\d{0,2})"
)
_PATIENT_FOLDER = re.compile(r"(?i)(?:patient|pat|pt|p|case|subject|sub|id|mrn|患者)[ _-]?\d+")
_PLAIN_FOLDER = re.compile(
    r"(?i)(?:images?|imgs?|photos?|scans?|data|raw|original|part|batch|set|dis[ck]|folder|visit"
    r"|export|series)[ _-]?\d*|(?:19|20)\d\d(?:[-_.]?\d\d){0,2}"
)
_HEALTHY = re.compile(r"(?i)normal|healthy|controls?|正常")
_CLASS_HEADER = re.compile(r"labels?|class(?:es|_name)?|category(?:_of_.+)?|disease|类别|标签")
_NO_DISEASE = re.compile(
    r"(?:^|_)(?:sex|gender|(?:fe)?male|eye|side|left|right|train\w*|test\w*|val\w*|split|fold|size"
    r"|format|device|camera|site|age|year|race|consent\w*|include\w*|exclude\w*|insulin)(?:_|$)"
    r"|smok|quality|gradab|dilat|treat|history|性别|吸烟|质量"
)
_ANY_DISEASE = re.compile(r"risk|abnormal|^any|^diseased?$")


class Located(NamedTuple):
    """A row's images, or why they were not found."""

    files: list[Path]
    path: str = ""
    """That of the first, from the image folder."""
    fault: str | None = None


def locate(row: Row, folder: ImageFolder) -> Located:
    try:
        if not 1 <= len(names := image_names(row)) <= MAX_IMAGES:
            raise InputError(f"it names {len(names)} images. A record has 1 to {MAX_IMAGES}.")
        files = [folder.find(name, split_named(row.fields.get("split", ""))) for name in names]
    except InputError as error:
        return Located([], fault=str(error))
    return Located(files, files[0].relative_to(folder.root).as_posix())


def with_image_column(
    spec: Spec,
    table: Path,
    encoding: str,
    folder_of: Callable[[Path], ImageFolder],
    error: InputError,
) -> Spec | None:
    """The spec with the column whose cells name images, for a table that has no such header."""
    if "image" in spec.columns or "needs an `image` column" not in str(error):
        return None
    ranks: dict[str, tuple[bool, int]] = {}
    for column in _first_cells(table, spec, encoding):
        named = [n for n, cell in enumerate(column) if cell and folder_of(table).has(cell)]
        above = [cell for cell in column[: named[0]] if cell] if named else []
        if above and 2 * len(named) >= len(column) - named[0]:
            whole = column[named[0]].lower().endswith(SUFFIXES)
            # Rows whose images are missing may stand between the header and the first match.
            shape = re.sub(r"\d+", "0", column[named[0]])
            header = next((c for c in reversed(above) if re.sub(r"\d+", "0", c) != shape), "")
            ranks[header_key(header)] = whole, len({column[n] for n in named})
    best = [header for header, rank in ranks.items() if header and rank == max(ranks.values())]
    if best[1:]:
        raise InputError(
            f"{table}: the columns {' and '.join(best)} could each name its images. Choose one "
            f"with --spec, in a file that says `columns: {{image: {best[0]}}}`."
        )
    columns = spec.columns | {"image": Column(column=(best[0],))} if best else None
    return spec.model_copy(update={"columns": columns}) if columns else None


def image_column_note(spec: Spec) -> str:
    column = spec.columns["image"]
    assert isinstance(column, Column)
    return f"The column {column.column[0]} was taken to name the images."


def _first_cells(table: Path, spec: Spec, encoding: str) -> list[list[str]]:
    """The top of each column, with its header."""
    if table.suffix.lower() in JSON_SUFFIXES:
        headers, lines = read_json(table, encoding)
        return [[key, *(n.cells.get(key, "") for n in lines[:SAMPLED_ROWS])] for key in headers]
    columns: list[list[str]] = []
    for grid in grids_of(table, encoding, sheet=spec.sheet).values():
        with suppress(InputError):  # its quotes do not work with this delimiter
            rows = [[*map(cell_text, values)] for _, values in islice(grid, SAMPLED_ROWS)]
            rows = [row for row in rows if any(row)]
            width = max(map(len, rows), default=0)
            columns += ([row[n] if row[n:] else "" for row in rows] for n in range(width))
    return columns


def read_paths(parsed: ParsedFiles, located: Sequence[Located], spec: Spec) -> None:
    """Gives the rows each field that they lack, and that their images' paths hold."""
    numbers = [number for number, one in enumerate(located) if one.path]
    paths = [located[number].path for number in numbers]

    def give(field: str, values: Sequence[str | None], origin: str) -> None:
        is_wanted = field not in parsed.fields and not (field == "split" and spec.split != "stated")
        if is_wanted and paths and sum(map(bool, values)) > NEARLY_ALL * len(paths):
            for number, value in zip(numbers, values, strict=True):
                parsed.rows[number].fields[field] = value or ""
                # With no label it would pass for an eye in which nothing was found.
                if field == "keywords" and not value:
                    fault = "it is in no class's folder. Move it to one."
                    parsed.rows[number] = parsed.rows[number]._replace(fault=fault)
            parsed.fields.add(field)
            taken.setdefault(origin, []).append(field.replace("_", " "))

    taken: dict[str, list[str]] = {}
    splits = [*map(split_of_path, paths)]
    if len({*splits} - {None}) > 1:
        give("split", splits, "folders")
    folders = [path.split("/")[:-1] for path in paths]
    sides = [next(filter(None, map(side_named, map(header_key, own))), None) for own in folders]
    give("eye", sides, "folders")
    if all(map(Path.is_dir, {row.file for row in parsed.rows})):
        for field, values in _levels(folders, parsed).items():
            give(field, values, "folders")
    if not spec.eye_from_name:
        named = [_patient_and_eye(PurePosixPath(path).stem) for path in paths]
        give("eye", [match and parse_eye(match["eye"]) for match in named], "names")
        counts = Counter(PurePosixPath(path).name for path in set(paths))
        if len(counts) < NEARLY_ALL * len(set(paths)):  # the numbers begin anew in each folder
            if "patient_id" not in parsed.fields and all(named):
                parsed.warnings.append(_offer("patient_id", "the files' names", _OF_NAME))
        elif "number" not in parsed.fields:
            give("patient_id", [match and match["patient"] for match in named], "names")
    for origin, fields in taken.items():
        parsed.warnings.append(
            f"Each record's {' and '.join(fields)} came from its image's {origin.rstrip('s')}, as "
            f"in {shortened(paths[0])}."
        )


_OF_NAME = "([^/_]+)_[^/]*$"


def _patient_and_eye(stem: str) -> re.Match[str] | None:
    match = _PATIENT_AND_EYE.fullmatch(stem)
    is_id = match and (match["patient"][-1].isdigit() or Identity().is_named_in(match["patient"]))
    return match if is_id else None


def _offer(field: str, what: str, pattern: str) -> str:
    meaning = {"keywords": "are labels", "patient_id": "name patients"}[field]
    spec = f"columns: {{{field}: {{column: image, pattern: '{pattern}'}}}}"
    return f"If {what} {meaning}, pass --spec with a file that says `{spec}`."


def _levels(folders: Sequence[list[str]], parsed: ParsedFiles) -> dict[str, list[str | None]]:
    """The labels and the patients that the levels of a folder of images stand for."""
    found: dict[str, list[list[str | None]]] = {"keywords": [], "patient_id": []}
    unclear = []
    for depth in range(max(map(len, folders), default=0)):
        level: list[str | None] = [
            name if (name := "".join(own[depth : depth + 1])) and _says_something(name) else None
            for own in folders
        ]
        if len(names := {name for name in level if name}) > 1:
            field = _meaning(names, len(folders))
            if field and sum(map(bool, level)) > NEARLY_ALL * len(level):
                found[field].append(level)
            if not field or level not in found[field] or found[field][1:]:
                unclear.append((depth, min(names)))
    read = {field: levels[0] for field, levels in found.items() if len(levels) == 1}
    if says_what_is_seen(parsed.fields):
        read.pop("keywords", None)
    elif labels := read.get("keywords"):  # a comma would part one label in two
        read["keywords"] = [name and re.sub("[,;、，；]", " ", name) for name in labels]
    for depth, name in unclear[:1]:
        pattern, what = "^" + "[^/]+/" * depth + "([^/]+)/", f"folders such as {shortened(name)}"
        lacking = [field for field in found if field not in {*read, *parsed.fields}]
        parsed.warnings += (_offer(field, what, pattern) for field in lacking)
    return read


def _says_something(folder: str) -> bool:
    is_split = split_in(folder) and len(re.findall(r"[^\W\d_]{2,}", folder)) < 3
    return not (is_split or side_named(header_key(folder)) or _PLAIN_FOLDER.fullmatch(folder))


def _meaning(names: set[str], images: int) -> str | None:
    """The field that the folders at one level stand for, if that is clear."""

    def mostly(is_such: Callable[[str], object]) -> bool:
        return 2 * sum(bool(is_such(name)) for name in names) > len(names)

    def is_plain(name: str) -> bool:
        """Whether it has a word that is no surname. An unknown one with a capital may be."""
        words = re.findall(r"[^\W\d_]+", name)
        return any(is_ordinary(w) or not (w.istitle() or (w.isupper() and w[5:])) for w in words)

    if mostly(_PATIENT_FOLDER.fullmatch) or mostly(Identity().is_named_in):
        return "patient_id"
    if all(name.isdecimal() for name in names):  # grades count from 0, and patients from 1
        return "keywords" if names == {*map(str, range(len(names)))} and len(names) < 7 else None
    is_few = len(names) <= MANY_CLASSES or 3 * len(names) <= images
    are_ids = mostly(lambda name: re.search(r"\d{3}", name) and len(name.split()) < 2)
    are_words = mostly(is_plain) or any(map(_HEALTHY.fullmatch, names))
    return "keywords" if is_few and are_words and not are_ids else None


def with_labels(spec: Spec, parsed: ParsedFiles) -> Spec:
    """The spec with a label for each column of 1 and 0, if the table has no labels or text."""
    if says_what_is_seen(parsed.fields) or "labels" in spec.model_fields_set:
        return spec
    keys = sorted(field.removeprefix(OWN) for field in parsed.fields if field.startswith(OWN))
    cells = {
        key: {row.fields.get(OWN + key, "") for row in parsed.rows}
        for key in keys
        if key not in spec.kept_columns and not _NO_DISEASE.search(key)
    }
    answers = {key: {yes_or_no(cell) for cell in own if cell} for key, own in cells.items()}
    # An empty cell is an unknown label, unless the column is only ever ticked.
    labels = [
        key
        for key, own in answers.items()
        if own and None not in own and not (False in own and "" in cells[key])
    ]
    labels = [key for key in labels if not _ANY_DISEASE.search(key)] or labels
    classes = [key for key in cells if _CLASS_HEADER.fullmatch(key) and holds_text(cells[key])]
    if len(classes) == 1 and "" not in cells[classes[0]] and classes[0] not in labels:
        for row in parsed.rows:
            row.fields["keywords"] = row.fields[OWN + classes[0]]
        parsed.fields.add("keywords")
        parsed.warnings.append(f"The column {classes[0]} was taken for labels.")
        return spec
    names = {key: key.replace("_", " ") for key in labels}
    for key, name in names.items():
        for row in parsed.rows:
            row.fields[LABEL + name] = row.fields.pop(OWN + key, "")
        parsed.fields = parsed.fields - {OWN + key} | {LABEL + name}
    if labels:
        parsed.warnings.append(
            f"The column(s) {', '.join(labels)} hold 1 and 0, and were taken for labels. "
            "--keep COLUMN keeps one as a plain column."
        )
    for key, own in cells.items():
        values = sorted(cell for cell in own if not is_blank(cell))
        is_measured = not holds_text(values) and any(len(value) > 1 for value in values)
        is_open = key not in labels and not (is_measured or _ANY_DISEASE.search(key))
        if is_open and 2 <= len(values) <= min(FEW_CLASSES, len(parsed.rows) / 2):
            grade = f"grades: {{{key}: {{column: {key}, order: [{', '.join(values)}]}}}}"
            gaps = {cell: "" for cell in own if cell and is_blank(cell)}
            mapped = f"column: {{column: {key}, values: {gaps}}}"
            grade = grade.replace(f"column: {key}", mapped) if gaps else grade
            parsed.warnings.append(
                f"No model learns from the column {key}. If it is a grade or a label, pass --spec "
                f"with a file that says `{grade}`, from the lowest up."
            )
    columns = {name: Column(column=(key,)) for key, name in names.items()}
    return spec.model_copy(update={"labels": columns})
