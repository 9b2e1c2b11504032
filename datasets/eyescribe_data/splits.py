"""Splits for records that come without one."""

import hashlib
from typing import Literal

from eyescribe_data.record import Split

Shares = tuple[float, float, float]
"""Of train, val and test."""
SHARES: Shares = (0.75, 0.10, 0.15)
Splitting = Literal["stated", "patient", "random"]
"""As the file says, else by patient; by patient whatever it says; by record, as in the papers."""


def random_split(record_id: str, seed: int, shares: Shares) -> Split:
    return split_of(f"record {record_id}", seed, shares)


def split_of(patient_id: str, seed: int = 0, shares: Shares = SHARES) -> Split:
    """Depends on this patient alone, so new patients never move old ones."""
    digest = hashlib.sha256(f"{seed}:{patient_id}".encode()).digest()
    draw = int.from_bytes(digest[:8]) / 2**64
    if draw < shares[0]:
        return "train"
    return "val" if draw < shares[0] + shares[1] else "test"
