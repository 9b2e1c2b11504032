"""Blood-flow values in text: printed on a Doppler frame, or written in a report."""

import re
from dataclasses import dataclass, field

from eyescribe_data.errors import InputError
from eyescribe_data.fields import ARTERY_NAMES, INDEX_NAMES, check_flow
from eyescribe_data.record import INDICES
from eyescribe_data.text import normalise

# Tighter than for typed tables: a scanner's own three numbers agree, unless one is misread.
RI_TOLERANCE = 0.006


def _any_of(names: dict[str, str]) -> str:
    groups = "|".join(f"(?P<{name}>{pattern})" for name, pattern in names.items())
    return f"(?<![a-z])(?:{groups})(?![a-z])"


_ARTERY = re.compile(_any_of(ARTERY_NAMES), re.IGNORECASE)
_INDEX = re.compile(_any_of(INDEX_NAMES), re.IGNORECASE)
_VALUE = re.compile(
    _INDEX.pattern + r"[ :=为约]*(?P<value>-?\d+(?:[.,]\d+)?) *(?P<unit>[cm]?m/s)?", re.IGNORECASE
)
_TO_CM = {"m/s": 100, "mm/s": 0.1}


@dataclass
class Measurement:
    """The blood-flow values of one artery."""

    artery: str | None
    values: dict[str, float] = field(default_factory=dict)
    doubt: str | None = None

    def check(self) -> None:
        """Sets `doubt` unless the three values confirm each other."""
        if missing := [index.upper() for index in INDICES if index not in self.values]:
            self.doubt = self.doubt or f"{' and '.join(missing)} could not be read."
        if not self.artery:
            self.doubt = self.doubt or "It does not name one artery."
        try:
            flow = {f"{self.artery}_{index}": value for index, value in self.values.items()}
            check_flow(dict(flow), RI_TOLERANCE)
        except InputError as error:
            self.doubt = self.doubt or str(error)


def on_frame(text: str, artery: str | None) -> Measurement | None:
    """The blood flow printed on a Doppler frame. `artery` is the one in the file's name, if any."""
    text = normalise(text)
    if not (artery or _INDEX.search(text) or _ARTERY.search(text)):
        return None
    arteries = {_which(match, ARTERY_NAMES) for match in _ARTERY.finditer(text)} | {artery}
    arteries.discard(None)
    measurement = _measurement(arteries.pop() if len(arteries) == 1 else None, text)
    measurement.check()
    return measurement


def in_report(text: str) -> list[Measurement]:
    """The blood flow in a report, where each artery's name is followed by its values."""
    labels = list(_ARTERY.finditer(text))
    arteries = [None, *(_which(label, ARTERY_NAMES) for label in labels)]
    starts = [0, *(label.start() for label in labels), len(text)]
    found = (_measurement(a, text[starts[n] : starts[n + 1]]) for n, a in enumerate(arteries))
    measurements = [measurement for measurement in found if measurement.values]
    for measurement in measurements:
        measurement.check()
    return measurements


def has_values(text: str) -> bool:
    return bool(_VALUE.search(text))


def without_values(clause: str) -> str:
    """The text without its blood-flow values. It is empty if only labels would remain."""
    if not has_values(clause):
        return clause
    rest = _VALUE.sub("", clause).strip(" :、")
    return rest if re.sub(r"(?i)cdfi|pw|[\W_]", "", _ARTERY.sub("", rest)) else ""


def _measurement(artery: str | None, text: str) -> Measurement:
    measurement = Measurement(artery)
    for match in _VALUE.finditer(text):
        index = _which(match, INDEX_NAMES)
        factor = _TO_CM.get((match["unit"] or "").lower(), 1)
        value = round(float(match["value"].replace(",", ".")) * factor, 4)
        if measurement.values.setdefault(index, value) != value:
            measurement.doubt = f"It has two values of {index.upper()}."
    return measurement


def _which(match: re.Match[str], names: dict[str, str]) -> str:
    return next(name for name in names if match[name])
