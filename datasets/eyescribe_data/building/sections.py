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
    full = max(WRAP_WIDTH, 0.92 * max((line.width for line in lines), default=0))
    wrapped = False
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
                sections.texts[-1] = kind, before + _joint(before, text, wrapped) + text
                if line.confidence < SURE:
                    sections.doubts.append("Some of its print is unclear.")
            elif _ECHOES.search(text):
                sections.doubts.append("It describes echoes outside its sections.")
            kind = None if footer else kind
        wrapped = line.width >= full
    return sections


def _joint(before: str, text: str, wrapped: bool) -> str:
    if not before:
        return ""
    open_ended = wrapped and before[-1] not in "。.;" and not _NEW_ITEM.match(text)
    if not (open_ended or before[-1] in ",、" or text[0] in ",。、)"):
        return "\n"
    return " " if re.fullmatch(r"[A-Za-z,]", before[-1]) and before[-8:].isascii() else ""
