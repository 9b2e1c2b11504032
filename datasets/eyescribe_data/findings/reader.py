"""Reading a report: each finding that it mentions, with its status, side and grade."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from eyescribe_data.findings.notes import without_notes
from eyescribe_data.findings.sides import MENTIONED_SIDE, Sides, sides_of
from eyescribe_data.findings.status import FINDING, REACH, SIDE, Status, status_at
from eyescribe_data.text import HAN, normalise, unsegmented

StatedFindings = dict[str, Sides]
"""The findings that one report states, by name."""

GAP = "*"
"""In a wording, it stands for a few other words."""
_GAP = r"((?: [a-z]+){0,4}? |[\u4e00-\u9fff]{0,7}?)"
_DENIED_IN_GAP = re.compile(r"\b(?:not?|without|never)\b|[未无不没]")
_TURNS_IN_GAP = re.compile(r"\b(?:and|but|with|attached|flat)\b|[及和与伴但]|在位|平伏|[下前上]$")

_SENTENCE_END = re.compile(
    r"(?<!\bvs)(?<!\bposs)(?<!\bapprox)\.(?!\d)|[;!。\n]|(?<=\?)(?<![ :(,]\?)(?<!^\?)(?!\))",
    re.IGNORECASE,
)
CLAUSE_END = re.compile(r"\.(?!\d)|[,;!?。，；！？\n]")
_EDGE = "(?!(?<=[a-z])[a-z])"
"""Not inside a Latin word. Chinese may follow one with no space, as in 2mm渗出."""
_SIGN = r"[ :]*\( *([-+±]+) *\)"
_DOTTED = re.compile(r"\bO\.([DSU])\b\.?")
_DOCTOR = re.compile(r"\bDr\b\.?")
_NO_FINDING = re.compile(
    r"(?i)\b(?:under GA|IOL ?(?:master|calc\w*)|(?:glaucoma|cataract|uveitis) (?:clinic|service"
    r"|specialist|fellow|team|hemifield|screening)s?|narrow angle(?= glaucoma))\b"
)
"""These hold a finding's wording, and say nothing of the eye."""
_DEGREE = (
    r"mild|moderate|mod|severe|advanced|early|trace|minimal|slight|dense|end stage|pre ?perimetric"
    r"|suspect|indeterminate|small|large|few|[1-4]\+|[轻中重]+度"
)
SEVERITY = re.compile(rf"(?:{_DEGREE})(?:(?: to | |/)(?:{_DEGREE}))?")

_JOINT = r"(?: and | or | with |/|[、及和与或并伴])"
_JOINED_BEFORE = re.compile(rf"([A-Za-z]+|{HAN.pattern}{{2,6}}){_JOINT}$")
_JOINED_AFTER = re.compile(rf"{_JOINT}([A-Za-z]+|{HAN.pattern}{{2,6}})")
_FOLLOWS = re.compile(r"(?:\b(?:in|of|on|from) (?:the )?|\()$")
_ELLIPSIS = re.compile(r" ?(?:but |and )?(?:¤:? ?(?P<after>\w+)|(?P<before>\w+)(?: in the)? ¤)")
_ANSWERS: dict[str, Status] = {
    **dict.fromkeys(("present", "yes", "positive", "有", "可见"), "present"),
    **dict.fromkeys(("absent", "no", "not", "none", "negative", "无", "未见"), "absent"),
}
_GRADE_BEFORE = r"(?:(?: (?!(?:and|or|with|of|no|\w+ing)\b)[a-z¤]+){0,2} |的?(?:\w{1,3}性)?)$"
_GRADE_AFTER = (
    r"(?: (?:in|of) the)? ?¤?(?:[ ,:(-]|\b(?:is|are|was|of|appears?|seems?|to|be|in|the|that|which"
    r"|likely|graded|as|now)\b|程度|[为呈属])*({})(?= ?(?:$|[,()¤-])| (?:in|and|but|with|without"
    r"|severity|range|category|degree|grade|stage|type|form)\b)(?! ?¤ (?:\w+ )?§)"
)


