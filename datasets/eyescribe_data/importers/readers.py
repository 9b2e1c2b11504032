"""CSV, TSV, workbooks and JSON, read into lines of text by header.

JSON may have R2Gen's, paper 2's or DeepEyeNet's layout, or a record on each line.
"""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from eyescribe_data.documents import ENCODING_REMEDY, read_text, unguarded
from eyescribe_data.errors import InputError, nearest, shortened
from eyescribe_data.fields import split_named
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
from eyescribe_data.spec import flow_field, header_key, side_named

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
HEADER_SEARCH_ROWS = 20
MAX_LINE_CHARACTERS = 10 * MAX_CELL_CHARACTERS

_SURPLUS = "it has more cells than the header. Put quotes round text with commas."
_VAGUE = re.compile(r"[a-z]|[\d_]+|mean|median|average|total|min|max|left|right|o[ds]")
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
    sheet: str | None = None,
) -> Table:
    """A table's rows, by the one delimiter or sheet whose header `check_header` accepts."""
    found: dict[str, tuple[list[str], Grid]] = {}
    fault, widest = InputError("it is empty."), -1

    def fits(headers: list[str]) -> bool:
        nonlocal fault, widest
        try:
            check_header(headers)
        except InputError as error:
            if len(headers) > widest:  # the likeliest to have been meant as the header
                fault, widest = error, len(headers)
            return False
        return True

    for name, grid in grids_of(path, encoding, remedy, sheet).items():
        try:
            if table := _below_header(grid, fits):
                found[name] = table
        except InputError as error:  # its quotes do not work with this delimiter
            fault = error if widest < 0 else fault
    if not found:
        raise InputError(f"{path}: {fault}")
    # A table of one column reads alike with every delimiter.
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    if len(found) > 1 and (is_workbook or any(headers[1:] for headers, _ in found.values())):
        choice = "Name one with --sheet." if is_workbook else "Keep one."
        raise InputError(f"{path} has such a table with {' and with '.join(found)}. {choice}")

    headers, grid = [*found.values()][-1]
    rows = list(
        islice(
            (row for row in grid if any(cell not in (None, "") for cell in row[1])), MAX_ROWS + 1
        )
    )
    if len(rows) > MAX_ROWS:
        raise _too_long(path)
    lines = []
    for number, values in rows:
        check_row(f"{path.name}, row {number}", values)
        cells = [unguarded(cell_text(value)) for value in values]
        if any(cells):
            by_header = dict(zip(headers, cells, strict=False))
            surplus = _SURPLUS if any(cells[len(headers) :]) else None
            lines.append(Line(f"{path.name}, row {number}", by_header, surplus))
    return Table(headers, lines)


def grids_of(
    path: Path, encoding: str, remedy: str = ENCODING_REMEDY, sheet: str | None = None
) -> dict[str, Grid]:
    """The rows of each sheet, or of a text file by each delimiter that it may have."""
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        text = text_lines(path, encoding, remedy)
        return {f"delimiter {mark!r}": delimited(path, text, mark) for mark in ",;|，\t"}
    sheets = read_workbook(path)
    chosen = [name for name in sheets if not sheet or header_key(name) == header_key(sheet)]
    if not chosen:
        raise InputError(f"{path} has no sheet {sheet}. {nearest(sheet or '', sheets)}")
    return {f"sheet {name}": iter(sheets[name]) for name in chosen}


def text_lines(path: Path, encoding: str, remedy: str = ENCODING_REMEDY) -> list[str]:
    """The lines with their ends. str.splitlines would also cut at characters that reports hold."""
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


def _below_header(grid: Grid, fits: Callable[[list[str]], bool]) -> tuple[list[str], Grid] | None:
    """The header, of one row or of two, and the rows after it. A title may stand above it."""
    above: list[str] = []
    for _, values in islice(grid, HEADER_SEARCH_ROWS):
        keys = _keys(values)
        # The upper row counts only where it has a title over several columns.
        choices = [_stacked(above, keys), keys] if _has_groups(above, keys) else [keys]
        if headers := next(filter(fits, filter(None, map(_trimmed, choices))), None):
            try:
                below = next(grid)
            except StopIteration:
                return headers, grid
            except InputError as error:  # the header is found, so this is the table's own fault
                return headers, _failing(error)
            parts = _keys(below[1])
            is_lower = _has_groups(keys, parts) and not all(map(bool, _under(keys, parts)))
            if is_lower and fits(both := _trimmed(_stacked(keys, parts))):
                return both, grid
            return headers, chain([below], grid)
        above = keys
    return None


def _failing(error: InputError) -> Grid:
    yield from ()
    raise error


def _keys(values: list[Any]) -> list[str]:
    keys = (header_key(shortened(cell_text(value))) for value in values[: MAX_COLUMNS + 1])
    return ["" if re.fullmatch(r"unnamed_\d+_level_\d", key) else key for key in keys]  # pandas's


def _trimmed(keys: list[str]) -> list[str]:
    return keys[: max((n for n, key in enumerate(keys, 1) if key), default=0)]


def _titles(upper: list[str], width: int) -> list[str]:
    """The title over each column. A merged cell is empty in all of its columns but the first."""
    titles = upper + [""] * (width - len(upper))
    for column in range(1, len(titles)):
        titles[column] = titles[column] or titles[column - 1]
    return titles


def _under(upper: list[str], lower: list[str]) -> list[str]:
    """What the lower row adds under each cell of the upper one. A record would fill them all."""
    pairs = zip_longest(upper, lower, fillvalue="")
    return [key if key != title else "" for title, key in pairs if title]


def _has_groups(upper: list[str], lower: list[str]) -> bool:
    parts = [(title, key) for title, key in zip(_titles(upper, len(lower)), lower, strict=False)]
    sizes = Counter(title for title, key in parts if title and key)
    is_title = len(set(upper) - {""}) == 1 and not any(flow_field(f"{t}_{k}") for t, k in parts)
    return max(sizes.values(), default=0) > 1 and not (is_title and upper[0])


def _stacked(upper: list[str], lower: list[str]) -> list[str]:
    """One header of two rows. A part takes its title where its own name does not say enough."""
    headers = []
    for own, title, key in zip_longest(upper, _titles(upper, len(lower)), lower, fillvalue=""):
        both = f"{title}_{key}"
        if not (title and key) or key == title:
            headers.append(key or own)
        elif side_named(title) or lower.count(key) > 1 or _VAGUE.fullmatch(key):
            headers.append(flow_field(both) or both)
        else:
            headers.append(flow_field(both) or key)
    return headers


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
