"""The files that `score` reads: a report a line, R2Gen's CSV, or COCO's JSON."""

import csv
import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path

from eyescribe_data.documents import ENCODING_REMEDY, read_text, unguarded
from eyescribe_data.errors import InputError, shortened
from eyescribe_data.fields import MAX_REPORT_CHARACTERS
from eyescribe_data.importers.readers import delimited, text_lines
from eyescribe_data.spec import USUAL_HEADERS, header_key

# pandas heads an unnamed column with 0.
HEADERS = {*USUAL_HEADERS["report"], "0", "reports", "caption", "text", "report_impression"}
HEADERS |= {"generated", "prediction", "pred", "hypothesis", "res"}
HEADERS |= {"true", "reference", "ground_truth", "gt", "gts"}
TITLE_LINES = 10
OTHER_FORMATS = (".jsonl", ".ndjson", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".xml", ".yaml")
FORMATS = "Give one report a line in a .txt file, a .csv file of one column, or COCO's JSON."

ByRecord = dict[object, list[str]]
"""Reports by COCO's image id, or else by their place in the file."""


def read_parallel(
    hypotheses: Path, references: Sequence[Path], encoding: str = "utf-8"
) -> tuple[list[str], list[list[str]]]:
    """A hypothesis may be empty, and so may all but one of a record's references."""
    paths = [hypotheses, *references]
    if len({path.suffix.lower() == ".json" for path in paths}) > 1:
        raise InputError("COCO's JSON names its records, and other files count them. Use one kind.")
    read = _by_id if hypotheses.suffix.lower() == ".json" else _by_line
    written, *others = read(paths, encoding)
    if not written:
        raise InputError(f"{hypotheses} and its references are empty. Put one report on each line.")
    true = [[text for file in others for text in file.get(key, []) if text] for key in written]
    for key, own in zip(written, true, strict=True):
        record = shortened(str(key))
        if len(written[key]) != 1:
            raise InputError(
                f"{hypotheses} has {len(written[key])} reports for {record}. Keep one."
            )
        if not own:
            raise InputError(f"{record} has no reference. Fill it in or remove it.")
        if max(map(len, own + written[key])) > MAX_REPORT_CHARACTERS:
            raise InputError(f"{record} exceeds {MAX_REPORT_CHARACTERS:,} characters. {FORMATS}")
    return [texts[0] for texts in written.values()], true


def read_reports(path: Path, encoding: str = "utf-8") -> list[str]:
    reports = _lines(path, encoding)
    while reports and not reports[-1]:
        reports.pop()
    if not reports:
        raise InputError(f"{path} is empty. Put one report on each line.")
    for number, report in enumerate(reports, 1):
        if len(report) > MAX_REPORT_CHARACTERS:
            raise InputError(
                f"Line {number} exceeds {MAX_REPORT_CHARACTERS:,} characters. {FORMATS}"
            )
    return reports


def _by_line(paths: Sequence[Path], encoding: str) -> list[ByRecord]:
    files = [_lines(path, encoding) for path in paths]
    count = max((n for lines in files for n, line in enumerate(lines, 1) if line), default=0)
    for path, lines in zip(paths, files, strict=True):
        if len(lines) < count:
            raise InputError(
                f"{path} has {len(lines)} lines and another file has {count}. "
                "Each needs one line for every record."
            )
    return [{f"Line {n + 1}": [lines[n]] for n in range(count)} for lines in files]


def _lines(path: Path, encoding: str) -> list[str]:
    suffix = path.suffix.lower()
    if suffix in OTHER_FORMATS:
        raise InputError(f"Cannot score {path}. {FORMATS}")
    lines = text_lines(path, encoding)
    if suffix in (".csv", ".tsv"):
        return _column(path, lines, "," if suffix == ".csv" else "\t")
    for text in ("".join(lines), *lines[:1]):
        with suppress(ValueError, RecursionError):
            if isinstance(json.loads(text), dict | list):
                raise InputError(f"{path} holds JSON. {FORMATS} That must be named .json.")
    filled = [line.strip() for line in lines if line.strip()]
    quoted = [line[0] == line[-1] == '"' for line in filled if "," in line]
    if quoted and all(quoted):
        raise InputError(f"{path} quotes its reports as CSV does. Name it .csv.")
    return [line.strip() for line in lines]


def _column(path: Path, lines: list[str], delimiter: str) -> list[str]:
    start, delimiter = _header(lines) or (0, delimiter)
    rows = [row or [""] for _, row in delimited(path, lines[start:], delimiter)]
    width = len(rows[0]) if rows else 1
    named = [n for row in rows[:1] for n, cell in enumerate(row) if header_key(cell) in HEADERS]
    if width > 1:  # a record with an empty report still has its other cells
        rows = [row for row in rows if "".join(row).strip()]
    ragged = any(len(row) != width for row in rows if any(row))
    if ragged or len(named) > 1 or (width > 1 and not named):
        raise InputError(
            f"{path} has no single column of reports. Head that column `report`, and quote text "
            "with commas. If each line is just a report, name the file .txt."
        )
    column = named[0] if named else 0
    return [unguarded(row[column].strip()) if any(row) else "" for row in rows[len(named) :]]


def _header(lines: list[str]) -> tuple[int, str] | None:
    """The line and the delimiter of a header of several columns. A title may stand above it."""
    for (number, line), delimiter in product(enumerate(lines[:TITLE_LINES]), ",;\t"):
        cells = next(csv.reader([line[:MAX_REPORT_CHARACTERS].strip("\r\n")], delimiter=delimiter))
        # Below the first line, a 0 is a row's number.
        if cells[1:] and (HEADERS - {"0"} if number else HEADERS) & set(map(header_key, cells)):
            return number, delimiter
    return None


def _by_id(paths: Sequence[Path], encoding: str) -> list[ByRecord]:
    written, *others = files = [_coco(path, encoding) for path in paths]
    for path, file in zip(paths[1:], others, strict=True):
        if missing := sorted(map(str, file.keys() - written.keys())):
            raise InputError(
                f"{paths[0]} has no report for {len(missing)} record(s) of {path}, first "
                f"{shortened(missing[0])}. Give both files the same records."
            )
    return files


def _coco(path: Path, encoding: str) -> ByRecord:
    """[{image_id, caption}], the same under `annotations`, or pycocoevalcap's {id: [caption]}."""
    records: ByRecord = {}
    try:
        content = json.loads(read_text(path, encoding, ENCODING_REMEDY))
        if isinstance(content, dict) and "annotations" not in content:
            lists = ((k, v if isinstance(v, list) else [v]) for k, v in content.items())
            pairs = [(key, item) for key, items in lists for item in items]
        else:
            items = content["annotations"] if isinstance(content, dict) else content
            pairs = [(item["image_id"], item) for item in items]
        for key, item in pairs:
            caption = item["caption"] if isinstance(item, dict) else item
            records.setdefault(f"Image {key}", []).append(caption.strip())
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(
            f'{path} is not COCO\'s JSON, [{{"image_id": 1, "caption": "…"}}]. {FORMATS}'
        ) from None
    return records
