"""The files that users name and get: text, tables, and strict, versioned YAML and JSON documents.

A table is written as Parquet, or as CSV that a spreadsheet opens safely.
"""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from eyescribe_data.errors import InputError, nearest, shortened

# Apostrophes count, so that `unguarded` can tell the writer's from the text's own.
_FORMULA = re.compile(r"'*[-=+@\t\r]")
_YAML = yaml.CSafeLoader

MAX_FILE_MIB = 128
"""For a table, a JSON file or any other text that a user names."""
MAX_YAML_MIB, MAX_YAML_VALUES, MAX_YAML_DEPTH = 1, 100_000, 20
ENCODING_REMEDY = (
    "Name its encoding with --encoding. Excel writes gbk on Chinese Windows, cp1252 on English "
    "Windows, and utf-16 for Unicode Text."
)


def read_bytes(path: Path, most_mib: int = MAX_FILE_MIB) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read((most_mib << 20) + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(content) > most_mib << 20:
        raise InputError(f"{path} is larger than the limit of {most_mib} MiB. Split or reduce it.")
    return content


def read_text(
    path: Path,
    encoding: str = "utf-8",
    remedy: str = "Save it as UTF-8.",
    most_mib: int = MAX_FILE_MIB,
) -> str:
    try:
        return read_bytes(path, most_mib).decode(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(f"{path} is not {encoding} text. {remedy}") from None
    except LookupError:
        raise InputError(f"Unknown encoding {encoding}. Try gbk, utf-16 or cp1252.") from None


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """Gives an error the file's name, which that of a full disk lacks."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


def write_file(path: Path, content: bytes) -> None:
    with writing(path):
        path.write_bytes(content)


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class Document(Section):
    format_version: int = 1
    """Its default is the newest format that this release reads."""


D = TypeVar("D", bound=Document)
Place = Sequence[str | int]
"""The keys and list indices that lead to a value in a document."""
Fault = tuple[Place, str]


def read_yaml(path: Path) -> dict[str, Any]:
    content = parse_yaml(read_text(path, most_mib=MAX_YAML_MIB), str(path))
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold `key: value` lines.")
    return content


def parse_yaml(text: str, origin: str) -> Any:
    """Parse YAML within the limits on its size.

    Its tree is walked before it is built, since an alias can make it endless.
    """
    too_much = InputError(
        f"{origin} has more than {MAX_YAML_VALUES:,} values or {MAX_YAML_DEPTH} levels, or refers "
        "to itself. Simplify it."
    )
    try:
        depth = 0
        for number, event in enumerate(yaml.parse(text, _YAML)):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_YAML_DEPTH or number > MAX_YAML_VALUES:
                raise too_much
        waiting = [(yaml.compose(text, _YAML), 0)]
        for node, depth in waiting:
            if depth > MAX_YAML_DEPTH or len(waiting) > MAX_YAML_VALUES:
                raise too_much
            if isinstance(node, yaml.MappingNode):
                keys = set()
                for key, _ in node.value:
                    if (name := str(key.value)) in keys:
                        raise InputError(
                            f"{origin} has the key {shortened(name)} twice, again on line "
                            f"{key.start_mark.line + 1}. Keep one."
                        )
                    keys.add(name)
                waiting += ((part, depth + 1) for pair in node.value for part in pair)
            elif isinstance(node, yaml.SequenceNode):
                waiting += ((item, depth + 1) for item in node.value)
        return yaml.load(text, _YAML)
    except (yaml.YAMLError, ValueError) as error:  # such as the date 2020-13-01
        raise InputError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None


def parse_json(kind: type[D], content: bytes, origin: str) -> D:
    try:
        return parse(kind, dict(json.loads(content)), origin)
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{origin} is damaged. Restore it from a copy.") from None


def parse_file(kind: type[D], path: Path, faults: Callable[[D], Iterable[Fault]]) -> D:
    """A YAML file that is edited by hand, so that an error names its line.

    `faults` finds what is wrong with a document beyond its types.
    """
    content = read_yaml(path)

    def origin(place: Place) -> str:
        node: Any = yaml.compose(read_text(path), _YAML)
        mark = node.start_mark
        for step in place:
            if isinstance(node, yaml.MappingNode):
                parts = {key.value: (key, value) for key, value in node.value}
            else:
                items = node.value if isinstance(node, yaml.SequenceNode) else ()
                parts = {number: (item, item) for number, item in enumerate(items)}
            if step in parts:
                mark, node = parts[step][0].start_mark, parts[step][1]
        return f"{path}, line {mark.line + 1}"

    _check_version(kind, content, origin(["format_version"]))
    try:
        document = kind.model_validate(content)
    except ValidationError as error:
        # A misspelt key is also a missing one, and is the more helpful to name.
        fault = min(error.errors(), key=lambda own: own["type"] != "extra_forbidden")
        key = next((step for step in reversed(fault["loc"]) if isinstance(step, str)), "")
        reason = f"{key}: {fault['msg'].removeprefix('Value error, ')}."
        if fault["type"] == "extra_forbidden":
            schema = kind.model_json_schema()
            keys = {k for part in (schema, *schema["$defs"].values()) for k in part["properties"]}
            reason = f"unknown key {shortened(key)} here. {nearest(key, keys - {key})}"
        raise InputError(f"{origin(fault['loc'])}: {reason}") from None
    for place, reason in faults(document):
        raise InputError(f"{origin(place)}: {reason}{'.' * (reason[-1] != '?')}")
    return document


def _check_version(kind: type[Document], content: dict[str, Any], origin: str) -> None:
    newest = kind.model_fields["format_version"].default
    version = content.get("format_version", newest)
    if isinstance(version, int) and version > newest:
        raise InputError(
            f"{origin} has format version {version}, and this EyeScribe reads up to {newest}. "
            "Upgrade EyeScribe."
        )


def parse(kind: type[D], content: dict[str, Any], origin: str) -> D:
    """Validate `content`, or explain its first fault."""
    _check_version(kind, content, origin)
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        value = fault["input"]
        while isinstance(value, dict) and value:  # name the whole key that the user wrote
            inner, value = next(iter(value.items()))
            key += f".{inner}"
        raise InputError(f"{origin}: unknown key {key}. {nearest(key, described_keys(kind))}")
    reason = fault["msg"].removeprefix("Value error, ")
    raise InputError(": ".join(filter(None, [origin, key, reason])) + ".")


def described_keys(kind: type[Document]) -> dict[str, str]:
    """Every dotted key with its line of help."""
    schema = kind.model_json_schema()

    def below(node: dict[str, Any], path: list[str]) -> Iterator[tuple[str, str]]:
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        if "properties" not in node:
            yield ".".join(path), node.get("description", "")
        for name, child in node.get("properties", {}).items():
            yield from below(child, [*path, name])

    return dict(below(schema, []))


def unguarded(cell: str) -> str:
    """A cell as it was before `to_csv`."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def to_csv(header: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> bytes:
    """A cell that would run as a formula gets a leading apostrophe. The BOM tells Excel UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text)
    for row in chain([header], rows):
        writer.writerow(f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else c for c in row)
    return text.getvalue().encode("utf-8-sig", "replace")


def check_destination(path: Path, suffixes: Sequence[str] = (".csv", ".parquet")) -> None:
    """Call before the long work whose result goes there."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}. Name a {' or '.join(suffixes)} file.")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}. Name a file in a folder that you can write to.")


def write_table(path: Path, columns: Mapping[str, Sequence[Any]]) -> None:
    with writing(path):
        if path.suffix.lower() == ".csv":
            path.write_bytes(to_csv(list(columns), zip(*columns.values(), strict=True)))
        else:
            pq.write_table(pa.table(columns), path)
