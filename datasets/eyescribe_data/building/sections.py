"""A report's description and finding, without the form around them.

Only what stands under those headings is kept, which removes most identifiers by itself.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from eyescribe_data.building.ocr import SURE, TextLine
from eyescribe_data.building.sides import SIDE

Kind = Literal["description", "finding"]

_HEADINGS = (
    r"[\[【]?(?:(?P<description>(?:超声|检查|影像|B超)?(?:描述|所见|表现)"
    r"|(?:ultrasound )?description|findings)"
    r"|(?P<finding>(?:超声|检查|影像|B超)?(?:提示|诊断(?:意见|结论)?|印象|结论)"
    r"|(?:ultrasound )?(?:finding|diagnosis)|impression|conclusion))"
    r" *(?:[\]】] *:?|:|$)"
)
_HEADING = re.compile(rf"(?:^|(?<=[。.;])) *{_HEADINGS}", re.IGNORECASE)
_FOOTER = re.compile(
    r"(?:检查|报告|诊断|审核|申请|送检|会诊|记录|录入|操作)(?:医[师生]|者|员|日期|时间)"
    r"|(?:医[师生]|签[名字]|日期|地址|备注) *:|[本此]报告|仅供临床"
    r"|\b(?:physician|doctor|sonographer|(?:report )?date|address|signature) *:"
    r"|\b(?:signed|reported|reviewed) by\b",
    re.IGNORECASE,
)
_ECHOES = re.compile("回声|玻璃体内|球壁|echo", re.IGNORECASE)
_NEW_ITEM = re.compile(rf"\(?\d\d?[.、)](?!\d)|{SIDE.pattern}", re.IGNORECASE)
WRAP_WIDTH = 14
"""No shorter line is taken as wrapped."""
FULL = (0.8, 0.6)
"""The share of the longest line from which one was surely wrapped, and perhaps."""


@dataclass
class Sections:
    texts: list[tuple[Kind, str]] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


def sections_of(lines: Sequence[TextLine]) -> Sections:
    sections = Sections()
    kind: Kind | None = None
    if not any(_HEADING.search(line.text) for line in lines):
        sections.doubts.append("It has no heading such as 超声描述 or Impression.")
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
            text, *footer = _FOOTER.split(line.text[start:end].strip(), maxsplit=1)
            if kind and text:
                before = sections.texts[-1][1]
                joint, sure = _joint(before, text, fullness, kind)
                sections.texts[-1] = kind, before + joint + text
                if not sure:
                    sections.doubts.append("It is unclear whether a line goes on in the next.")
                if line.confidence < SURE:
                    sections.doubts.append("Some of its print is unclear.")
            # The form above the sections may name the eye that was examined. What follows may not.
            outside = " ".join([*footer, "" if kind else text])
            if _ECHOES.search(outside) or (sections.texts and SIDE.search(outside)):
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
