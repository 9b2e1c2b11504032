"""Cutting a report into clauses, each with its place in the report's layout."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from eyescribe_data.findings.blanks import BLANK, guesses, masked
from eyescribe_data.findings.notes import without_notes
from eyescribe_data.findings.sides import MENTIONED_SIDE, Sides, sides_of
from eyescribe_data.record import Eye
from eyescribe_data.statements.meaning import Meaning, meaning_of
from eyescribe_data.text import HAN, Language, normalise, unsegmented

Start = Literal["clause", "sentence", "line", "paragraph"]
"""What a clause begins. Each is a larger break than the one before."""
Kind = Literal["finding", "impression", "advice", "history"]

LIST_ITEM_WORDS = 4
_HEADINGS: dict[Kind, str] = {
    "impression": r"impressions?|conclusions?|diagnos[ie]s|assessment|opinion|summary|dx"
    r"|(?:超声|检查|影像|初步)?(?:提示|印象|诊断|结论)(?:意见)?",
    "advice": r"advice|plan|recommendations?|management|follow[- ]?up|action|outcome"
    r"|建议|处理(?:意见)?|随访",
    "history": r"(?:\w+ )?history|hx|indications?|clinical (?:details|information)|complaint"
    r"|\w{0,2}史|主诉",
    "finding": r"findings?|description|(?:超声|检查|影像)?(?:所见|描述|表现)",
}
_CUES: dict[Kind, str] = {
    "advice": r"(?:please |urgent(?:ly)? |routine )?(?:refer|review|recall|repeat|follow[- ]?up"
    r"|recommend|advis|return|rescreen|discharge)|.*\b(?:recommended|advised)\b|.*(?:建议|复查|随访|转诊)",
    "impression": r"(?:which is |this is )?(?:suggest|indicat|consistent with|in keeping with)"
    r"|consideration|.*\bsuspected$|提示|考虑|表明|符合",
}
_WRAPPED = re.compile(r"(?<=[^\n]{50}[a-z,]) *\n *(?=[a-z][^:\n]{20})")
_BULLET = re.compile(r"(?:^|(?<=[。；;：:])|(?<=[.:] )) *(?:[-•*·] |\d{1,2}[.)、）](?!\d) *|[①-⑩])")
_SENTENCE_END = re.compile(
    r"(?<!\bvs)(?<!\bapprox)(?<!\bDr)(?<!\be\.g)(?<!\bO\.[DSU])\.(?!\d|[DSU]\b|g\.)|[;!。；！]"
)
_COMMA = re.compile(r"(?:,(?!(?<=\d,)\d)|，)(?![^()（）]{0,60}[)）])")
_LABEL = re.compile(r"([^:：,，]{1,30}[:：])(?!(?<=\d:)\d) *")
_VERB = re.compile(
    r"\b(?:is|are|was|were|has|have|can|cannot|appears?|shows?|presents|displays?|exhibits?"
    r"|remains?|seems?|should|reveals?|measures?)\b"
)
_DEPENDENT = re.compile(
    r"(?:with|without|but|though|although|albeit|while|which|as|accompanied|making|measuring"
    r"|suggesting|indicating|suggestive|indicative|consistent|due)\b"
)
_PLACED = re.compile(r"\[(?:side|侧别)\]|[双两]侧")
_SEEN_AT = re.compile(r"\[(?:position|位置)\]|(?:\[侧别\]|双侧).*(?:见|探及)")
_MEASURED = re.compile(r"\[(?:size|大小)\]")
_JOINT = re.compile(r"\b(?:and|n?or)\b")
_LEADING = re.compile(
    r"(?i)^(?:(?:and|however|also|additionally|while|overall$)\b|然而|此外|且)\s*"
)


class Clause(NamedTuple):
    written: str
    text: str
    """The same, with a blank for each side and measurement."""
    meaning: Meaning
    heading: str
    """The heading that it stands under, with a line break if that had a line of its own."""
    starts: Start
    kind: Kind

    @property
    def is_lesion(self) -> bool:
        """Whether it tells of something seen in one place, so another may be beside it."""
        return not self.meaning.is_normal and is_seen_at(self.text)

    @property
    def may_lead(self) -> bool:
        """Whether it begins a sentence or names a place, so the next clauses may describe it."""
        is_placed = self.meaning.has_subject and bool(_PLACED.search(self.text))
        return is_placed or (
            self.starts != "clause" and (self.meaning.has_subject or bool(self.heading))
        )


def heading_key(heading: str) -> str:
    return normalise(heading).strip(": \n").lower()


def section_key(heading: str) -> str:
    """What headings that mean the same share: "Conclusion" gives "impression", "Findings" none."""
    kind = _kind_of_heading(heading)
    return "" if kind == "finding" else kind or heading_key(heading)


def kind_of(heading: str, clause: str = "") -> Kind:
    """Whether a clause describes, concludes, advises or recalls, by its heading or its words."""
    cued = (kind for kind, cue in _CUES.items() if re.match(cue, clause, re.IGNORECASE))
    headed = _kind_of_heading(heading) or "finding"
    return next(cued, headed) if headed in ("finding", "impression") else headed


@lru_cache(maxsize=2**12)
def _kind_of_heading(heading: str) -> Kind | None:
    key = heading_key(heading)
    return next((kind for kind, words in _HEADINGS.items() if re.fullmatch(words, key)), None)


def is_seen_at(clause: str) -> bool:
    """Whether a clause with blanks says where something was seen."""
    return bool(_SEEN_AT.search(clause))


def is_sentence(clause: str) -> bool:
    """Whether an English clause could stand alone, as it has a verb and hangs on no other."""
    return bool(_VERB.search(clause)) and not is_dependent(clause)


def as_sentence(clause: str) -> str:
    """An English clause as it begins a sentence: "a faint haze" gives "There is a faint haze"."""
    if re.match("[Aa]n? ", clause) and not _VERB.search(clause):
        return f"There is a{clause[1:]}"
    return clause[:1].upper() + clause[1:]


def is_dependent(clause: str) -> bool:
    return bool(_DEPENDENT.match(clause))


def labels_in(report: str) -> set[str]:
    """The keys of whatever stands before a colon, and so may be a heading of a form."""
    sentences = (part for line in report.splitlines() for part in _SENTENCE_END.split(line))
    pieces = (piece.strip() for sentence in sentences for piece in _COMMA.split(sentence))
    labels = (_LABEL.match(_without_eye(piece)) for piece in pieces)
    return {heading_key(label[1]) for label in labels if label}


def opening_of(report: str, language: Language) -> str:
    """How a report names its eye at the start, such as "[eye]. ". Empty if it does not."""
    report = report.strip()
    lead = report[: len(report) - len(_without_eye(report))]
    return masked(re.sub(r"[^\S\n]+", " ", lead), language)


def _without_eye(text: str) -> str:
    """The text after a leading eye that stands alone, as in "Right eye: …" or "Eye: left"."""
    start = label.end() if (label := re.match(r"(?i)(?:eye|side|眼别) *[:：] *", text)) else 0
    side = MENTIONED_SIDE.match(text, start)
    end = side and re.match(r" *(?:[:：.。,，]\s*|\n\s*|$)", text[side.end() :])
    return text[side.end() + end.end() :] if side and end else text


def clauses_of(
    report: str, language: Language, headings: Collection[str] = (), eye: Eye | None = None
) -> list[Clause]:
    """A report's clauses, without those that are only about the other eye than `eye`.

    `headings` are the keys of the form's own. Any other label stays part of its clause.
    """
    clauses: list[Clause] = []
    heading = ""
    starts: Start = "sentence"
    eyes: Sides = frozenset()
    for start, piece, ends_line in _pieces(report):
        starts = larger(starts, start)
        if start in ("line", "paragraph") and not heading.endswith("\n"):
            heading = ""
        if (rest := _without_eye(piece)) != piece:
            eyes, piece = _sides(piece.removesuffix(rest), eyes), rest
        label = _LABEL.match(piece)
        if label and (heading_key(label[1]) in headings or _kind_of_heading(label[1])):
            piece = piece[label.end() :]
            heading = label[1] + "\n" * (ends_line and not piece)
            eyes = frozenset() if _kind_of_heading(heading) == "impression" else eyes
            if (rest := _without_eye(piece)) != piece:
                eyes, piece = _sides(piece.removesuffix(rest), eyes), rest
        elif ends_line and start != "clause" and _kind_of_heading(piece):
            heading, piece = f"{piece}\n", ""
        own = _sides(piece, eyes)
        # A side that leads its clause holds for the next ones too.
        eyes = own if MENTIONED_SIDE.match(piece) else eyes
        written, text = _cleaned(piece, language)
        is_of_this_eye = not (eye and own and eye not in own)
        if (meaning := meaning_of(text)) or (BLANK.search(text) and heading):
            if is_of_this_eye:
                kind = kind_of(heading, text)
                clauses.append(Clause(written, text, meaning, heading, starts, kind))
            starts = "clause"
        elif clauses and starts == "clause" and is_of_this_eye and _MEASURED.search(text):
            # "Measuring 4 mm" says nothing by itself, and so belongs to the clause before it.
            last, comma = clauses.pop(), "，" if language == "zh" else ", "
            clauses.append(
                last._replace(written=last.written + comma + written, text=last.text + comma + text)
            )
    return clauses


def larger(*starts: Start) -> Start:
    order: tuple[Start, ...] = ("paragraph", "line", "sentence", "clause")
    return next(start for start in order if start in starts)


def _sides(piece: str, last: Sides) -> Sides:
    named = [sides_of(side, last) for side in MENTIONED_SIDE.finditer(piece)]
    return frozenset().union(*named) if named else last


@lru_cache(maxsize=2**16)
def _cleaned(piece: str, language: Language) -> tuple[str, str]:
    written = _LEADING.sub("", " ".join(piece.split()))
    return written, masked(written, language)


def _pieces(report: str) -> Iterator[tuple[Start, str, bool]]:
    """The text between punctuation marks, with what it begins and whether it ends its line."""
    text = _WRAPPED.sub(" ", unsegmented(without_notes(report)).replace("\r\n", "\n").strip())
    starts: Start = "sentence"
    for line in text.split("\n"):
        sentences = (one.strip() for one in _SENTENCE_END.split(_BULLET.sub("", line)))
        pieces = [(n, piece) for one in sentences if one for n, piece in enumerate(_split(one))]
        for place, (number, piece) in enumerate(pieces):
            start: Start = "clause" if number else "sentence" if place else starts
            yield start, piece, place == len(pieces) - 1
        starts = "line" if pieces else "paragraph"


def _split(sentence: str) -> list[str]:
    """A sentence's clauses. A list stays whole, so that no item loses its verb or its denial."""
    pieces = [piece for piece in map(str.strip, _COMMA.split(sentence)) if piece]
    # What stands before a colon is a clause of its own if it tells of the patient.
    if pieces and (label := _LABEL.match(pieces[0])) and _is_of_the_patient(label[1]):
        pieces[:1] = filter(None, [label[1][:-1], pieces[0][label.end() :]])
    if HAN.search(sentence):  # 扫查 only says what was examined, and the next clause what was seen
        return "\n".join(pieces).replace("扫查\n", "扫查，").splitlines()
    clauses: list[str] = []
    listing = False
    for number, piece in enumerate(pieces):
        rest = pieces[number : number + 8]
        if clauses and _continues(clauses[-1], rest, listing):
            clauses[-1] += f", {piece}"
            listing = not _JOINT.search(piece)
        else:
            clauses.append(piece)
            listing = False
    return clauses


