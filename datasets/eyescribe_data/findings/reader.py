"""Reading a report's clauses: what each denies, its eye, and its claims about the patient."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from eyescribe_data.findings.sides import MENTIONED_SIDE, SIDE_ADJECTIVE, Sides, sides_of
from eyescribe_data.text import normalise, unsegmented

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

_AGE = re.compile(
    r"(?:(\w+) )?(?:year|yr|month)s? old\b|\b(\d+) ?(?:y/o|y\.o|yo)\b|\baged? (\d+)"
    r"|(\d+|[一二三四五六七八九十]+) ?岁"
)
_SEXES = {
    "male": re.compile(r"\b(?:male|man|boy|gentleman|he|his)\b|男"),
    "female": re.compile(r"\b(?:female|woman|girl|lady|she|her)\b|女"),
}
# With a few words of what the history is of, so that another history does not support it.
_HISTORY = re.compile(
    r"\b(?:history of|status post|s/p|underwent|previous(?:ly)?)(?: \w+){0,2}"
    r"|既往\w{0,4}|\w{0,6}(?:术后|史)"
)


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
        for side in MENTIONED_SIDE.finditer(clause):
            before = [match for match in waiting if match.start() < side.start()]
            waiting, named = waiting[len(before) :], sides_of(side)
            follows = before and (side["after"] or not clause[side.end() :].strip(" )"))
            yield from (_mention(match, named if follows else heading) for match in before)
            heading = heading if follows else named
        yield from (_mention(match, heading) for match in waiting)


def _mention(match: re.Match[str], sides: Sides) -> Mention:
    clause, start = match.string, match.start()
    denied = _DENIED_BEFORE.search(clause[:start]) or _DENIED_AFTER.match(clause, match.end())
    adjective = SIDE_ADJECTIVE.search(clause[:start])
    if adjective and not MENTIONED_SIDE.match(clause, adjective.start()):
        sides = sides_of(adjective)
    return Mention(match, bool(denied), sides)


class Claim(NamedTuple):
    kind: Literal["age", "sex", "history"]
    text: str


def unsupported_claims(generated: str, true: str) -> list[Claim]:
    """A generated report's claims of age, sex or history that the true one does not make."""
    generated, true = plain(generated), plain(true)
    ages = {_years(match) for match in _AGE.finditer(true)}
    claims = [
        Claim("age", match[0]) for match in _AGE.finditer(generated) if _years(match) not in ages
    ]
    for pattern in _SEXES.values():
        if (match := pattern.search(generated)) and not pattern.search(true):
            claims.append(Claim("sex", match[0]))
    claims += [Claim("history", text) for text in _HISTORY.findall(generated) if text not in true]
    return list(dict.fromkeys(claims))


def _years(age: re.Match[str]) -> str:
    return "".join(filter(None, age.groups()))
