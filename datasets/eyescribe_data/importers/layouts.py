"""Tables and R2Gen-style JSON, read into rows of text by field."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook

from eyescribe_data.errors import InputError
from eyescribe_data.fields import parse_eye
from eyescribe_data.files import read_bytes, read_text
from eyescribe_data.importers.spec import Columns, Spec, header_key

HEADER_SEARCH_ROWS = 20
_ENCODING_REMEDY = "Name its encoding with --encoding (Excel on Chinese Windows writes gbk)."

Table = Iterator[list[Any]]


class Row(NamedTuple):
    place: str
    """Where a person finds it in the file."""
    fields: dict[str, str]
    """The items of a list stand on separate lines."""
    fault: str | None = None


def read_rows(path: Path, spec: Spec, encoding: str) -> list[Row]:
    suffix = path.suffix.lower()
    if suffix == ".json":
        return _json_rows(path, spec, read_text(path, encoding, _ENCODING_REMEDY))
    if suffix in (".csv", ".tsv", ".txt"):
        text = read_text(path, encoding, _ENCODING_REMEDY)
        return _table_rows(path, spec, [_delimited(path, text, mark) for mark in ",\t;|"])
    if suffix in (".xlsx", ".xls", ".ods"):
        return _table_rows(path, spec, _sheets(path))
    raise InputError(f"Cannot import {path}. Name a .json, .csv, .tsv or Excel file.")


def _delimited(path: Path, text: str, delimiter: str) -> Table:
    # Strict, because an unclosed quote would swallow the rows after it.
    lines = io.StringIO(text, newline="")
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        yield from rows
    except csv.Error as error:
        raise InputError(
            f"{path}, line {rows.line_num}: {error}. Look for an unmatched quotation mark."
        ) from None


def _sheets(path: Path) -> list[Table]:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(read_bytes(path)))
        sheets = map(book.get_sheet_by_name, book.sheet_names)
        return [iter(sheet.to_python(skip_empty_area=False)) for sheet in sheets]
    except CalamineError as error:
        raise InputError(f"Cannot open {path} as a workbook: {error}. Save it again.") from None


def _table_rows(path: Path, spec: Spec, readings: list[Table]) -> list[Row]:
    """The rows of the one reading (delimiter or sheet) that has a usable header."""
    found, faults = [], []
    for table in readings:
        try:
            found.append((table, *_find_header(table, spec)))
        except InputError as error:
            faults.append(error)
    if not found:
        raise InputError(f"{path}: {faults[0]}. Correct the header, or map it with --spec.")
    if len(found) > 1:
        raise InputError(f"{path} has records on {len(found)} sheets. Put them on one.")

    table, header_row, headers, columns = found[0]
    for column in columns.values():
        if headers.count(column.column) > 1:
            raise InputError(f"{path} has two columns named {column.column}. Rename one.")
    rows = []
    for number, values in enumerate(table, header_row + 1):
        cells = [_text(value) for value in values]
        if not any(cells):
            continue
        row = _row(f"row {number}", dict(zip(headers, cells, strict=False)), columns)
        if any(cells[len(headers) :]):
            fault = "it has more cells than the header. Put quotes round text with commas."
            row = row._replace(fault=fault)
        rows.append(row)
    return rows


def _find_header(table: Table, spec: Spec) -> tuple[int, list[str], Columns]:
    """Consume the rows up to the header, which may stand below a title."""
    fault = None
    for number, values in zip(range(1, HEADER_SEARCH_ROWS + 1), table, strict=False):
        headers = [header_key(_text(value)) for value in values]
        try:
            return number, headers, spec.locate(headers)
        except InputError as error:
            fault = fault or error
    raise fault or InputError("it is empty")


def _json_rows(path: Path, spec: Spec, text: str) -> list[Row]:
    """{"train": [record, ...], "val": ..., "test": ...}, or one list of records."""
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    groups = content if isinstance(content, dict) else {"": content}
    if not all(
        isinstance(group, list) and all(isinstance(item, dict) for item in group)
        for group in groups.values()
    ):
        raise InputError(f"{path} must map train, val and test to lists of records.")
    try:
        columns = spec.locate(key for group in groups.values() for item in group for key in item)
    except InputError as error:
        raise InputError(f"{path}: {error}. Map its keys with --spec.") from None

    rows = []
    for split, group in groups.items():
        for number, item in enumerate(group, 1):
            cells = {header_key(key): _text(value) for key, value in item.items()}
            row = _row(f"{split} record {number}".strip(), cells, columns)
            if split:  # R2Gen's loader goes by the group, whatever the record says
                row.fields["split"] = split
            rows.append(row)
    return rows


def _row(place: str, cells: dict[str, str], columns: Columns) -> Row:
    texts = {key: column.extract(cells.get(column.column, "")) for key, column in columns.items()}
    fields = {field: text for (field, side), text in texts.items() if side is None}
    if len(fields) == len(texts):
        return Row(place, fields)
    try:
        eye = parse_eye(fields.get("eye", ""))
    except InputError as error:
        return Row(place, fields, str(error))
    if eye is None:
        return Row(place, fields, "the spec has columns for each eye. Give it one, in `eye`.")
    return Row(place, fields | {field: t for (field, side), t in texts.items() if side == eye})


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_text, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # a workbook holds the id 17 as 17.0
    return "" if value is None else str(value).replace("\r\n", "\n").replace("\0", "").strip()
