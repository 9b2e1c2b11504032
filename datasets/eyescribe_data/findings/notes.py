"""What a draft says of itself: what was assessed, what is left open, and what was not checked.

These notes name findings without stating them, so whatever reads a report leaves them out.
"""

import re
from collections.abc import Sequence
from typing import Literal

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
Doubt = Literal["unexplained", "unsure", "unable"]
DOUBTS: dict[Doubt, dict[Language, str]] = {
    "unexplained": {
        "en": "Part of the image is unlike any healthy one that the model has seen, and no finding "
        "that it knows explains that. Please examine it.",
        "zh": "图像的一部分与模型见过的正常图像均不相似，且无法用其已知的所见解释，请人工检查。",
    },
    "unsure": {
        "en": "The model states no finding, but cannot rule one out. Please examine the image.",
        "zh": "模型未给出所见，但不能排除病变，请人工检查。",
    },
    "unable": {
        "en": "The model has not learned what health looks like, so this is no all-clear.",
        "zh": "模型尚未学会识别健康的图像，因此这不能作为排除病变的依据。",
    },
}
"""Why a record with no finding is referred all the same."""
OPEN_TOPIC = r"\[(?:check: |待填：)[^\[\]\n]{1,200}\]"

_SCOPE_NOTE = "|".join(
    [
        *(rf"{re.escape(start)}[^\n]*?(?:{re.escape(end)}|$)" for start, _, end in _SCOPE.values()),
        *map(re.escape, _NOTHING.values()),
        *(re.escape(text) for own in DOUBTS.values() for text in own.values()),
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
    """A draft's lines on what was assessed and what is in doubt, with their line breaks."""
    return "".join(re.findall(rf"\n?(?:{_SCOPE_NOTE})", draft))


def open_topic(name: str, language: Language) -> str:
    """The blank that stands for a topic which is left to the clinician."""
    return f"[待填：{name}]" if language == "zh" else f"[check: {name}]"


def without_notes(report: str) -> str:
    return _NOTE.sub("", report).rstrip() if _NOTE.search(report) else report
