"""What a draft says of itself: what was assessed, what is left open, and what was not checked.

These notes name findings without stating them, so whatever reads a report leaves them out.
"""

import re
from collections.abc import Sequence

from eyescribe_data.text import Language

_SCOPE: dict[Language, tuple[str, str, str]] = {
    "en": ("The model assessed only: ", "; ", ". It looked for nothing else."),
    "zh": ("模型仅评估了：", "、", "。其他内容均未评估。"),
}
_NOTHING: dict[Language, str] = {
    "en": "The model assessed nothing in the images.",
    "zh": "模型未评估图像中的任何内容。",
}
UNCHECKED: dict[Language, str] = {
    "en": "The wording of this draft was not checked against the images.",
    "zh": "本草稿的措辞未与图像核对。",
}
OPEN_TOPIC = r"\[(?:check: |待填：)[^\[\]\n]{1,200}\]"

_SCOPE_NOTE = "|".join(
    [
        *(rf"{re.escape(start)}[^\n]*?(?:{re.escape(end)}|$)" for start, _, end in _SCOPE.values()),
        *map(re.escape, _NOTHING.values()),
    ]
)
_NOTE = re.compile(
    "|".join([_SCOPE_NOTE, *map(re.escape, UNCHECKED.values()), OPEN_TOPIC]), re.MULTILINE
)


def scope_note(assessed: Sequence[str], language: Language) -> str:
    """The sentences that say what a model judged from the images, and that it judged no more."""
    start, between, end = _SCOPE[language]
    return start + between.join(assessed) + end if assessed else _NOTHING[language]


def scope_of(draft: str) -> str:
    """A draft's line on what was assessed, with its line break. Empty if it has none."""
    found = re.search(rf"\n?(?:{_SCOPE_NOTE})", draft)
    return found[0] if found else ""


def open_topic(name: str, language: Language) -> str:
    """The blank that stands for a topic which is left to the clinician."""
    return f"[待填：{name}]" if language == "zh" else f"[check: {name}]"


def without_notes(report: str) -> str:
    return _NOTE.sub("", report).rstrip() if _NOTE.search(report) else report
