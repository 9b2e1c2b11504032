"""Splits for records that come without one, and what lets a model see its test records."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from eyescribe_data.privacy.patients import Patient
from eyescribe_data.record import Entry, Split

Shares = tuple[float, float, float]
"""The shares of train, val and test."""
SHARES: Shares = (0.75, 0.10, 0.15)
Splitting = Literal["stated", "patient", "random", "test"]
"""As the file says, else by patient; by patient regardless; by record; or all for testing."""

BY_NUMBER = (
    "Where there is no patient id, the ultrasound number stands in for it. "
    "Two visits of one patient may then be in different splits."
)


def random_split(record_id: str, seed: int, shares: Shares) -> Split:
    return split_of(f"record {record_id}", seed, shares)


def split_of(patient_id: str, seed: int = 0, shares: Shares = SHARES) -> Split:
    """Depends on this patient alone, so new patients never move old ones."""
    digest = hashlib.sha256(f"{seed}:{patient_id}".encode()).digest()
    draw = int.from_bytes(digest[:8]) / 2**64
    if draw < shares[0]:
        return "train"
    return "val" if draw < shares[0] + shares[1] else "test"


class Leakage:
    """The patients and pictures that are in more than one split."""

    def __init__(self) -> None:
        self._patients: dict[Patient, set[Split]] = defaultdict(set)
        self._pictures: dict[str, dict[Split, str]] = defaultdict(dict)
        self._without_patient = 0

    def add(self, record: Entry, pictures: Iterable[str]) -> None:
        if record.patient_id:
            self._patients[record.patient].add(record.split)
        else:
            self._without_patient += 1
        for picture in pictures:
            self._pictures[picture].setdefault(record.split, record.id)

    def warnings(self, by_record: bool) -> list[str]:
        warnings = []
        effect = "Scores leave out their validation and test records."
        effect = "That inflates scores, as in the papers." if by_record else effect
        if patients := [patient for patient, splits in self._patients.items() if len(splits) > 1]:
            warnings.append(
                f"There are {len(patients)} patient(s) in more than one split, first "
                f"{patients[0].written}. {effect} `--split patient` keeps each in one."
            )
        if images := [holders for holders in self._pictures.values() if len(holders) > 1]:
            holders = " and ".join(f"{record} ({split})" for split, record in images[0].items())
            warnings.append(
                f"There are {len(images)} identical image(s) in more than one split, first in "
                f"{holders}. {effect}"
            )
        if self._without_patient:
            warnings.append(
                f"{self._without_patient} record(s) have no patient id. If two are of one "
                "patient, they may be in different splits."
            )
        return warnings