def plain(text: str) -> str:
    """The text without the differences that mean nothing: of width, of spacing, and hyphens."""
    return re.sub(r"[^\S\n]+|(?<=[A-Za-z])-(?=[A-Za-z])", " ", unsegmented(normalise(text)))


@dataclass(frozen=True)
class Mention:
    finding: str
    status: Status
    sides: Sides = frozenset()

    @property
    def side(self) -> str | None:
        return "both" if len(self.sides) > 1 else next(iter(self.sides), None)

    @property
    def is_stated(self) -> bool:
        """A finding in doubt counts, since the clinician who reads it must act on it."""
        return self.status in ("present", "doubt")


@dataclass(frozen=True)
class _Found:
    """A wording in a sentence."""

    name: str
    gap: str = ""
    is_sign: bool = False


class Reader:
    """Reads reports of one language. `Lexicon.reader` makes one."""

    def __init__(
        self,
        findings: Mapping[str, str],
        signs: Mapping[str, str],
        grades: Mapping[str, Mapping[str, str]],
        lasting: frozenset[str],
    ) -> None:
        """The first two give a name for each wording, and `grades` for each finding's adjective."""
        self.findings, self.signs, self.grades, self.lasting = findings, signs, grades, lasting
        whole = _any_of(wording for wording in findings if GAP not in wording)
        self._wordings = re.compile(
            rf"{_EDGE}(?:({_any_of(signs)}){_SIGN}|(?<!\d(?=rd))({whole})(?:'?s|es)?{_EDGE})",
            re.IGNORECASE,
        )
        self._gapped = [
            (re.compile(_EDGE + _with_gap(wording) + _EDGE, re.IGNORECASE), name)
            for wording, name in findings.items()
            if GAP in wording
        ]

    def __call__(self, report: str) -> StatedFindings:
        """What a report states. A grade stands for its finding, which is then not listed too."""
        stated: StatedFindings = {}
        for mention in self.mentions(report):
            if mention.is_stated:
                stated[mention.finding] = stated.get(mention.finding, frozenset()) | mention.sides
        for finding, grades in self.grades.items():
            graded = [stated[name] for name in {*grades.values()} & stated.keys()]
            if graded and stated.get(finding, frozenset()) <= frozenset().union(*graded):
                stated.pop(finding, None)
        return stated

    def mentions(self, report: str) -> list[Mention]:
        """The findings that a text mentions, in their order. The longest wording wins."""
        text = _DOCTOR.sub("doctor", _DOTTED.sub(r"O\1", plain(without_notes(report))))
        text, mentions = _NO_FINDING.sub("it", text), list[Mention]()
        heading: Sides = frozenset()
        for sentence in _SENTENCE_END.split(text.replace(FINDING, " ").replace(SIDE, " ")):
            outline, found, named = self._outline(sentence.strip())
            sides, heading = _assign_sides(outline, named, heading)
            for place, wording in found.items():
                mention = Mention(
                    self._graded(wording, outline, place),
                    self._status(wording, outline, place),
                    sides[place],
                )
                mentions += self._by_eye(mention, wording, outline, place, sides) or [
                    mention,
                    *_echoes(mention, outline, place, sides),
                ]
        return mentions

    def _outline(self, sentence: str) -> tuple[str, dict[int, _Found], dict[int, re.Match[str]]]:
        """The sentence with one character for each finding and side, and those by their places."""
        spans: dict[int, tuple[int, _Found | re.Match[str]]] = {}
        rest = sentence

        def take(span: tuple[int, int], what: _Found | re.Match[str]) -> None:
            nonlocal rest
            start, end = span
            spans[start], rest = (end, what), rest[:start] + FINDING * (end - start) + rest[end:]

        for match in self._wordings.finditer(sentence):
            sign, grade, wording = (part and part.lower() for part in match.groups())
            if wording in self.findings:
                take(match.span(), _Found(self.findings[wording]))
            elif sign in self.signs:
                take(match.span(), _Found(f"{self.signs[sign]} ({grade})", is_sign=True))
        for start, (end, _) in list(spans.items()):
            for span, name in self._shortened(rest, start, sentence[start:end].lower()):
                take(span, _Found(name))
        for pattern, name in self._gapped:
            for match in pattern.finditer(rest):
                if not _TURNS_IN_GAP.search(gap := match[1].lower()):
                    take(match.span(), _Found(name, gap))
        for match in MENTIONED_SIDE.finditer(rest):
            take(match.span(), match)

        outline, position, found, named = "", 0, {}, {}
        for start, (end, what) in sorted(spans.items()):
            outline += sentence[position:start].lower()
            if isinstance(what, _Found):
                # The denial of 眼底未见出血、渗出 goes on over the list.
                outline += what.gap if HAN.match(what.gap) else ""
                # Its adjective shows that "no tear, mild cataract" is no list.
                outline += "mild " * bool(what.name.isascii() and SEVERITY.match(what.name))
                found[len(outline)] = what
            else:
                named[len(outline)] = what
            outline, position = outline + (FINDING if isinstance(what, _Found) else SIDE), end
        return outline + sentence[position:].lower(), found, named

    def _shortened(
        self, text: str, start: int, wording: str
    ) -> Iterator[tuple[tuple[int, int], str]]:
        """Findings beside a wording that share part of it: "retinal tear and detachment"."""
        chinese, end = bool(HAN.match(wording)), start + len(wording)
        cuts = [n for n, char in enumerate(wording) if n and (chinese or char == " ")]
        space = "" if chinese else " "
        if joint := _JOINED_BEFORE.search(text, max(0, start - 40), start):
            other = joint[1].lower()
            for part in [other[n:] for n in range(len(other) - 1)] if chinese else [other]:
                if name := self._named(part + wording[cut:] for cut in cuts):
                    yield (joint.end(1) - len(part), joint.end(1)), name
                    break
        if joint := _JOINED_AFTER.match(text, end):
            other = joint[1].lower()
            for part in [other[:n] for n in range(len(other), 1, -1)] if chinese else [other]:
                if name := self._named(wording[:cut] + space + part for cut in cuts):
                    yield (joint.start(1), joint.start(1) + len(part)), name
                    break

    def name_of(self, wording: str) -> str | None:
        """The name of the finding that has just this wording."""
        return self._named([plain(wording).lower()])

    def _named(self, wordings: Iterable[str]) -> str | None:
        every = (form for wording in wordings for form in (wording, wording.removesuffix("s")))
        return next(filter(None, map(self.findings.get, every)), None)

    def _status(self, wording: _Found, outline: str, place: int) -> Status:
        if wording.is_sign:  # its own grade says whether it was seen
            return "present"
        if _DENIED_IN_GAP.search(wording.gap):
            return "absent"
        return status_at(outline, place, wording.name in self.lasting)

    def _by_eye(
        self,
        mention: Mention,
        wording: _Found,
        outline: str,
        place: int,
        sides: Mapping[int, Sides],
    ) -> list[Mention]:
        """One mention for each eye, where each has its degree: "moderate OD, advanced OS"."""
        grades = self.grades.get(wording.name, {})
        degree = f"{_any_of(grades)}|{SEVERITY.pattern}"
        item = re.compile(
            rf"(?:[ ,:(/>-]|\b(?:and|is|are|stage)\b)*+"
            rf"(?:(?P<before>{degree})(?: stage)?(?: in the)? ?(?P<first>¤)"
            rf"|(?P<second>¤)[ :(-]*(?P<after>{degree})\b(?! ?¤)\)?|(?P<bare>¤))"
        )
        found, position = [], place + 1
        while match := item.match(outline, position, place + REACH):
            side = match.start(
                "first" if match["first"] else "second" if match["second"] else "bare"
            )
            found.append((match["before"] or match["after"], sides[side]))
            position = match.end()
        # In "cataract OD, mild OS drusen", the second degree is another finding's.
        if re.match(r"[ :]*(?:\w+ )?§", outline[position : position + REACH]):
            found = found[:-1]
        if len(found) < 2 or not any(adjective for adjective, _ in found[1:]):
            return []
        return [
            replace(
                mention,
                finding=grades.get(word, wording.name) if word else mention.finding,
                sides=own,
            )
            for word, own in found
        ]

    def _graded(self, wording: _Found, outline: str, place: int) -> str:
        """The name of its grade, if an adjective beside it gives one."""
        if not (grades := self.grades.get(wording.name)):
            return wording.name
        adjectives = _any_of(grades)
        match = (
            re.search(f"({adjectives})", wording.gap)
            or re.search(f"{_EDGE}(?<!不)({adjectives}){_GRADE_BEFORE}", outline[:place][-REACH:])
            or re.match(_GRADE_AFTER.format(adjectives), outline[place + 1 : place + REACH])
        )
        return grades[match[1]] if match else wording.name


