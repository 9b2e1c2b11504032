"""What a table's row says of an eye: its report, keywords, grades and the user's own columns."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from eyescribe_data.errors import InputError, shortened
from eyescribe_data.fields import parse_keywords, parse_report
from eyescribe_data.importers.own_columns import column_types, typed
from eyescribe_data.record import Cell, Grade
from eyescribe_data.spec import GRADE, LABEL, OWN, Spec, header_key
from eyescribe_data.text import yes_or_no


class Annotation(NamedTuple):
    report: str | None
    keywords: list[str]
    grades: list[Grade]
    columns: list[Cell]


class Annotator:
    """Reads a row's report, labels, grades and own columns.

    It sees all rows first, since a column's type depends on all of its cells.
    """

    def __init__(
        self, spec: Spec, fields: Iterable[str], rows: Sequence[Mapping[str, str]]
    ) -> None:
        self.spec = spec
        cells = {
            name: [row.get(name, "") for row in rows]
            for name in sorted(fields)
            if name.startswith((OWN, LABEL))
        }
        self.numeric, self.warnings = column_types(
            {name.removeprefix(OWN): own for name, own in cells.items() if name.startswith(OWN)}
        )
        # Where a label is only ever ticked, an empty cell means no.
        self.denied = {name for name, own in cells.items() if False in map(yes_or_no, set(own))}

    def __call__(self, row: Mapping[str, str]) -> Annotation:
        fields = defaultdict(str, row)
        report, labels = parse_report(_report(fields)), self._labels(fields)
        keywords = "\n".join([list_items(fields["keywords"]), *filter(labels.get, labels)])
        return Annotation(
            report, parse_keywords(keywords), self._grades(fields), self._own(fields, labels)
        )

    def _labels(self, fields: Mapping[str, str]) -> dict[str, bool]:
        labels = {}
        for name in self.spec.labels:
            cell = fields[LABEL + name]
            if (value := yes_or_no(cell)) is None and (cell or LABEL + name in self.denied):
                raise InputError(f"its label {name} is {shortened(cell) or 'empty'}. Write 1 or 0.")
            labels[name] = bool(value)
        return labels

    def _own(self, fields: Mapping[str, str], labels: Mapping[str, bool]) -> list[Cell]:
        cells = {header_key(n): typed(header_key(n), str(int(v)), True) for n, v in labels.items()}
        cells |= {key: typed(key, fields[OWN + key], kind) for key, kind in self.numeric.items()}
        return [cell for _, cell in sorted(cells.items()) if cell]

    def _grades(self, fields: Mapping[str, str]) -> list[Grade]:
        """An empty cell is a grade that is not known."""
        grades = []
        for name, scale in self.spec.grades.items():
            if not (cell := fields.get(GRADE + name, "").strip()):
                continue
            if not (band := scale.band_of(cell)):
                raise InputError(
                    f"its {name} is {shortened(cell)}, which is in none of the bands "
                    f"{', '.join(scale.names)}. Correct it, or the spec."
                )
            grades.append(Grade(name=name, band=band, bands=scale.names))
        return grades


def _report(fields: Mapping[str, str]) -> str:
    """Its description and then its impression, unless the first holds the second already."""
    description, impression = fields["report"], fields["impression"]
    return description if impression in description else f"{description}\n{impression}".strip()


def list_items(cell: str) -> str:
    """pandas writes a list into a cell as ['a', 'b']."""
    if re.fullmatch(r"""\[(?:['"].{0,20000}['"])?\]""", cell):
        with suppress(ValueError, SyntaxError, TypeError):
            return "\n".join(ast.literal_eval(cell))
    return cell
