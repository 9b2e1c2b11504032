"""R2Gen's, paper 2's and DeepEyeNet's JSON, and JSON Lines, read like a table."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from eyescribe_data.errors import InputError
from eyescribe_data.fields import split_named
from eyescribe_data.files import read_text
from eyescribe_data.importers.headers import header_key
from eyescribe_data.importers.tables import ENCODING_REMEDY, Line, Table, cell_text

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_key = lru_cache(maxsize=256)(header_key)


class _Object(tuple[tuple[str, Any], ...]):
    """Its pairs. A dict would silently drop all but the last of a repeated key."""


_decode = json.JSONDecoder(object_pairs_hook=_Object).decode


def read_json(path: Path, encoding: str) -> Table:
    text = read_text(path, encoding, ENCODING_REMEDY)
    try:
        reader = _document if path.suffix.lower() == ".json" else _json_lines
        lines = list(reader(path, text))
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a list of records.") from None
    if lines and not any(line.cells for line in lines):
        raise InputError(f"{lines[0].place}: {lines[0].fault or 'it is empty.'}")
    return Table(list(dict.fromkeys(key for line in lines for key in line.cells)), lines)


def _json_lines(path: Path, text: str) -> Iterator[Line]:
    for number, line in enumerate(re.split("\r\n?|\n", text), 1):
        place = f"{path.name}, line {number}"
        try:
            yield from _records(place, _decode(line)) if line.strip() else ()
        except ValueError:
            yield Line(place, {}, "it is not valid JSON. Put one whole record on each line.")


def _document(path: Path, text: str) -> Iterator[Line]:
    try:
        content = _decode(text)
    except ValueError as error:
        hint = " If it has a record a line, name it .jsonl." * str(error).startswith("Extra data")
        raise InputError(f"{path} is not valid JSON: {error}.{hint}") from None
    groups: list[tuple[str, Any]] = [("", content if isinstance(content, list) else [content])]
    if isinstance(content, _Object) and any(split_named(key) for key, _ in content):
        groups = [(key, group) for key, group in content if isinstance(group, list | _Object)]
    elif isinstance(content, _Object) and len(content) == 1 and isinstance(content[0][1], list):
        groups = [("", content[0][1])]  # {"records": [...]}
    for split, group in groups:
        for number, item in enumerate(group if isinstance(group, list) else [group], 1):
            for line in _records(f"{path.name}, {f'{split} record'.strip()} {number}", item):
                if split:  # R2Gen's loader goes by the group, whatever the record says
                    line.cells["split"] = split
                yield line


def _records(place: str, item: Any) -> Iterator[Line]:
    if not isinstance(item, _Object):
        yield Line(place, {}, "it is not a JSON object. Write each record between { and }.")
    elif item and all(isinstance(value, _Object) for _, value in item):
        for image, record in item:  # DeepEyeNet maps image paths to records
            yield _line(f"{place} ({image})" if item[1:] else place, [("image", image), *record])
    else:
        yield _line(place, list(item))


def _line(place: str, pairs: list[tuple[str, Any]]) -> Line:
    cells: dict[str, str] = {}
    for name, value in pairs:
        key = _key(name)
        if key in cells:
            return Line(place, cells, f"it has {key} twice. Keep one.")
        if key == "lesion_boxes":
            cells[key] = json.dumps(_plain(value)) if value else ""
        elif isinstance(value, _Object):  # {"blood_flow": {"oa_psv": 31}}, {"OA": {"PSV": 31}}
            prefix = "" if key in ("blood_flow", "flow") else f"{key}_"
            cells |= _line(place, [(prefix + inner, item) for inner, item in value]).cells
        else:
            cells[key] = cell_text(_plain(value))
    try:
        "".join([place, *cells, *cells.values()]).encode()
    except UnicodeEncodeError:
        return Line(ascii(place)[1:-1], {}, "it has half of a \\u escape pair. Correct that.")
    return Line(place, cells)


def _plain(value: Any) -> Any:
    if isinstance(value, _Object):
        return {key: _plain(item) for key, item in value}
    return [_plain(item) for item in value] if isinstance(value, list) else value