def _assign_sides(
    outline: str, named: Mapping[int, re.Match[str]], heading: Sides
) -> tuple[dict[int, Sides], Sides]:
    """The sides of each finding and side in an outline, and the heading for the next sentence.

    A side before its findings holds until another is named. One that follows them ("PVD OS") and
    an adjective ("bilateral drusen") hold for the rest of their sentence.
    """
    sides: dict[int, Sides] = {}
    current, unsided = heading, []
    waiting: list[int] = []  # this clause's findings since its last side
    led = leading = False  # whether a side has led this sentence, and this clause
    for mark in re.finditer(f"[{FINDING}{SIDE},]", outline):
        place = mark.start()
        if mark[0] == ",":
            waiting, leading = [], False
        elif mark[0] == FINDING:
            sides[place] = current
            waiting.append(place)
            unsided += [] if led else [place]
        else:
            word, clause = named[place], outline[place + 1 : place + REACH].partition(",")[0]
            sides[place] = current = sides_of(word, current)
            is_adjective = word[0].lower() in ("left", "right", "bilateral") and FINDING in clause
            is_chinese = bool(HAN.match(word[0]))
            opens = clause.startswith(":") or (
                FINDING in clause and (is_adjective or is_chinese or leading or not waiting)
            )
            if (waiting and _FOLLOWS.search(outline[:place][-10:])) or not opens:
                owners = unsided if not heading or not waiting else []
                owners = [*owners, *waiting[leading and len(waiting) > 1 :]]
                sides |= dict.fromkeys(owners, current)
                heading = heading if owners or FINDING in outline[:place] else current
            else:
                heading, leading = heading if is_adjective else current, True
            waiting, unsided, led = [], [], True
    return sides, heading


def _echoes(
    mention: Mention, outline: str, place: int, sides: Mapping[int, Sides]
) -> Iterator[Mention]:
    """The other eye's answer, in a clause that leaves the finding out: "absent OD, present OS"."""
    clause, comma, rest = outline[place + 1 : place + REACH].partition(",")
    echo = comma and FINDING not in clause and _ELLIPSIS.fullmatch(rest.partition(",")[0])
    if echo and (status := _ANSWERS.get(echo["after"] or echo["before"])):
        yield replace(
            mention, status=status, sides=sides[outline.index(SIDE, place + len(clause) + 1)]
        )


def _any_of(wordings: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(wordings, key=len, reverse=True))) or "(?!)"


def _with_gap(wording: str) -> str:
    first, _, last = wording.partition(GAP)
    return re.escape(first.strip()) + _GAP + re.escape(last.strip())
