"""A clinical report to one de-identified text for each eye.

Only what stands under the headings of its description and finding is kept, which removes most
identifiers by itself. That text is divided between the eyes; where no side is stated, both are
meant. Sizes, which no image shows, are dropped, and abbreviations are written out.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from eyescribe_data.building import doppler
from eyescribe_data.building.typed_text import pdf_lines, typed
from eyescribe_data.documents import (
    ENCODING_REMEDY,
    Document,
    parse,
    read_bytes,
    read_text,
    read_yaml,
)
from eyescribe_data.errors import InputError
from eyescribe_data.fields import MAX_REPORT_CHARACTERS
from eyescribe_data.findings.lexicon import Wording
from eyescribe_data.findings.sides import BOTH, REMOVABLE_SIDE, Sides, sides_of
from eyescribe_data.images import open_image
from eyescribe_data.ocr import INSTALL_OCR, SURE, OcrReader, TextLine
from eyescribe_data.privacy.deidentify import Identity
from eyescribe_data.record import EYES, Eye
from eyescribe_data.text import HAN, Language, normalise

Kind = Literal["description", "finding"]

_HEADINGS = (
    r"[\[【]?(?:(?P<description>(?:超声|检查|影像|B超)?(?:描述|所见|表现)"
    r"|(?:ultrasound )?description|findings)"
    r"|(?P<finding>(?:超声|检查|影像|B超)?(?:提示|诊断(?:意见|结论)?|印象|结论)"
    r"|(?:ultrasound )?(?:finding|diagnosis)|impression|conclusion))"
    r" *(?:[\]】] *:?|:|$)"
)
_HEADING = re.compile(rf"(?:^|(?<=[。.;])) *{_HEADINGS}", re.IGNORECASE)
FOOTER = re.compile(
    r"(?:检查|报告|诊断|审核|申请|送检|会诊|记录|录入|操作)(?:医[师生]|者|员|日期|时间)"
    r"|(?:医[师生]|签[名字]|日期|地址|备注) *:|[本此]报告|仅供临床"
    r"|\b(?:physician|doctor|sonographer|(?:report )?date|address|signature) *:"
    r"|\b(?:signed|reported|reviewed) by\b",
    re.IGNORECASE,
)
_ECHOES = re.compile("回声|玻璃体内|球壁|echo", re.IGNORECASE)
_NEW_ITEM = re.compile(rf"\(?\d\d?[.、)](?!\d)|{REMOVABLE_SIDE.pattern}", re.IGNORECASE)
NO_HEADING = "It has no heading such as 超声描述 or Impression."
UNCLEAR_BREAK = "It is unclear whether a line goes on in the next."
WRAP_WIDTH = 14
"""No shorter line is taken as wrapped."""
FULL = (0.8, 0.6)
"""The share of the longest line from which one was surely wrapped, and perhaps."""
_ITEM_NUMBER = re.compile(
    r"(?:^|(?<=[。;:])|(?<=\.) ) *\(?\d\d?[.、)](?!\d)|(?<![\d.])\d\d?[.、](?=[\u4e00-\u9fff])"
)
_SENTENCE_END = re.compile(r"[。;!]|(?<!approx)\.(?!\d)")
_COMMA = re.compile(r",(?!\d)|(?<!\d),|(?<![左右])(?<![左右]眼)[ 、](?=[左右双]眼)")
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

ABBREVIATIONS = Path(__file__).parent / "abbreviations.yaml"

_NUMBER = r"\d+(?:[.,]\d+)?"
_UNIT = r"(?:[mcuμ]m[23]?(?![a-z/])|[毫厘]米)"
_SIZE = re.compile(
    r"(?:大小|范围|直径|最大径|面积|[厚高长宽深]度?"
    r"|\b(?:(?:that |which )?measur(?:ing|es)|sized?|of|is"
    r"|(?:with an? )?(?:diameter|height) of)\b)?"
    r" *(?:分别)?(?:约为?|为|达|\b(?:approximately|approx\.?|about|up to))? *:? *"
    rf"(?<![\d.])(?:{_NUMBER} *{_UNIT}? *[x×*~-] *){{0,3}}"
    rf"(?:{_NUMBER} *{_UNIT}|{_NUMBER} *[x×*] *{_NUMBER}(?![\d.]| *[x×*]| *{_UNIT}))"
    r"(?:左右|大小)?的?(?: (?:in (?:size|diameter|height|length)|thick|high|long|wide)\b)?",
    re.IGNORECASE,
)
# What is left of a clause that did nothing but measure.
_MEASURED = re.compile(
    r"(?:其|该|较?大者|最|病[灶变]|眼轴|轴|前房|基底部?|隆起|距离?.{0,6}|\W"
    r"|the|it|lesion|mass|axial|axis|length|height|thickness|base|size|and)*+",
    re.IGNORECASE,
)

# A sentence with none of these is no finding, and may be a signature or an address.
CLINICAL = re.compile(
    "眼|球|体|膜|回声|透声|光[点团带斑]|血|见|探及|异常|正常|动度|运动|混浊|浑浊|脱|肿|视|腔|壁|信号|建议|术"
    "|占位|异物|硅油|机化|钙化|隆起|边界|形态|前房|黄斑|白内障|临床|复查|随[访诊]|[CP]?DFI|PW"
    "|vitre|retin|choroi|scler|echo|globe|eye|ocular|lens|wall|membran|flow|signal|normal|mass"
    "|detach|opaci|ha?emorrh|lesion|disc|nerve|macul|pole|ax[ie]|staphyl|mobil|movement|reflect"
    "|orbit|chamber|oil|foreign|calci|follow|recommend|cataract|float|band|clear|unremarkable",
    re.IGNORECASE,
)
_FULL_WIDTH = str.maketrans(":?", "：？")
# A clock position is part of a finding. Another number is a size or an id that slipped through.
_STRAY_NUMBER = re.compile(r"\d(?![\d:~至-]* ?(?:点|时|o'?clock))")


@dataclass
class Sections:
    texts: list[tuple[Kind, str]] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


def sections_of(lines: Sequence[TextLine]) -> Sections:
    sections = Sections()
    kind: Kind | None = None
    if not any(_HEADING.search(line.text) for line in lines):
        sections.doubts.append(NO_HEADING)
        kind = "description"
        sections.texts.append((kind, ""))
    longest, fullness = max((line.width for line in lines), default=0), 0.0
    for line in lines:
        headings = list(_HEADING.finditer(line.text))
        starts = [0, *(heading.end() for heading in headings)]
        ends = [*(heading.start() for heading in headings), len(line.text)]
        for heading, start, end in zip([None, *headings], starts, ends, strict=True):
            if heading:
                kind = "description" if heading["description"] else "finding"
                sections.texts.append((kind, ""))
            text, *footer = FOOTER.split(line.text[start:end].strip(), maxsplit=1)
            if kind and text:
                before = sections.texts[-1][1]
                joint, sure = _joint(before, text, fullness, kind)
                sections.texts[-1] = kind, before + joint + text
                if not sure:
                    sections.doubts.append(UNCLEAR_BREAK)
                if line.confidence < SURE:
                    sections.doubts.append("Some of its print is unclear.")
            # The form above the sections may name the eye that was examined. What follows may not.
            outside = " ".join([*footer, "" if kind else text])
            if _ECHOES.search(outside) or (sections.texts and REMOVABLE_SIDE.search(outside)):
                sections.doubts.append("It describes an eye outside its sections.")
            kind = None if footer else kind
        fullness = line.width / longest if line.width >= WRAP_WIDTH else 0
    return sections


def _joint(before: str, text: str, fullness: float, kind: Kind) -> tuple[str, bool]:
    """What a line break stands for, and whether that is sure. It decides whose eye `text` is."""
    if not before or (
        fullness and re.search(r"\d\.?$", before) and re.match(r"\d\d|\d[^.、]", text)
    ):
        return "", True
    space = " " if re.fullmatch("[A-Za-z,]", before[-1]) and before[-8:].isascii() else ""
    if before[-1] in ",、" or text[0] in ",。、)" or re.search(r"\([^)\n]*$", before):
        return space, True
    if before[-1] in "。.;:" or _NEW_ITEM.match(text) or fullness < FULL[1]:
        return "\n", True
    # Findings are often listed a line each, without full stops.
    if kind == "finding" and re.search(r"(?:\)|\d ?[mc]m)$", before):
        return "\n", True
    return space, fullness >= FULL[0] and (kind == "description" or text[0].islower())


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
        lasting = description or not REMOVABLE_SIDE.sub("", line).strip(" :")
        opened = False
        for sentence in _SENTENCE_END.split(_ITEM_NUMBER.sub(";", line.strip())):
            clauses = [c.strip() for c in _COMMA.split(sentence) if c.strip()]
            if not clauses:
                continue
            sides = heading
            if first := REMOVABLE_SIDE.match(clauses[0]):
                rest = clauses[0][first.end() :].lstrip()
                heading = sides_of(first) if rest[:1] in ("", ":") else None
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
        stated = {sides_of(match) for match in REMOVABLE_SIDE.finditer(clause)}
        rest = REMOVABLE_SIDE.sub(
            lambda match: f"眼{match['compound']}" if match["compound"] else "", clause
        )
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


def _unclaimed_between_eyes(history: list[Sides | None]) -> bool:
    """Such a report is written an eye at a time, so that sentence is hardly about both."""
    single = [n for n, sides in enumerate(history) if sides and sides != BOTH]
    return len({history[n] for n in single}) > 1 and None in history[single[0] : single[-1]]


def without_sizes(clause: str) -> str:
    """A crop has no scale, so a model could only invent them."""
    rest, count = _SIZE.subn(" ", clause)
    if count and _MEASURED.fullmatch(rest):
        return ""
    return re.sub(r"\( *\)", "", rest)


class Abbreviations(Document):
    en: Mapping[Wording, Wording] = {}
    zh: Mapping[Wording, Wording] = {}

    @classmethod
    def load(cls, path: Path) -> "Abbreviations":
        return parse(cls, read_yaml(path), str(path))

    def expand(self, text: str, language: Language) -> str:
        """Whole words in the case given, the longest first."""
        words = {normalise(short): full for short, full in getattr(self, language).items()}
        if not words:
            return text
        shorts = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
        text = re.sub(f"(?<![A-Za-z])(?:{shorts})(?![A-Za-z])", lambda m: words[m[0]], text)
        for full in words.values():  # it was "posterior vitreous detachment (PVD)"
            twice = rf"({re.escape(full)}) ?\({re.escape(full)}\)"
            text = re.sub(twice, r"\1", text, flags=re.IGNORECASE)
        return text


@dataclass
class Report:
    identity: Identity = field(default_factory=Identity)
    original: str = field(default="", repr=False)
    """As it was read, for the review page."""
    texts: dict[Eye, str] = field(default_factory=dict)
    measurements: dict[Eye, list[doppler.Measurement]] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ReportReader:
    export: Path
    reader: OcrReader | None
    encoding: str
    abbreviations: Abbreviations

    def __call__(self, pages: Sequence[str]) -> Report:
        try:
            lines = [line for page in pages for line in self._lines(self.export / page)]
        except InputError as error:
            return Report(doubts=[str(error)])
        return understand(lines, self.abbreviations)

    def _lines(self, page: Path) -> list[TextLine]:
        if page.suffix.lower() == ".txt":
            return typed(read_text(page, self.encoding, ENCODING_REMEDY))
        if page.suffix.lower() == ".pdf":
            return pdf_lines(read_bytes(page), self.reader.read if self.reader else None)
        if not self.reader:
            raise InputError(f"It is a picture, and was not read. {INSTALL_OCR}")
        return self.reader.read(open_image(page)[1])


def understand(lines: Sequence[TextLine], abbreviations: Abbreviations) -> Report:
    if sum(len(line.text) for line in lines) > MAX_REPORT_CHARACTERS:
        return Report(doubts=[f"It exceeds {MAX_REPORT_CHARACTERS:,} characters."])
    lines = [line._replace(text=plain_line(line.text)) for line in lines]
    original = "\n".join(line.text for line in lines)
    identity = Identity.in_text(original)
    sections = sections_of(lines)
    report = Report(identity, original, doubts=sections.doubts)
    # Any Chinese decides: Doppler values alone can outnumber a short report's characters.
    chinese = any(HAN.search(text) for _, text in sections.texts)
    language: Language = "zh" if chinese else "en"
    sentences: dict[Eye, list[list[str]]] = {eye: [] for eye in EYES}
    for kind, text in sections.texts:
        divided = divide(identity.remove(text), description=kind == "description")
        report.doubts += divided.doubts
        for eye in EYES:
            sentences[eye] += divided.sentences[eye]

    for eye in EYES:
        report.measurements[eye] = doppler.in_report(" ; ".join(map(" ".join, sentences[eye])))
        written = [_sentence(clauses, language, abbreviations) for clauses in sentences[eye]]
        written = list(dict.fromkeys(filter(None, written)))
        report.texts[eye] = ("" if language == "zh" else " ").join(written)
        report.doubts += [f"{s!r} may be no finding." for s in written if not CLINICAL.search(s)]
        report.doubts += [f"{s!r} holds a number." for s in written if _STRAY_NUMBER.search(s)]
        report.doubts += filter(None, [identity.doubt(report.texts[eye])])
    left, right = report.measurements.values()
    for measurement in [m for m in left + right if m in left and m in right]:
        measurement.doubt = "The report does not say which eye it is of."
    report.doubts = list(dict.fromkeys(report.doubts))
    return report


def plain_line(line: str) -> str:
    numbered = re.sub("[①-⑳]", ";", line.replace("\t", "  "))  # NFKC would make digits of them
    return normalise(numbered).strip()


def _sentence(clauses: list[str], language: Language, abbreviations: Abbreviations) -> str:
    kept = (" ".join(without_sizes(doppler.without_values(c)).split()) for c in clauses)
    kept = (clause.strip(":、 ") for clause in kept if re.search(r"\w", clause))
    if language == "zh":
        text = re.sub(r"(?<![A-Za-z]) | (?![A-Za-z])", "", "，".join(kept)).translate(_FULL_WIDTH)
    else:
        text = ", ".join(kept)
    text = abbreviations.expand(text, language)
    if not text:
        return ""
    end = "" if text[-1] in "?？" else "。" if language == "zh" else "."
    return text[0].upper() + text[1:] + end
