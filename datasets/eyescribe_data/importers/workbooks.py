"""Excel and OpenDocument workbooks, as the text that each cell shows.

They are read a row at a time. A small file can stand for billions of cells, so no reader here
builds a whole sheet.
"""

import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, iterparse

from eyescribe_data.documents import MAX_FILE_MIB, read_bytes
from eyescribe_data.errors import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 1_000_000, 2_000, 10_000_000
MAX_CELL_CHARACTERS = 100_000

Row = tuple[int, list[Any]]
"""Its number, from 1, and its cells."""
_Sheets = Iterator[tuple[str, Iterable[Row]]]

_OFFICE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "table", "text")
)


def read_workbook(path: Path) -> dict[str, list[Row]]:
    """The rows that hold something, by sheet."""
    content = read_bytes(path)
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and other parts
            read = {".xls": _xls, ".ods": _ods}.get(path.suffix.lower(), _xlsx)
            return _within_limits(path, read(path, content))
    except InputError:
        raise
    except Exception as error:  # zip, XML and the two libraries share no narrower type
        raise InputError(
            f"Cannot open {path} as a workbook ({error}). Save it again as .xlsx or CSV, "
            "without a password."
        ) from None


def _within_limits(path: Path, sheets: _Sheets) -> dict[str, list[Row]]:
    kept: dict[str, list[Row]] = {}
    cells = characters = 0
    for name, rows in sheets:
        own = kept[name] = []
        for number, values in rows:
            cells += len(values)
            while values and values[-1] in (None, ""):
                values.pop()
            characters += check_row(f"{path.name}, row {number}", values)
            own += [(number, values)] if values else []
            if len(own) > MAX_ROWS or cells > MAX_CELLS or characters > MAX_FILE_MIB << 20:
                raise _too_large(path)
    return kept


def check_row(place: str, values: list[Any]) -> int:
    """Refuse a row that is past the limits. Returns the number of its characters."""
    lengths = [len(value) for value in values if isinstance(value, str)]
    if len(values) > MAX_COLUMNS:
        raise InputError(f"{place} is past the limit of {MAX_COLUMNS:,} columns. Remove the rest.")
    if max(lengths, default=0) > MAX_CELL_CHARACTERS:
        raise long_cell(place)
    return sum(lengths)


def long_cell(place: str) -> InputError:
    return InputError(
        f"{place} has a cell past the limit of {MAX_CELL_CHARACTERS:,} characters. Shorten it."
    )


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path} is past the limit of {MAX_ROWS:,} rows, {MAX_CELLS:,} cells or {MAX_FILE_MIB} MiB "
        "when unpacked. Save only the table, or split it."
    )


def _archive(path: Path, content: bytes) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(content))
    parts = (part for part in archive.infolist() if part.filename.endswith((".xml", ".rels")))
    if sum(part.file_size for part in parts) > MAX_FILE_MIB << 20:
        raise _too_large(path)
    return archive


def _padded(value: Any, number_format: str | None) -> Any:
    """The format 000000 shows the id 17 as 000017."""
    digits = re.sub(r'["\\]|_.|;.*', "", number_format or "")
    if isinstance(value, int | float) and re.fullmatch("00+", digits) and value == int(value):
        return f"{int(value):0{len(digits)}}"
    return value


def _xlsx(path: Path, content: bytes) -> _Sheets:
    import openpyxl

    _archive(path, content)
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # or each row is as wide as the widest
        rows = ((number, row) for number, row in enumerate(sheet.iter_rows(), 1) if row)
        yield (
            sheet.title,
            ((n, [_padded(c.value, c.number_format) for c in row]) for n, row in rows),
        )


def _xls(path: Path, content: bytes) -> _Sheets:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )

    def shown(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        style = book.format_map.get(book.xf_list[cell.xf_index].format_key)
        return _padded(cell.value, style and style.format_str)

    for sheet in book.sheets():
        yield sheet.name, ((n, [*map(shown, row)]) for n, row in enumerate(sheet.get_rows(), 1))


def _ods(path: Path, content: bytes) -> _Sheets:
    for _, table in iterparse(_archive(path, content).open("content.xml")):
        if table.tag == f"{_TABLE}table":
            yield table.get(f"{_TABLE}name", ""), _ods_rows(table)
            table.clear()


def _ods_rows(table: Element) -> Iterator[Row]:
    """Equal rows and cells are stored once, with a count. A million empty ones is usual."""
    number = 1
    for row in table.iter(f"{_TABLE}table-row"):
        values: list[Any] = []
        for cell in row:
            times = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            values += [_ods_value(cell)] * max(min(times, MAX_COLUMNS + 1 - len(values)), 1)
        while values and not values[-1]:
            values.pop()
        times = int(row.get(f"{_TABLE}number-rows-repeated", 1))
        if values and times > MAX_ROWS:
            raise ValueError(f"a row is repeated past the limit of {MAX_ROWS:,} rows")
        yield from ((number + n, values.copy()) for n in range(times if values else 0))
        number += times


def _ods_value(cell: Element) -> str:
    def text(node: Element) -> str:
        spacing = {f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}.get(node.tag, "")
        if node.tag == f"{_TEXT}s":
            spacing = " " * min(int(node.get(f"{_TEXT}c", 1)), 100)
        return spacing + (node.text or "") + "".join(text(n) + (n.tail or "") for n in node)

    shown = "\n".join(map(text, cell.findall(f"{_TEXT}p")))
    exact = cell.get(f"{_OFFICE}value") or cell.get(f"{_OFFICE}string-value")
    return exact if exact and shown.lstrip("0") != exact else shown
