"""CSV, TSV, workbooks and JSON, read into lines of text by header.

JSON may have R2Gen's, paper 2's or DeepEyeNet's layout, or a record on each line.
"""

import csv
import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from eyescribe_data.documents import ENCODING_REMEDY, read_text, unguarded
from eyescribe_data.errors import InputError, shortened
from eyescribe_data.fields import split_named
from eyescribe_data.importers.spec import flow_field, header_key
from eyescribe_data.importers.workbooks import (
    MAX_CELL_CHARACTERS,
    MAX_COLUMNS,
    MAX_ROWS,
    WORKBOOK_SUFFIXES,
    Row,
    check_row,
    long_cell,
    read_workbook,
)

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
HEADER_SEARCH_ROWS = 20
MAX_LINE_CHARACTERS = 10 * MAX_CELL_CHARACTERS

_SURPLUS = "it has more cells than the header. Put quotes round text with commas."
_PLAIN = str.maketrans("\r\xa0", "\n ", "\0")

Grid = Iterator[Row]

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_key = lru_cache(maxsize=256)(header_key)


class Line(NamedTuple):
    place: str
    """Where a person finds it: the file, and the row or record."""
    cells: dict[str, str]
    """By `header_key`. The items of a list stand on separate lines."""
    fault: str | None = None


class Table(NamedTuple):
    headers: list[str]
    lines: list[Line]


def read_table(
    path: Path,
    check_header: Callable[[list[str]], object],
    encoding: str = "utf-8",
    remedy: str = ENCODING_REMEDY,
) -> Table:
    """From the one delimiter or sheet with a header for which `check_header` does not raise."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        grids = {f"sheet {name}": iter(rows) for name, rows in read_workbook(path).items()}
    else:
        text = text_lines(path, encoding, remedy)
        grids = {f"delimiter {mark!r}": delimited(path, text, mark) for mark in ",\t;|，"}
    found = {}
    fault, widest = InputError("it is empty."), -1
    for name, grid in grids.items():
        try:
            for headers in _header_candidates(grid):
                try:
                    check_header(headers)
                    found[name] = headers
                    break
                except InputError as error:
                    if len(headers) > widest:  # the likeliest to have been meant as the header
                        fault, widest = error, len(headers)
        except InputError as error:  # its quotes do not work with this delimiter
            fault = error if widest < 0 else fault
    if not found:
        raise InputError(f"{path}: {fault}")
    if len(found) > 1:
        raise InputError(f"{path} has such a table with {' and with '.join(found)}. Keep one.")

    [(name, headers)] = found.items()
    lines = []
    for number, values in grids[name]:
        check_row(f"{path.name}, row {number}", values)
        cells = [unguarded(cell_text(value)) for value in values]
        if any(cells):
            by_header = dict(zip(headers, cells, strict=False))
            surplus = _SURPLUS if any(cells[len(headers) :]) else None
            lines.append(Line(f"{path.name}, row {number}", by_header, surplus))
    return Table(headers, lines)


def text_lines(path: Path, encoding: str, remedy: str = ENCODING_REMEDY) -> list[str]:
    """With their ends. Not str.splitlines, which also cuts at characters that a report may hold."""
    text = read_text(path, encoding, remedy)
    if max(text.count("\n"), text.count("\r")) > 2 * MAX_ROWS:
        raise _too_long(path)
    lines = re.findall(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n", text)
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise long_cell(f"{path.name}, line {number}")
    return lines


def _too_long(path: Path) -> InputError:
    return InputError(f"{path} is past the limit of {MAX_ROWS:,} rows. Split it.")


def delimited(path: Path, lines: list[str], delimiter: str) -> Grid:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    # Strict, because an unclosed quote would swallow the rows after it.
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        yield from enumerate(rows, 1)
    except csv.Error as error:
        raise InputError(
            f"{path.name}, line {rows.line_num}: {error}. Look for an unmatched quotation mark."
        ) from None


def _header_candidates(grid: Grid) -> Iterator[list[str]]:
    """The first rows: a title may stand above the header."""
    above: list[str] = []
    for _, values in islice(grid, HEADER_SEARCH_ROWS):
        keys = [header_key(shortened(cell_text(value))) for value in values[: MAX_COLUMNS + 1]]
        headers = _stacked(above, keys)
        while headers and not headers[-1]:
            headers.pop()
        if headers:
            yield headers
        above = keys


def _stacked(above: list[str], keys: list[str]) -> list[str]:
    """A header of two rows, with each artery in a merged cell over its three indices."""
    merged = above + [""] * (len(keys) - len(above))
    for column in range(1, len(merged)):
        merged[column] = merged[column] or merged[column - 1]
    columns = list(zip_longest(above, merged, keys, fillvalue=""))
    if not any(flow_field(f"{group}_{key}") for _, group, key in columns if group and key):
        return keys.copy()
    return [flow_field(f"{group}_{key}") or key or own for own, group, key in columns]


def cell_text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(cell_text, value)).strip()
    if isinstance(value, str) and len(value) > MAX_CELL_CHARACTERS:
        return value  # it is refused next, so it is not copied
    if value is None or str(value).lower() == "nan":  # as pandas and NumPy write a gap
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # a workbook holds the id 17 as 17.0
    return str(value).replace("\r\n", "\n").translate(_PLAIN).strip()


class _Object(tuple[tuple[str, Any], ...]):
    """Its pairs. A dict would silently drop all but the last of a repeated key."""


_decode = json.JSONDecoder(object_pairs_hook=_Object).decode


def read_json(path: Path, encoding: str) -> Table:
    text = read_text(path, encoding, ENCODING_REMEDY)
    if max(text.count("{") // 4, text.count("[") // 4, text.count(",") // 20) > MAX_ROWS:
        raise _too_long(path)
    try:
        reader = _document if path.suffix.lower() == ".json" else _json_lines
        lines = list(islice(reader(path, text), MAX_ROWS + 1))
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a list of records.") from None
    if len(lines) > MAX_ROWS:
        raise _too_long(path)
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
            yield _line(
                f"{place} ({shortened(image)})" if item[1:] else place, [("image", image), *record]
            )
    else:
        yield _line(place, list(item))


def _line(place: str, pairs: list[tuple[str, Any]]) -> Line:
    cells: dict[str, str] = {}
    for name, value in pairs:
        key = _key(shortened(name))
        if key in cells:
            return Line(place, cells, f"it has {key} twice. Keep one.")
        if key == "lesion_boxes":
            cells[key] = json.dumps(_as_dicts(value)) if value else ""
        elif isinstance(value, _Object):  # {"blood_flow": {"oa_psv": 31}}, {"OA": {"PSV": 31}}
            prefix = "" if key in ("blood_flow", "flow") else f"{key}_"
            cells |= _line(place, [(prefix + inner, item) for inner, item in value]).cells
        else:
            cells[key] = cell_text(_as_dicts(value))
        if len(cells.get(key, "")) > MAX_CELL_CHARACTERS:
            raise long_cell(place)
    try:
        "".join([place, *cells, *cells.values()]).encode()
    except UnicodeEncodeError:
        return Line(ascii(place)[1:-1], {}, "it has half of a \\u escape pair. Correct that.")
    return Line(place, cells)


def _as_dicts(value: Any) -> Any:
    if isinstance(value, _Object):
        return {key: _as_dicts(item) for key, item in value}
    return [_as_dicts(item) for item in value] if isinstance(value, list) else value
