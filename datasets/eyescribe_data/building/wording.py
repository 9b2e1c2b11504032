"""Dropping what an image cannot show, and writing abbreviations out."""

import re
from collections.abc import Mapping
from pathlib import Path

from eyescribe_data.documents import Document, parse, read_yaml
from eyescribe_data.findings import Wording
from eyescribe_data.text import Language, normalise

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
