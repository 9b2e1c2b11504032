"""The one exception for mistakes that a user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches

LISTED_NAMES = 16


class InputError(Exception):
    """Its message gives the cause and the remedy, and is shown without a traceback."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence for an error about an unknown name."""
    names = sorted(known)
    if close := get_close_matches(name, names, n=1):
        return f"Did you mean {close[0]}?"
    listed = ", ".join(names[:LISTED_NAMES]) + (" and more" if names[LISTED_NAMES:] else "")
    return f"Known: {listed}." if names else "There are none yet."
