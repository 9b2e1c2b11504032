"""Tables for users: Parquet, and CSV that a spreadsheet opens safely."""

import csv
import io
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from eyescribe_data.errors import InputError

# Apostrophes count, so that `unguarded` can tell the writer's from the text's own.
_FORMULA = re.compile(r"'*[-=+@\t\r]")


def unguarded(cell: str) -> str:
    """A cell as it was before `to_csv`."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def to_csv(header: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> bytes:
    """A cell that would run as a formula gets a leading apostrophe. The BOM tells Excel UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    for row in rows:
        writer.writerow(f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else c for c in row)
    return text.getvalue().encode("utf-8-sig")


def check_destination(path: Path, suffixes: Sequence[str] = (".csv", ".parquet")) -> None:
    """Call before the long work whose result goes there."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}. Name a {' or '.join(suffixes)} file.")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}. Name a file in a folder that you can write to.")


def write_table(path: Path, columns: Mapping[str, Sequence[str]]) -> None:
    if path.suffix.lower() == ".csv":
        path.write_bytes(to_csv(list(columns), zip(*columns.values(), strict=True)))
    else:
        pq.write_table(pa.table(columns), path)
