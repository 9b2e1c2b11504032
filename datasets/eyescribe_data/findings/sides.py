"""The one grammar of sides: the wordings by which a report names an eye.

The reader and `dataset build` share the wordings that can only mean an eye. Each adds a few that
are safe for its own purpose, since a build cuts a side out of the text and the reader only reads.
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
    "left": r"左侧?眼|\b(?:left|lt\.?|l\.?) eye\b",
    "right": r"右侧?眼|\b(?:right|rt\.?|r\.?) eye\b",
}
_ABBREVIATIONS = {"both": "OU", "left": "OS", "right": "OD"}


def _any_side(further: Mapping[str, str], *, any_case: bool) -> str:
    """An expression with a group named for each side."""
    groups = []
    for side, wordings in _WORDINGS.items():
        letters = _ABBREVIATIONS[side] if any_case else f"(?-i:{_ABBREVIATIONS[side]})"
        # IS/OS is the junction of the photoreceptors' inner and outer segments.
        alone = f"(?<![a-z])(?<!is[/-])(?<!(?-i:IS) ){letters}(?![a-z]|/RPE)"
        groups.append(f"(?P<{side}>{wordings}|{further[side]}|{alone})")
    return f"(?:{'|'.join(groups)})"


def _one_side(word: str, character: str) -> str:
    """左右 means "about", 左上 a place in the picture, and so do "left of" and "upper left"."""
    letter = word[0].upper()
    return (
        rf"(?<!upper )(?<!lower )(?<!top )(?<!bottom )(?<!to the )(?<!was )(?<!is )(?<!be )"
        rf"\b(?:{word}|{word[0]}t)\b(?! (?:of|in place|in situ|angle|away|next|at|half|edge)\b)"
        rf"|(?<![a-z0-9/'])(?:(?-i:{letter}E)(?![a-z])|{letter}E(?=[.,;]|$)"
        rf"|{letter}E?(?=[:)：）]| eye))"
        rf"|(?<!左){character}(?![右上下方边])侧?"
    )


_EITHER = r"(?:o[ds]|(?-i:[RL]E)|(?:left|right)(?: eye)?)"
_READ = {
    "both": rf"两侧|双(?=[乳)）§])|\bbilateral(?:ly)?\b|\bb/l\b|(?-i:\bBE\b)|\bon both sides\b"
    rf"|\b{_EITHER} ?(?:[>=<]+|[&/]|and|(?:more|worse|greater) than) ?{_EITHER}\b"
    r"(?=[ )]*(?:[.,;:(-]|$| with))",
    "left": _one_side("left", "左"),
    "right": _one_side("right", "右"),
}
MENTIONED_SIDE = re.compile(
    _any_side(_READ, any_case=True)
    + r"|(?P<other>\b(?:fellow|other|contralateral) eye\b|对侧眼|另一?眼)"
    + r"|(?P<blank>\[(?:eye|side|眼别|侧别)\])",
    re.IGNORECASE,
)
"""`other` is the eye that was not named last, and `blank` one that a draft leaves open."""

# For a build. A side goes with the words that lead to it, so that the rest still reads well.
_CUT = {
    "both": r"\bbilateral(?:ly)?\b",
    "left": r"^左侧?(?!右)|\(左\)|^left(?=:)",
    "right": r"^右侧?|\(右\)|^right(?=:)",
}
REMOVABLE_SIDE = re.compile(
    r"(?:\b(?:in|of|on) )?(?:\bthe )?"
    + _any_side(_CUT, any_case=False)
    + r"(?P<compound>[球轴底眶内睑]|动脉)?",
    re.IGNORECASE,
)


def sides_of(match: re.Match[str], last: Sides = frozenset()) -> Sides:
    """The eyes that a match of either expression names. `last` were named before it."""
    named = match.groupdict()
    if named.get("other"):
        return BOTH - last if last else last
    return BOTH if named["both"] else frozenset(eye for eye in EYES if named[eye])
