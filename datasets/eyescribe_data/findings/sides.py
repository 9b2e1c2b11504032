"""The one grammar of sides: the wordings by which a report names an eye.

Scoring and `dataset build` share the wordings that can only mean an eye. Each adds a few that are
safe for its own purpose, since a build cuts a side out of the text and scoring only reads it.
"""

import re
from collections.abc import Mapping

from eyescribe_data.record import EYES, Eye

Sides = frozenset[Eye]
"""Empty where the report names none."""
BOTH: Sides = frozenset(EYES)

_WORDINGS = {
    "both": r"[双两]侧?眼|双侧|左[、及和]?右眼|右[、及和]?左眼|左眼[、及和]右眼|右眼[、及和]左眼"
    r"|\(双\)|\b(?:both eyes|each eye|either eye|(?:left and right|right and left) eyes)\b",
    "left": r"左侧?眼|\bleft eye\b",
    "right": r"右侧?眼|\bright eye\b",
}
_ABBREVIATIONS = {"both": "OU", "left": "OS", "right": "OD"}


def _any_side(further: Mapping[str, str], *, lower_case: bool) -> str:
    """An expression with a group named for each side."""
    groups = []
    for side, wordings in _WORDINGS.items():
        letters = _ABBREVIATIONS[side].lower() if lower_case else _ABBREVIATIONS[side]
        groups.append(f"(?P<{side}>{wordings}|(?<![a-z])(?-i:{letters})(?![a-z])|{further[side]})")
    return f"(?:{'|'.join(groups)})"


# For scoring, in lower-cased text. 左右 means "about", and 左上 a place in the picture.
_READ = {
    "both": "两侧",
    "left": r"\bleft (?:globe|fundus)\b|左(?![右上下方边])",
    "right": r"\bright (?:globe|fundus)\b|(?<!左)右(?![上下方边])",
}
MENTIONED_SIDE = re.compile(
    r"(?P<after>\b(?:in|of) (?:the )?|\()?" + _any_side(_READ, lower_case=True)
)
SIDE_ADJECTIVE = re.compile(r"\b(?P<side>left|right|bilateral)(?: sided)?(?: \w+)? $")

# For a build. A side goes with the words that lead to it, so that the rest still reads well.
_CUT = {
    "both": r"\bbilateral(?:ly)?\b",
    "left": r"^左侧?(?!右)|\(左\)|^left(?=:)",
    "right": r"^右侧?|\(右\)|^right(?=:)",
}
REMOVABLE_SIDE = re.compile(
    r"(?:\b(?:in|of|on) )?(?:\bthe )?"
    + _any_side(_CUT, lower_case=False)
    + r"(?P<compound>[球轴底眶内睑]|动脉)?",
    re.IGNORECASE,
)


def sides_of(match: re.Match[str]) -> Sides:
    """The eyes that a match of any expression here names."""
    named = match.groupdict()
    return frozenset(eye for eye in EYES if named.get(eye) or named.get("side") == eye) or BOTH
