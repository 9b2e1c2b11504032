"""Making a text state exactly the findings that were decided on."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from eyescribe_data.findings.lexicon import NO_FINDING
from eyescribe_data.findings.reader import Reader
from eyescribe_data.text import Language

IMPRESSION: dict[Language, str] = {"en": "Impression:", "zh": "提示："}

_SENTENCES = re.compile(r"(?<=[。；;!\n])|(?<=\.)(?!\d)")
_CLAUSES = re.compile(r"[,，]")


def impression(findings: Collection[str], language: Language) -> str:
    """The sentence that states these and nothing else."""
    names = sorted(findings) or [NO_FINDING[language]]
    return f"提示：{'；'.join(names)}。" if language == "zh" else f"Impression: {'; '.join(names)}."


def state_exactly(text: str, findings: Collection[str], language: Language, read: Reader) -> str:
    """Takes out what states another finding or denies one of these, and adds what it lacks."""
    wanted = set(findings)
    stated = read(text).keys()
    if text and stated == wanted:
        return text

    def is_wrong(part: str) -> bool:
        denied = {mention.finding for mention in read.mentions(part) if not mention.is_stated}
        return bool(read(part).keys() - wanted or denied & (wanted - stated))

    kept = []
    for sentence in _SENTENCES.split(text):
        if not is_wrong(sentence):
            kept.append(sentence)
        elif wanted & read(sentence).keys():
            clauses = (c for c in _CLAUSES.split(sentence.rstrip(".;!。；")) if not is_wrong(c))
            comma, stop = "，。" if language == "zh" else ",."
            if rest := comma.join(clauses).strip():
                kept.append(" " * (language == "en") + rest[0].upper() + rest[1:] + stop)
    text = "".join(kept).strip()
    if (missing := wanted - read(text).keys()) or not text:
        stop, space = ("。", "") if language == "zh" else (".", " ")
        text = text and text.rstrip(",;.，；。") + stop + space
        text += impression(missing, language)
    return text if read(text).keys() == wanted else impression(wanted, language)


class Templates:
    """The rival of a decoder: for any findings, one training report that states them."""

    def __init__(
        self,
        reports: Sequence[str],
        language: Language,
        read: Reader,
        typical: Callable[[list[str]], str],
    ) -> None:
        """`typical` picks one of the reports that state the same findings."""
        self.language, self.read, self.typical = language, read, typical
        self.reports: dict[frozenset[str], list[str]] = defaultdict(list)
        for report in reports:
            self.reports[frozenset(read(report))].append(report)

    def fill(self, findings: Collection[str]) -> str:
        """A typical report with just these findings. If there is none, the nearest is mended."""
        nearest = min(self.reports, key=lambda stated: len(stated.symmetric_difference(findings)))
        text = self.typical(self.reports[nearest])
        return state_exactly(text, findings, self.language, self.read)
