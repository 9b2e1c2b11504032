"""What no image shows: the eye, sizes, positions, age, sex and history.

A draft takes the eye from its record, and has a visible blank for each of the others.
"""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from eyescribe_data.errors import InputError
from eyescribe_data.findings.notes import OPEN_TOPIC, without_notes
from eyescribe_data.findings.reader import Reader, plain
from eyescribe_data.findings.sides import BOTH, MENTIONED_SIDE, sides_of
from eyescribe_data.record import Eye
from eyescribe_data.text import HAN, Language

_CHINESE = {"eye": "眼别", "side": "侧别", "size": "大小", "position": "位置", "value": "数值"}
_CHINESE |= {"age": "年龄", "sex": "性别", "history": "病史"}
BLANK = re.compile(rf"\[(?:{'|'.join([*_CHINESE, *_CHINESE.values()])})\]|{OPEN_TOPIC}")
CONTEXT = 100
"""Characters on each side of a blank that are read again, to see that it hides no finding."""

_AGE = re.compile(
    r"(?:(\w+)[ -])?(?:year|yr|month)s?[ -]old\b|\b(\d+) ?(?:y/o|y\.o|yo)\b|\baged? (\d+)"
    r"|(\d+|[一二三四五六七八九十]+) ?岁",
    re.IGNORECASE,
)
_SEXES = [
    re.compile(r"\b(?:male|man|boy|gentleman|he|his)\b|男性?", re.IGNORECASE),
    re.compile(r"\b(?:female|woman|girl|lady|she|her)\b|女性?", re.IGNORECASE),
]
# With a few words of what the history is of, so that another history does not support it.
_HISTORY = re.compile(
    r"\b(?:history of|status post|s/p|h/o|underwent|previous(?:ly)?|known|complain\w* of|smoker"
    r"|(?:referred|treated) (?:for|with|by)|diagnosed (?:with|in)|presents? with (?=.*\bfor\b)"
    r"|on (?:insulin|treatment|medication|drops)|(?:is an?|type [12]) diabet\w+"
    r"|(?:diabet\w+|hypertens\w+) (?:for|since|patient))\b(?: \w+){0,2}"
    r"|(?:既往|主诉|自诉|患有|已知)\w{0,4}|\w{0,6}(?:术后|史|病患者|[病压]\d+余?年)",
    re.IGNORECASE,
)
_CLAUSE = re.compile(r"(?=\S)(?:[^.,;:!?。，；：！？\n]|\.(?=\d))+")
_NUMBER = (
    r"(?:(?<!\d)\d+(?:[.,/]\d+)?|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|half an?)\b"
    r"|(?<![一二两三四五六七八九十半])[一二两三四五六七八九十半]+)"
)
_LENGTH = (
    r"[ -]?(?:(?:milli|centi|micro)met(?:er|re)s?|microns?|mm|cm|[µμu]m|dd|pd|dis[ck] diameters?"
    r"|dis[ck] areas?|毫米|厘米|微米|个?视盘直径)(?![a-wyz/])"
)
_UNSEEN = {
    "position": r"_loc\w*?_|\d+(?::\d\d)?(?: ?(?:[-~至到]|to) ?\d+)? ?(?:o'? ?clock|点钟?)"
    r"|\b(?:(?:supero|infero)-?)?(?:temporal|nasal)(?:ly)?\b|\b(?:superior|inferior)(?:ly)?\b"
    r"|[颞鼻][上下侧]方?|[内外][上下](?=象限)|[上下]方",
    # _2DS_ and the like stand for measurements in published reports.
    "size": rf"_[a-z0-9]+_|(?:{_NUMBER}(?:{_LENGTH})? ?(?:[-~x×*]|by|to) ?){{0,3}}"
    rf"{_NUMBER}{_LENGTH}",
    "value": rf"{_NUMBER} ?(?:mmhg|cm/s|%|db\b|diopt(?:er|re)s?|degrees|°|m/s|ml\b)"
    r"|(?<!\d)\d+[./]\d+|(?<=\biop )\d+|(?<=\biop: )\d+|(?<=眼压)\d+",
    "age": _AGE.pattern,
    "sex": "|".join(pattern.pattern for pattern in _SEXES),
}


def blank(kind: str, language: Language) -> str:
    return f"[{_CHINESE[kind] if language == 'zh' else kind}]"


def refuse_blanks(report: str) -> None:
    if found := BLANK.search(report):
        message = f"The report still has the blank {found[0]}. Fill it in."
        raise InputError(message, "blank", [found[0]])


def heading(eye: Eye, language: Language) -> str:
    return f"{_named('眼', eye)}：" if language == "zh" else f"{eye.title()} eye. "


def names_each_eye(text: str) -> bool:
    """Such a text is about two eyes, and cannot be made one about either."""
    named = [*MENTIONED_SIDE.finditer(text)]
    return any(m["other"] for m in named) or len({*map(sides_of, named)} - {BOTH, frozenset()}) > 1


def with_eye(text: str, eye: Eye | None) -> str:
    """The text with this eye for each side that it names or leaves blank."""
    return MENTIONED_SIDE.sub(lambda side: _named(side[0], eye), text) if eye else text


