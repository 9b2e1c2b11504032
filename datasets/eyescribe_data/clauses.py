"""A report's clauses: what each denies, and which eye it speaks of."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from eyescribe_data.record import Eye
from eyescribe_data.text import normalise, unsegmented

Sides = frozenset[Eye]
"""Empty where the report names none."""

# A denial reaches to the end of its clause. Commas end one, unless they are those of "a, b or c".
_REST_OF_LIST = r"(?:(?: \w+){1,3},){0,8}(?: \w+){0,3} n?or\b"
_CLAUSE_END = re.compile(
    rf"\.(?!\d)|[;!?。\n]|:(?! ?\([-+±])|\b(?:but|however|although|with)\b|但|,(?!{_REST_OF_LIST})"
)
_DOUBT = re.compile(r"(?:\bnot|cannot)(?: be)? (?:ruled? out|excluded?)|不能?(?:排除|除外)|待排除?")
_DENIED_BEFORE = re.compile(
    r"\b(?:no|not|without|nor|neither|negative for|free of|absence of|ruling out|rules out)\b"
    r"|未见|未探及|未发现|未记录到|无(?!法|回声)|排除"
)
_DENIED_AFTER = re.compile(
    r"[\s:]*(?:\(\s*-\s*\)|阴性|未见|已排除|(?:(?:is|are|was|were) )?"
    r"(?:absent|ruled out|excluded|not (?:seen|present|found|detected|observed)))"
)

# 左右 means "about", and 左上 a place in the picture.
_SIDE = re.compile(
    r"(?P<after>\b(?:in|of) (?:the )?|\()?(?:"
    r"(?P<both>\b(?:both eyes|(?<![a-z])ou)\b|[双两][眼侧]|左右眼)"
    r"|(?P<left>\bleft (?:eye|globe|fundus)\b|(?<![a-z])os(?![a-z])|左(?![右上下方边]))"
    r"|(?P<right>\bright (?:eye|globe|fundus)\b|(?<![a-z])od(?![a-z])|(?<!左)右(?![上下方边])))"
)
_ADJECTIVE = re.compile(r"\b(left|right|bilateral)(?: sided)?(?: \w+)? $")
_SIDES: dict[str | None, Sides] = {
    "left": frozenset({"left"}),
    "right": frozenset({"right"}),
    **dict.fromkeys(("both", "bilateral"), frozenset({"left", "right"})),
}


class Mention(NamedTuple):
    match: re.Match[str]
    denied: bool
    sides: Sides


def plain(text: str) -> str:
    return re.sub(r"[^\S\n]+|(?<=\w)-(?=\w)", " ", unsegmented(normalise(text)).lower())


def within_a_clause(wording: str) -> str:
    """Refuses one that could never be found, such as two with a Chinese comma between them."""
    if end := _CLAUSE_END.search(plain(wording)):
        raise ValueError(
            f"{wording!r} holds {end[0]!r}, which ends a clause. Put a plain comma between wordings"
        )
    return wording


def mentions(pattern: re.Pattern[str], report: str) -> Iterator[Mention]:
    """Each match in the plain text of a report.

    An eye that is named before a match holds until another is. One that follows it ("in the left
    eye", "PVD OS") and an adjective ("bilateral") hold for that clause's matches only.
    """
    heading: Sides = frozenset()
    for clause in _CLAUSE_END.split(_DOUBT.sub(" ", plain(report))):
        waiting = list(pattern.finditer(clause))
        for side in _SIDE.finditer(clause):
            before = [match for match in waiting if match.start() < side.start()]
            waiting, named = waiting[len(before) :], _SIDES[side.lastgroup]
            follows = before and (side["after"] or not clause[side.end() :].strip(" )"))
            yield from (_mention(match, named if follows else heading) for match in before)
            heading = heading if follows else named
        yield from (_mention(match, heading) for match in waiting)


def _mention(match: re.Match[str], sides: Sides) -> Mention:
    clause, start = match.string, match.start()
    denied = _DENIED_BEFORE.search(clause[:start]) or _DENIED_AFTER.match(clause, match.end())
    adjective = _ADJECTIVE.search(clause[:start])
    if adjective and not _SIDE.match(clause, adjective.start()):
        sides = _SIDES[adjective[1]]
    return Mention(match, bool(denied), sides)
