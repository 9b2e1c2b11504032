"""Finding one of the user's columns, and dividing records into groups by it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.findings.labels import declared_grades
from eyescribe_data.record import Entry, shown
from eyescribe_data.spec import header_key

MAX_GROUPS, FEW_NUMBERS = 20, 10
NOT_GIVEN = "not given"


def column_named(dataset: Dataset, header: str) -> str:
    names = {header_key(name): name for entry in dataset.entries for name in entry.values}
    if header_key(header) not in names:
        raise InputError(
            f"{dataset.manifest.label} has no column {header}. {nearest(header, names.values())} "
            "One that the import left out needs --keep there."
        )
    return names[header_key(header)]


@dataclass(frozen=True)
class Grouping:
    column: str
    names: list[str]
    cuts: Sequence[float] = ()
    """For a column of many numbers: the lower bound of each group but the first."""

    @classmethod
    def of(cls, dataset: Dataset, entries: Sequence[Entry], by: str) -> "Grouping":
        """The subgroups of these records.

        `by` is a header, or one with cuts, as in age=50,65. Many numbers are cut in thirds.
        """
        header, _, stated = by.rpartition("=") if "=" in by else (by, "", "")
        column = column_named(dataset, header)
        values = [value for e in entries if (value := e.values.get(column)) is not None]
        numbers = [value for value in values if not isinstance(value, str)]
        if stated and len(numbers) < len(values):
            raise InputError(f"The column {column} holds words, so it cannot be cut at {stated}.")
        if stated or (len(numbers) == len(values) and len(set(numbers)) > FEW_NUMBERS):
            thirds = np.quantile(numbers or [0], [1 / 3, 2 / 3], method="higher").tolist()
            cuts = sorted(set(_cuts(stated) if stated else thirds))
            between = (f"{shown(low)} to under {shown(high)}" for low, high in pairwise(cuts))
            return cls(
                column, [f"under {shown(cuts[0])}", *between, f"{shown(cuts[-1])} or more"], cuts
            )
        ordered = sorted(set(values), key=lambda value: (isinstance(value, str), value))
        names = declared_grades(entries).get(column) or [*dict.fromkeys(map(shown, ordered))]
        if len(ordered) > MAX_GROUPS:
            raise InputError(
                f"The column {column} has {len(ordered)} values, and --by takes {MAX_GROUPS} "
                "groups. Merge some with `values` in a spec."
            )
        return cls(column, names)

    def group_of(self, entry: Entry) -> str:
        if (value := entry.values.get(self.column)) is None:
            return NOT_GIVEN
        return self.names[np.digitize(float(value), self.cuts)] if self.cuts else shown(value)


def _cuts(text: str) -> list[float]:
    try:
        cuts = [*map(float, text.split(","))]
    except ValueError:
        cuts = []
    if not (0 < len(cuts) < MAX_GROUPS and all(map(math.isfinite, cuts))):
        raise InputError(f"--by takes up to {MAX_GROUPS - 1} numbers to cut at, as in age=50,65.")
    return cuts