def for_eye(text: str, eye: Eye, language: Language, read: Reader) -> str:
    """Wherever it names a side it names this eye, and it does so for each of its findings."""
    text = with_eye(text, eye)
    is_named = MENTIONED_SIDE.search(text) and all(read(text).values())
    return text if is_named else heading(eye, language) + text


def _named(wording: str, eye: Eye) -> str:
    """In the style of `wording`."""
    if HAN.search(wording):
        side = "左" if eye == "left" else "右"
        side += "眼" if "眼" in wording else "侧" * ("侧" in wording)
        return f"({side})" if wording[0] == "(" else side
    if wording.lower() in ("od", "os", "ou", "re", "le", "be"):
        return "OS" if eye == "left" else "OD"
    named = f"{eye} eye" if "eye" in wording.lower() else eye
    named = f"in the {eye} eye" if wording.lower() in ("bilaterally", "on both sides") else named
    return named.capitalize() if wording[0].isupper() else named


def masked(text: str, language: Language) -> str:
    """The text with a blank for each side and measurement, whatever findings it states."""
    for kind, pattern in _UNSEEN.items():
        text = re.sub(pattern, blank(kind, language), text, flags=re.IGNORECASE)
    return MENTIONED_SIDE.sub(lambda side: _opened(side, language), text)


def is_history(clause: str, read: Reader) -> bool:
    """Whether a clause tells of the patient's past. A lexicon may name that as a finding."""
    past = any(mention.status == "past" for mention in read.mentions(clause))
    return past or bool(_HISTORY.search(clause) and not any(map(_HISTORY.search, read(clause))))


def with_blanks(text: str, eye: Eye | None, language: Language, read: Reader) -> str:
    """A model's text as a clinician gets it. It states the same findings as before."""

    def blanked(text: str, pattern: str, kind: str, due: Callable[[str], object] = bool) -> str:
        def replacement(match: re.Match[str]) -> str:
            if not due(match[0]):
                return match[0]
            before = text[max(0, match.start() - CONTEXT) : match.start()]
            after, new = text[match.end() : match.end() + CONTEXT], blank(kind, language)
            same = read(before + new + after).keys() == read(before + match[0] + after).keys()
            return new if same else match[0]  # or it is part of a finding

        return re.sub(pattern, replacement, text, flags=re.IGNORECASE)

    text = blanked(text, _CLAUSE.pattern, "history", lambda clause: is_history(clause, read))
    text = blanked(text, rf"(?<!\[)(?:{_HISTORY.pattern})(?!\])", "history")
    for kind, pattern in _UNSEEN.items():
        text = blanked(text, pattern, kind)
    return for_eye(text, eye, language, read) if eye else _without_sides(text, language, read)


def _opened(side: re.Match[str], language: Language) -> str:
    """The blank for a side. A 双侧 may say only what was examined, and so stays."""
    is_eye = re.search(r"眼|eye|^\w\w$(?<=[a-z])", side[0], re.IGNORECASE)
    if side["blank"] or (side["both"] and not is_eye):
        return side[0]
    return blank("eye" if is_eye else "side", language)


def _without_sides(text: str, language: Language, read: Reader) -> str:
    """The text with a blank for each side, also for a 双侧 that places a finding."""
    text = MENTIONED_SIDE.sub(lambda side: _opened(side, language), text)

    def replacement(side: re.Match[str]) -> str:
        if side["blank"]:
            return side[0]
        before = text[max(0, side.start() - CONTEXT) : side.start()]
        after, new = text[side.end() : side.end() + 3 * CONTEXT], blank("side", language)
        both = (read.mentions(before + middle + after) for middle in (side[0], new))
        places = any(old.is_stated and old != now for old, now in zip(*both, strict=False))
        return new if places else side[0]

    return MENTIONED_SIDE.sub(replacement, text)


def guesses(text: str, eye: Eye | None) -> list[str]:
    """The kinds of thing in a text that its model cannot have seen."""
    sided = any(not side["both"] for side in MENTIONED_SIDE.finditer(text))
    kinds = {"eye": names_each_eye(text) if eye else sided}
    patterns = _UNSEEN | {"history": _HISTORY.pattern}
    kinds |= {kind: bool(re.search(p, text, re.IGNORECASE)) for kind, p in patterns.items()}
    return [kind for kind, found in kinds.items() if found]


class Claim(NamedTuple):
    kind: Literal["age", "sex", "history"]
    text: str


def unsupported_claims(generated: str, true: str) -> list[Claim]:
    """A generated report's claims of age, sex or history that the true one does not make."""
    return list(
        dict.fromkeys(
            _claims(plain(BLANK.sub(" ", without_notes(generated))).lower(), plain(true).lower())
        )
    )


def _claims(generated: str, true: str) -> Iterator[Claim]:
    ages = {_years(match) for match in _AGE.finditer(true)}
    yield from (Claim("age", m[0]) for m in _AGE.finditer(generated) if _years(m) not in ages)
    for pattern in _SEXES:
        if (match := pattern.search(generated)) and not pattern.search(true):
            yield Claim("sex", match[0])
    yield from (Claim("history", text) for text in _HISTORY.findall(generated) if text not in true)


def _years(age: re.Match[str]) -> str:
    return "".join(filter(None, age.groups()))
