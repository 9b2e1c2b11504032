"""Tables for users: Parquet, and CSV that a spreadsheet opens safely."""

import csv
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from eyescribe_data.errors import InputError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(header: Sequence[str], rows: Iterable[Sequence[str]]) -> bytes:
    """A cell that would run as a formula gets a leading apostrophe. The BOM tells Excel UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    for row in rows:
        writer.writerow(f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell for cell in row)
    return text.getvalue().encode("utf-8-sig")


def check_destination(path: Path) -> None:
    """Call before the long work whose result goes there."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"Cannot write {path}. Name a .csv or .parquet file.")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}. Name a file in a folder that you can write to.")


def write_table(path: Path, columns: Mapping[str, Sequence[str]]) -> None:
    if path.suffix.lower() == ".csv":
        path.write_bytes(to_csv(list(columns), zip(*columns.values(), strict=True)))
    else:
        pq.write_table(pa.table(columns), path)
