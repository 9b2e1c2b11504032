"""What becomes of a frame, a text or a measurement."""

from typing import Literal, NamedTuple

Status = Literal["used", "held", "excluded"]


class Verdict(NamedTuple):
    status: Status
    reason: str = ""


USED = Verdict("used")


def held(reason: str) -> Verdict:
    """Left out until a person decides."""
    return Verdict("held", reason)


def excluded(reason: str) -> Verdict:
    return Verdict("excluded", reason)
