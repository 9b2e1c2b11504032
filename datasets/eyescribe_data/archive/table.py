"""A table of reports and labels, whose rows find their studies by accession number."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from eyescribe_data.errors import InputError
from eyescribe_data.importers.annotations import Annotator
from eyescribe_data.importers.layouts import with_labels
from eyescribe_data.importers.readers import JSON_SUFFIXES, read_table
from eyescribe_data.importers.rows import Row, read_rows, table_files
from eyescribe_data.privacy.patients import normal_id
from eyescribe_data.spec import Column, Columns, Spec, headers_seen, usual_columns

_HEADERS = ("accessionnumber", "accession", "accessionno", "accession#", "accno", "检查流水号")


class _ByAccession(Spec):
    """The accession number is the `number` field, which also has its usual headers."""

    def locate(self, headers: Sequence[str]) -> Columns:
        named = [key for key in headers if key.replace("_", "") in _HEADERS]
        columns = {"number": Column(column=(named[0],))} if named else {}
        return Spec.locate(self.model_copy(update={"columns": columns | self.columns}), headers)

    def check_fields(self, fields: Collection[str], headers: Sequence[str]) -> None:
        if "number" not in fields:
            raise InputError(
                "it needs an `accession_number` column. Correct the header, or map `number` with "
                f"--spec. {headers_seen(headers)}"
            )


class ReportTable:
    def __init__(self, path: Path, spec: Spec, encoding: str) -> None:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a table with --reports.")
        parsed = read_rows([path], _ByAccession.model_construct(**dict(spec)), encoding)
        self.annotate = Annotator(
            with_labels(spec, parsed), parsed.fields, [row.fields for row in parsed.rows]
        )
        self.warnings = parsed.warnings + self.annotate.warnings
        self._rows: dict[str, list[Row]] = defaultdict(list)
        for row in parsed.rows:
            self._rows[normal_id(row.fields.get("number", ""))].append(row)

    def rows_of(self, accession: str) -> list[Row]:
        return self._rows.get(key, []) if (key := normal_id(accession)) else []

    def unjoined(self, accessions: Collection[str]) -> list[Row]:
        known = {*map(normal_id, accessions)} - {""}
        return [row for key, rows in self._rows.items() if key not in known for row in rows]


def tables_in(folder: Path) -> list[Path]:
    """A .txt file may be a disc's README, so it counts only if it lists images."""
    tables = table_files(folder)
    return [t for t in tables if t.suffix.lower() != ".txt" or _headers(t, Spec(), "utf-8")]


def is_by_accession(table: Path, spec: Spec, encoding: str) -> bool:
    """Whether it has accession numbers and names no images."""
    headers = _headers(table, _ByAccession.model_construct(**dict(spec)), encoding)
    fields = {*spec.columns, *(field for field, _ in usual_columns(headers))}
    return bool(headers) and "image" not in fields


def _headers(table: Path, spec: Spec, encoding: str) -> list[str]:
    with suppress(InputError):  # the import that reads it will say why
        if table.suffix.lower() not in JSON_SUFFIXES:
            return read_table(table, spec.locate, encoding, sheet=spec.sheet).headers
    return []
