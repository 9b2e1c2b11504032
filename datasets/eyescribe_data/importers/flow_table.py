"""A blood-flow table that is kept apart from the reports, as paper 2's is."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from eyescribe_data.errors import InputError
from eyescribe_data.fields import (
    ARTERY_NAMES,
    INDEX_NAMES,
    PaperName,
    parse_eye,
    parse_id,
    usable_flow,
)
from eyescribe_data.importers.readers import Line, read_table
from eyescribe_data.privacy.patients import normal_id
from eyescribe_data.record import EYES, FLOW_FIELDS, Eye, Flow
from eyescribe_data.spec import check_distinct, header_key, named, usual_columns

_KEYS = ("number", "id", "patient_id")


class _Entry(NamedTuple):
    place: str
    eye: Eye | None
    readings: dict[str, str]
    fault: str | None = None


class FlowTable:
    """A row has all nine values, perhaps for each eye, or one artery's three."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.name = path.name
        table = read_table(path, self._read_header, encoding)
        self._read_header(table.headers)
        self._entries: dict[str, list[_Entry]] = defaultdict(list)
        self._unused = dict.fromkeys(line.place for line in table.lines)
        self._rows = len(table.lines)
        self._eyes_given: dict[str, set[Eye | None]] = defaultdict(set)
        for line in table.lines:
            try:
                key = parse_id(line.cells.get(self._columns[self._key, None], ""))
            except InputError as error:
                raise InputError(f"{line.place}: {error}") from None
            key = normal_id(key) if self._key == "patient_id" else key
            self._entries[key] += self._read_line(line)
        self._entries.pop("", None)

    def match_spellings(self, known: Iterable[str]) -> None:
        """Matches 12 or 12.0 to the records' 0012, where they have just one such number."""
        spellings = defaultdict(set)
        for key in filter(None, known if self._key != "patient_id" else ()):
            spellings[normal_id(key).lstrip("0")].add(key)
        for key in list(self._entries):
            if len(alike := spellings[normal_id(key).lstrip("0")]) == 1 and key not in alike:
                self._entries[next(iter(alike))] += self._entries.pop(key)

    def _read_header(self, headers: Sequence[str]) -> None:
        usual = usual_columns(headers)
        if "number" in headers:  # among reports, that header is as often a row's own number
            usual.setdefault(("number", None), ["number"])
        self._columns = {key: columns[0] for key, columns in usual.items()}
        self._artery = next((key for key in ("artery", "vessel", "血管") if key in headers), "")
        self._indices = {i: key for key in headers if (i := named(key, INDEX_NAMES))}
        keys = [key for key in _KEYS if (key, None) in usual]
        wide = any(field in FLOW_FIELDS for field, _ in usual)
        if not keys or not (wide or (self._artery and self._indices)):
            raise InputError(
                "a blood-flow table needs `ultrasound_number` or `id`, and either oa_psv … pca_ri "
                "or `artery`, `psv`, `edv` and `ri`, in cm/s. Correct the header."
            )
        check_distinct(usual, self._indices.values() if self._artery else (), headers)
        self._key = keys[0]
        used = {*self._columns.values(), self._artery, ""}
        used |= set(self._indices.values()) if self._artery else set()
        self._other_columns = [key for key in headers if key not in used]

    def _read_line(self, line: Line) -> Iterator[_Entry]:
        def cells(side: Eye | None) -> dict[str, str]:
            columns = {f: self._columns[f, side] for f in FLOW_FIELDS if (f, side) in self._columns}
            return {field: line.cells.get(key, "") for field, key in columns.items()}

        try:
            eye_column = self._columns.get(("eye", None))
            eye = parse_eye(line.cells.get(eye_column, "")) if eye_column else None
            readings = cells(None)
            if self._artery and self._indices:
                written = line.cells.get(self._artery, "")
                if not (artery := named(header_key(written), ARTERY_NAMES)):
                    raise InputError(f"{written!r} is not an artery. Write OA, CRA or PCA.")
                readings = {
                    f"{artery}_{i}": line.cells.get(c, "") for i, c in self._indices.items()
                }
        except InputError as error:
            yield _Entry(line.place, None, {}, str(error))
            return
        if readings:
            yield _Entry(line.place, eye, readings, line.fault)
        yield from (_Entry(line.place, e, cells(e), line.fault) for e in EYES if cells(e))

    @property
    def is_by_number(self) -> bool:
        """Whether its rows are named by ultrasound number, perhaps with an eye's digit."""
        return self._key == "number" or all(map(PaperName.of, self._entries))

    def flow_of(
        self, record_id: str, number: str, patient: str, eye: Eye | None
    ) -> tuple[Flow | None, list[str]]:
        """The record's usable values, and why each of the others is left out."""
        keys = [record_id, str(PaperName(number, eye, "")) if number and eye else "", number]
        for key in [normal_id(patient)] if self._key == "patient_id" else keys:
            entries = self._entries.get(key, [])
            if eye is None and len({entry.eye for entry in entries}) > 1:
                return None, [f"{self.name} has flow for each eye. Give the record one, in `eye`."]
            if entries := [e for e in entries if e.eye is None or eye in (None, e.eye)]:
                return self._merged(entries, eye)
        return None, []

    def _merged(self, entries: list[_Entry], eye: Eye | None) -> tuple[Flow | None, list[str]]:
        values: dict[str, set[float]] = defaultdict(set)
        reasons = []
        for entry in entries:
            self._unused.pop(entry.place, None)
            if entry.eye is None and eye:
                self._eyes_given[entry.place].add(eye)
            flow, faults = (None, [entry.fault]) if entry.fault else usable_flow(entry.readings)
            for field, value in (flow or {}).items():
                if value is not None and values[field] - {value}:
                    faults.append(f"an earlier row has another {field}. Keep one.")
                values[field] |= set() if value is None else {value}
            reasons += [f"{entry.place}: {fault}" for fault in faults]
        flow, faults = usable_flow({f: str(min(v)) for f, v in values.items() if len(v) == 1})
        return flow, reasons + [f"{entries[-1].place}: {fault}" for fault in faults]

    def check_use(self, for_both_eyes: bool) -> None:
        """Call it once every record has asked for its flow."""
        if self._rows and len(self._unused) == self._rows:
            raise InputError(
                f"No row of {self.name} matches a record. Give both files the same `id` or "
                "`ultrasound_number`, or pass --eye-from-name if images are named NUMBER_1.jpg."
            )
        for place, eyes in self._eyes_given.items():
            if len(eyes) > 1 and not for_both_eyes:
                raise sideless(place)

    def warnings(self) -> list[str]:
        warnings = [] if self._rows else [f"{self.name} has no blood-flow rows."]
        if self._unused:
            warnings.append(
                f"{len(self._unused)} blood-flow row(s) match no record, first "
                f"{next(iter(self._unused))}."
            )
        if self._other_columns:
            columns = ", ".join(self._other_columns)
            warnings.append(f"Not imported from {self.name}: the column(s) {columns}.")
        return warnings


def sideless(place: str) -> InputError:
    return InputError(
        f"{place}: its blood flow names no eye, and the patient has records of both. Say which eye "
        "it is of, or pass --flow-for-both-eyes."
    )
