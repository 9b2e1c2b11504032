"""A spreadsheet of records' labels, and the next version of a dataset from the edited sheet.

Each row names the version that it was made from. Only cells that differ from that version are
changes, so an old sheet never undoes a later correction.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from eyescribe_data import migrations
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError, nearest, shortened
from eyescribe_data.fields import parse_keywords, parse_report
from eyescribe_data.findings.labels import declared_grades
from eyescribe_data.importers.readers import Line, read_table
from eyescribe_data.imports import Candidate, Images, Import, Imported
from eyescribe_data.privacy.patients import Patient
from eyescribe_data.record import Entry, Grade, Record
from eyescribe_data.spec import Column, Spec, header_key
from eyescribe_data.store import DatasetStore

ID, VERSION, KEYWORDS, REPORT, GRADE = "id", "dataset", "keywords", "report", "grade: "

Changes = dict[str, Any]
"""New values of a record's `keywords` and `report`, and of a grade by its column's header."""


def label_columns(dataset: Dataset, entries: Sequence[Entry]) -> dict[str, list[str]]:
    """The columns that a person edits."""
    stored = [dataset.stored[entry.row] for entry in entries]
    columns = {KEYWORDS: [", ".join(entry.keywords) for entry in stored]}
    for name in declared_grades(dataset.entries):
        columns[GRADE + name] = [_band(entry, name) for entry in stored]
    if any(entry.report for entry in dataset.entries):
        columns[REPORT] = [entry.report for entry in stored]
    return columns


def _band(entry: Entry, name: str) -> str:
    return next((grade["band"] for grade in entry.grades if grade["name"] == name), "")


@dataclass(frozen=True)
class Relabelled:
    imported: Imported
    changed: list[str]
    """The ids of the records whose labels changed."""
    test_changes: list[str]
    """Those of the test split that the sheet changes, whether or not that was allowed."""


def relabel(
    store: DatasetStore, name: str, file: Path, encoding: str, change_test: bool
) -> Relabelled:
    """Stores the sheet's changes as the next version. A test record changes only if asked."""
    latest = store.open(name)
    edits = _Sheet(store, latest).edits(file, encoding)
    splits = {entry.id: entry.split for entry in latest.entries}
    tested = [record for record in edits if splits[record] == "test"]
    if not change_test:
        edits = {record: own for record, own in edits.items() if splits[record] != "test"}
    if not edits:
        only = " but those of test records, which --change-test allows" * bool(tested)
        raise InputError(f"{file} changes no label of {latest.manifest.label}{only}.")

    manifest = latest.manifest
    own = {cell["name"] for entry in latest.entries for cell in entry.columns}
    spec = Spec(
        language=manifest.language if any(e.report for e in latest.entries) else None,
        synthetic=manifest.synthetic,
        keep={header: Column(column=(header,)) for header in own},
    )
    target = Import(store, name, spec, "append", strict=True)
    imported = target.finish(_candidates(latest, edits))
    return Relabelled(imported, list(edits), tested)


def _candidates(latest: Dataset, edits: Mapping[str, tuple[str, Changes]]) -> Iterator[Candidate]:
    scales = declared_grades(latest.entries)
    for entry, record in zip(latest.entries, latest.records(), strict=True):
        if entry.id in edits:
            place, changes = edits[entry.id]
            bands = {name: changes.get(GRADE + name, _band(entry, name)) for name in scales}
            edited = replace(
                record,
                images=[],
                source=entry.source,
                keywords=changes.get(KEYWORDS, record.keywords),
                report=changes.get(REPORT, record.report),
                grades=[Grade(name=n, band=b, bands=scales[n]) for n, b in bands.items() if b],
            )
            load, sizes = partial(_images, latest, entry.row), [*map(len, record.images)]
            yield Candidate(place, edited, load, sizes, stated_split=entry.split)


def _images(dataset: Dataset, row: int) -> Images:
    [images] = dataset.shards.take("images", [row])
    bare = migrations.bare_images(Record(id="", images=images, split="train"))
    return Images(bare, dataset.pictures[row])


class _Sheet:
    def __init__(self, store: DatasetStore, latest: Dataset) -> None:
        self.store, self.latest, self.name = store, latest, latest.manifest.name
        self.scales = declared_grades(latest.entries)
        self.versions = {"": {entry.id: entry for entry in latest.entries}}
        self.alike = defaultdict(list)
        for entry in latest.entries:  # a spreadsheet drops an id's leading zeros
            self.alike[Patient.of(entry.id)].append(entry.id)

    def edits(self, file: Path, encoding: str) -> dict[str, tuple[str, Changes]]:
        """By record, the place of its row and what that changes in the latest version."""
        edits: dict[str, tuple[str, Changes]] = {}
        for line in read_table(file, self._check_header, encoding).lines:
            try:
                record, changes = self._changes(line)
                if changes and edits.setdefault(record, (line.place, changes))[1] != changes:
                    raise InputError(
                        f"{edits[record][0]} gives this record other labels. Keep one."
                    )
            except InputError as error:
                raise InputError(f"{line.place}: {error} Nothing was stored.") from None
        return edits

    def _check_header(self, headers: list[str]) -> None:
        editable = [KEYWORDS, REPORT, *(GRADE + name for name in self.scales)]
        if ID not in headers or {*headers}.isdisjoint(map(header_key, editable)):
            raise InputError(f"it needs a column `id`, and one of: {', '.join(editable)}.")

    def _changes(self, line: Line) -> tuple[str, Changes]:
        if line.fault:
            raise InputError(line.fault)
        cells, now = line.cells, self.versions[""]
        written = cells.get(ID, "")
        found = [written] if written in now else written and self.alike[Patient.of(written)]
        if len(found) != 1:
            raise InputError(
                f"{self.name} has no record {shortened(written)}. Mend or delete the row."
            )
        record = found[0]
        before = self._version(cells.get(VERSION, "")).get(record, now[record])
        changes = {}
        for column, value, same in self._values(cells):
            if not (same(before) or same(now[record])):
                changes[column] = value
        return record, changes

    def _values(self, cells: Mapping[str, str]) -> Iterator[tuple[str, Any, Any]]:
        """Each editable cell's column, its value, and a test of whether an entry has that value."""
        if KEYWORDS in cells:
            keywords = parse_keywords(cells[KEYWORDS])
            yield (
                KEYWORDS,
                keywords,
                lambda e: {*parse_keywords(",".join(e.keywords))} == {*keywords},
            )
        if REPORT in cells:
            report = parse_report(cells[REPORT])
            yield REPORT, report, lambda entry: entry.report.split() == (report or "").split()
        for name, bands in self.scales.items():
            if (cell := cells.get(header_key(GRADE + name))) is not None:
                band = next((band for band in bands if band.lower() == cell.lower()), "")
                if cell and not band:
                    raise InputError(
                        f"{shortened(cell)} is no band of {name}. {nearest(cell, bands)}"
                    )
                yield GRADE + name, band, lambda e, name=name, band=band: _band(e, name) == band

    def _version(self, reference: str) -> dict[str, Entry]:
        """The records of the version that a row was made from, or of the latest if that is gone."""
        if reference not in self.versions:
            name, _, number = reference.partition("@")
            if name != self.name:
                raise InputError(f"this row is of {shortened(name)}, and not of {self.name}.")
            is_stored = number in map(str, self.store.versions(name))
            dataset = self.store.open(reference) if is_stored else self.latest
            self.versions[reference] = {entry.id: entry for entry in dataset.entries}
        return self.versions[reference]
