"""The one exception for mistakes that a user can mend, and how their text is quoted in it."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

LISTED_NAMES = 16
QUOTED_CHARACTERS, MESSAGE_CHARACTERS = 120, 4000

# Controls other than tab and newline, and the marks that reverse the direction of text.
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class InputError(Exception):
    """A user's mistake. Its message gives the cause and the remedy, and needs no traceback.

    `code` and `items` say the same in a form that the served page can translate.
    """

    def __init__(self, message: str, code: str | None = None, items: Sequence[object] = ()) -> None:
        super().__init__(printable(shortened(message, MESSAGE_CHARACTERS)))
        self.code, self.items = code, [shortened(str(item)) for item in items]


def shortened(text: str, most: int = QUOTED_CHARACTERS) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) :]}"


def printable(text: str) -> str:
    """The text with escapes for whatever a terminal would obey, in a form that JSON reads back."""
    return UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence for an error about an unknown name."""
    names = sorted(known)
    if close := get_close_matches(shortened(name), names, n=1):
        return f"Did you mean {close[0]}?"
    listed = ", ".join(names[:LISTED_NAMES]) + (" and more" if names[LISTED_NAMES:] else "")
    return f"Known: {listed}." if names else "There are none yet."