def _is_of_the_patient(label: str) -> bool:
    return not _kind_of_heading(label) and bool({"sex", "history"} & {*guesses(label, None)})


def _continues(clause: str, rest: list[str], listing: bool) -> bool:
    """Whether the first of `rest` is an item of a list that `clause` has begun."""

    def is_bare(piece: str) -> bool:
        words = re.sub(r"^(?:and|n?or) ", "", piece)
        has_more = _VERB.search(words) or is_dependent(words) or meaning_of(words).marks
        return len(words.split()) <= LIST_ITEM_WORDS and not has_more

    if listing and _JOINT.search(" ".join(rest[0].split()[:LIST_ITEM_WORDS])):
        return True
    if "no" in meaning_of(clause).marks and not _VERB.search(clause):
        ends_in_or = any(re.search(r"\bn?or\b", piece) for piece in rest)
        return is_bare(rest[0]) or (ends_in_or and "no" not in meaning_of(rest[0]).marks)
    # "The disc, vessels, and macula are clear" has its verb at the end.
    waits = not (_VERB.search(clause) or meaning_of(clause).marks or _LEADING.match(clause))
    last = next((piece for piece in rest if not is_bare(piece) or _JOINT.search(piece)), "")
    is_list = bool(_JOINT.search(" ".join(last.split()[:LIST_ITEM_WORDS])))
    return is_list and (is_bare(rest[0]) or (waits and not _kind_of_heading(clause.split(":")[0])))
