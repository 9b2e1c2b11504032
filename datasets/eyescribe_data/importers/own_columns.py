"""The types of the user's own columns, such as age or device, which group records."""

import re
from collections.abc import Mapping, Sequence

from eyescribe_data.errors import shortened
from eyescribe_data.record import Cell
from eyescribe_data.text import as_number, is_blank

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:[,. ]\d{3})+")


def column_types(columns: Mapping[str, Sequence[str]]) -> tuple[dict[str, bool], list[str]]:
    """Whether each holds numbers, and a warning for each that only nearly does."""
    every = (cell for cells in columns.values() for cell in cells)
    decimal_commas = any(re.fullmatch(r"\d+,\d\d?", cell) for cell in every)
    numeric, warnings = {}, []
    for name, cells in columns.items():
        filled = [cell for cell in cells if not is_blank(cell)]
        unclear = [
            cell
            for cell in filled
            if as_number(cell) is None or (decimal_commas and _THOUSANDS.fullmatch(cell))
        ]
        numeric[name] = not unclear
        nearly = 2 * len(unclear) <= len(filled) or all(map(_THOUSANDS.fullmatch, unclear))
        if unclear and nearly and not re.fullmatch(r"0\d+", unclear[0]):
            warnings.append(
                f"The column {name} is kept as text, because {shortened(unclear[0])} is no plain "
                "number. To have numbers, write them without words or thousands separators."
            )
    return numeric, warnings


def typed(name: str, cell: str, numeric: bool) -> Cell | None:
    """A cell as a number or a text, or None for a gap. In a column of words, "none" is a word."""
    if not cell or (is_blank(cell) and (numeric or cell.lower() != "none")):
        return None
    number = as_number(cell) if numeric else None
    return Cell(name=name, number=number, text=cell if number is None else None)
