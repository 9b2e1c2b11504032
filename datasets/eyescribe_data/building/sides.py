"""Dividing a report between the eyes. Where no side is stated, both are meant."""

import re
from dataclasses import dataclass, field

from eyescribe_data.record import EYES, Eye

Sides = frozenset[Eye]
BOTH: Sides = frozenset(EYES)

# A side goes with the words that lead to it, so that the rest still reads well.
SIDE = re.compile(
    r"(?:\b(?:in|of|on) )?(?:\bthe )?(?:"
    r"(?P<both>[双两]侧?眼|双侧|左[、及和]?右眼|右[、及和]?左眼|左眼[、及和]右眼|右眼[、及和]左眼|\(双\)"
    r"|\b(?:both eyes|each eye|either eye|bilateral(?:ly)?)\b"
    r"|\b(?:left and right|right and left) eyes\b"
    r"|(?<![a-z])(?-i:OU)(?![a-z]))"
    r"|(?P<left>左侧?眼|^左侧?(?!右)|\(左\)|\bleft eye\b|^left(?=:)|(?<![a-z])(?-i:OS)(?![a-z]))"
    r"|(?P<right>右侧?眼|^右侧?|\(右\)|\bright eye\b|^right(?=:)|(?<![a-z])(?-i:OD)(?![a-z]))"
    r")(?P<compound>[球轴底眶内睑]|动脉)?",
    re.IGNORECASE,
)
_ITEM_NUMBER = re.compile(
    r"(?:^|(?<=[。;:])|(?<=\.) ) *\(?\d\d?[.、)](?!\d)|(?<![\d.])\d\d?[.、](?=[\u4e00-\u9fff])"
)
_SENTENCE_END = re.compile(r"[。;!]|(?<!approx)\.(?!\d)")
_CLAUSE_END = re.compile(r",(?!\d)|(?<!\d),|(?<![左右])(?<![左右]眼)[ 、](?=[左右双]眼)")
# These go on about the echo in the sentence before.
_CONTINUES = re.compile(
    r"其|该|此|内[见可部为]|动度|后运动|活动|边界|大小|cdfi|彩色|血流|(?:it|its|this|these|they)\b",
    re.IGNORECASE,
)
_UNCLEAR = re.compile(
    r"(?<!左)右|左(?!右)|[对健患同]侧|[对健患]眼|另一?眼|同上|同前|为[著重甚主]"
    r"|^(?:尤?[较更]?(?:明显|显著|重)|同.{0,2})$"
    r"|\b(?:left|right|fellow|other eye|same|worse|likewise|similar(?:ly)?)\b",
    re.IGNORECASE,
)


@dataclass
class Divided:
    sentences: dict[Eye, list[list[str]]] = field(default_factory=lambda: {e: [] for e in EYES})
    """Each is a list of clauses, which no longer name a side."""
    doubts: list[str] = field(default_factory=list)


def divide(text: str, *, description: bool) -> Divided:
    """A side holds to the end of its sentence. With a colon it holds for the line.

    In a description, and where it stands alone on a line, it holds until the next side.
    """
    divided = Divided()
    heading: Sides | None = None
    history: list[Sides | None] = []  # each sentence's side; None where it fell to both
    for line in text.splitlines():
        lasting = description or not SIDE.sub("", line).strip(" :")
        opened = False
        for sentence in _SENTENCE_END.split(_ITEM_NUMBER.sub(";", line.strip())):
            clauses = [c.strip() for c in _CLAUSE_END.split(sentence) if c.strip()]
            if not clauses:
                continue
            sides = heading
            if first := SIDE.match(clauses[0]):
                rest = clauses[0][first.end() :].lstrip()
                heading = _sides(first) if rest[:1] in ("", ":") else None
                opened = True
            elif history and _CONTINUES.match(clauses[0]):
                sides = history[-1]
            history.append(_add_sentence(divided, clauses, sides))
        if opened and not lasting:
            heading = None
    if description and _unclaimed_between_eyes(history):
        divided.doubts.append("A sentence without a side stands between those of the two eyes.")
    return divided


def _add_sentence(divided: Divided, clauses: list[str], sides: Sides | None) -> Sides | None:
    assigned: list[tuple[Sides | None, str]] = []
    for number, clause in enumerate(clauses, 1):
        stated = {_sides(match) for match in SIDE.finditer(clause)}
        rest = SIDE.sub(lambda match: f"眼{match['compound']}" if match["compound"] else "", clause)
        rest = " ".join(re.sub(r"\( *\)", "", rest).split()).strip(":、 ")
        if len(stated) > 1 or _UNCLEAR.search(rest):
            divided.doubts.append(f"It is unclear which eye is meant by {clause!r}.")
        if stated:
            sides = frozenset().union(*stated)
            if not rest and number == len(clauses):  # "Vitreous opacity, left eye."
                assigned = [(own or sides, earlier) for own, earlier in assigned]
        if rest:
            assigned.append((sides, rest))
    for eye in EYES:
        if own_clauses := [clause for own, clause in assigned if eye in (own or BOTH)]:
            divided.sentences[eye].append(own_clauses)
    return sides


def _sides(match: re.Match[str]) -> Sides:
    return BOTH if match["both"] else frozenset(eye for eye in EYES if match[eye])


def _unclaimed_between_eyes(history: list[Sides | None]) -> bool:
    """Such a report is written an eye at a time, so that sentence is hardly about both."""
    single = [n for n, sides in enumerate(history) if sides and sides != BOTH]
    return len({history[n] for n in single}) > 1 and None in history[single[0] : single[-1]]
