"""What may leave the site: only words and labels that several patients have in common."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeVar

MIN_PATIENTS = 3
"""What fewer patients have may be a name, or may point to one of them."""

Item = TypeVar("Item", bound=Hashable)


def common(held: Iterable[tuple[Hashable, Iterable[Item]]], least: int = MIN_PATIENTS) -> set[Item]:
    """The items that enough patients have. `held` has a patient and their items for each record."""
    holders: dict[Item, set[Hashable]] = defaultdict(set)
    for patient, items in held:
        for item in items:
            if len(holders[item]) < least:
                holders[item].add(patient)
    return {item for item, patients in holders.items() if len(patients) >= least}
