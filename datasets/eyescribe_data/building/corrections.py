"""The tables in which a person settles what a build has held.

A build only ever adds files to them (boxes.csv, then boxes-2.csv), so no edit can be lost.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from eyescribe_data.building.doppler import Measurement
from eyescribe_data.building.frames import Rectangle
from eyescribe_data.documents import ENCODING_REMEDY, to_csv, write_file
from eyescribe_data.errors import InputError
from eyescribe_data.fields import check_flow, parse_readings, parse_report
from eyescribe_data.importers.readers import read_table
from eyescribe_data.record import ARTERIES, INDICES

T = TypeVar("T")
Cell = str | float | None


@dataclass
class Corrections(Generic[T]):
    """A person's decisions on one kind of held item.

    One kind's. A row's status is `held`, `use` or `exclude`; without that column, `use`.
    """

    kind: str
    columns: Sequence[str]
    """The first names what a row is about."""
    parse: Callable[[dict[str, str]], T]
    decided: dict[str, T | None] = field(default_factory=dict)
    """None where it is excluded. The last decision counts."""
    places: dict[str, str] = field(default_factory=dict)

    def _files(self, review: Path) -> dict[int, Path]:
        names = (re.fullmatch(rf"{self.kind}(?:-(\d+))?\.csv", f.name) for f in review.iterdir())
        return dict(sorted((int(match[1] or 1), review / match[0]) for match in names if match))

    def read_folder(self, review: Path) -> "Corrections[T]":
        for file in self._files(review).values():
            self.read(file, remedy="Save it as CSV UTF-8.")
        return self

    def read(self, file: Path, encoding: str = "utf-8", remedy: str = ENCODING_REMEDY) -> None:
        table = read_table(file, self._check_header, encoding, remedy)
        for line in table.lines:
            cells = dict.fromkeys(table.headers, "") | line.cells
            key, status = cells[self.columns[0]].replace("\\", "/"), cells.get("status", "use")
            self.places[key] = line.place
            try:
                if line.fault:
                    raise InputError(line.fault)
                if status.lower() not in ("held", "use", "exclude"):
                    raise InputError(f"the status is {status!r}. Write held, use or exclude.")
                if status.lower() != "held":
                    self.decided[key] = self.parse(cells) if status.lower() == "use" else None
            except InputError as error:
                raise InputError(f"{line.place}: {error}") from None

    def forget(self, review: Path, is_theirs: Callable[[str], bool]) -> None:
        """Takes the rows of a withdrawn patient out of its files, which nothing else changes."""
        for file in self._files(review).values():
            table = read_table(file, self._check_header, remedy="Save it as CSV UTF-8.")
            kept = [n for n in table.lines if not is_theirs(n.cells.get(self.columns[0], ""))]
            if kept != table.lines:
                rows = ([*map(line.cells.get, table.headers)] for line in kept)
                write_file(file, to_csv(table.headers, rows))
        self.decided = {key: value for key, value in self.decided.items() if not is_theirs(key)}

    def _check_header(self, headers: list[str]) -> None:
        if not set(self.columns) <= set(headers):
            raise InputError(f"it needs the columns {', '.join(self.columns)}. Add them.")

    def check_keys(self, known: Iterable[str]) -> list[str]:
        """Warnings: a mistyped name must not pass for a correction."""
        unknown = sorted(self.decided.keys() - set(known))
        return [f"{self.places[key]}: the export has no {key}." for key in unknown]

    def propose(self, review: Path, rows: Iterable[tuple[Sequence[Cell], str]]) -> None:
        """List those of the held rows, each with its reason, that no table has yet."""
        if new := [[*cells, "held", why] for cells, why in rows if cells[0] not in self.places]:
            number = max(self._files(review), default=0) + 1
            file = review / f"{self.kind}{f'-{number}' * (number > 1)}.csv"
            write_file(file, to_csv([*self.columns, "status", "reason"], new))


def boxes() -> Corrections[Rectangle]:
    def parse(cells: dict[str, str]) -> Rectangle:
        with suppress(ValueError, OverflowError):
            box = Rectangle(*(round(float(cells[e].replace(",", "."))) for e in Rectangle._fields))
            if 0 <= box.left < box.right and 0 <= box.top < box.bottom:
                return box
        raise InputError("its box is not four pixel positions with left < right and top < bottom.")

    return Corrections("boxes", ("file", *Rectangle._fields), parse)


def texts() -> Corrections[str]:
    def parse(cells: dict[str, str]) -> str:
        if report := parse_report(cells["report"]):
            return report
        raise InputError("its report is empty. Write it, or set the status to exclude.")

    return Corrections("texts", ("eye", "report"), parse)


def flows() -> Corrections[Measurement]:
    def parse(cells: dict[str, str]) -> Measurement:
        artery = cells["artery"].lower()
        if artery not in ARTERIES:
            raise InputError(f"{cells['artery']!r} is not an artery. Write OA, CRA or PCA.")
        flow = parse_readings({f"{artery}_{index}": cells[index] for index in INDICES})
        if not flow:
            raise InputError("it has no values. Write them, or set the status to exclude.")
        check_flow(flow)
        values = {index: flow[f"{artery}_{index}"] for index in INDICES}
        return Measurement(artery, {i: value for i, value in values.items() if value is not None})

    return Corrections("flow", ("source", "artery", *INDICES), parse)
