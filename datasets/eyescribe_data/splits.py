"""Splits for records that come without one."""

import hashlib

from eyescribe_data.record import Split

TRAIN_SHARE, VAL_SHARE = 0.75, 0.10


def split_of(patient_id: str, seed: int = 0) -> Split:
    """Depends on this patient alone, so new patients never move old ones."""
    digest = hashlib.sha256(f"{seed}:{patient_id}".encode()).digest()
    draw = int.from_bytes(digest[:8]) / 2**64
    if draw < TRAIN_SHARE:
        return "train"
    return "val" if draw < TRAIN_SHARE + VAL_SHARE else "test"
