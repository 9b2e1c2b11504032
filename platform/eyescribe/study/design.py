"""What a study shows, and in which order each rater sees it."""

import hashlib
import secrets
from dataclasses import dataclass
from typing import Literal

from eyescribe.bundle import TrainingData
from eyescribe_data.documents import Document, Section
from eyescribe_data.text import UNKNOWN, Language, Tokenizer

Part = Literal["quality", "interpretability"]
Condition = Literal["generated", "true", "without_keywords", "with_keywords"]

CONDITIONS: dict[Part, tuple[Condition, Condition]] = {
    "quality": ("true", "generated"),
    "interpretability": ("without_keywords", "with_keywords"),
}
"""A part's difference is its second minus its first."""

# Interpretability shows which reports are generated, so it follows quality. A rater who has seen
# a report's keywords cannot forget them, so those come last.
_STAGES: dict[Condition, int] = {
    "true": 0,
    "generated": 0,
    "without_keywords": 1,
    "with_keywords": 2,
}


class Case(Section):
    id: str
    patient: tuple[str, str]
    true: str
    generated: str
    keywords: list[str]
    """Those that the report was written from."""


@dataclass(frozen=True)
class Item:
    """One screen."""

    token: str
    """Its name in the browser. Nothing can be learned from it without the study's secret."""
    case: Case
    part: Part
    condition: Condition

    @property
    def report(self) -> str:
        return self.case.true if self.condition == "true" else self.case.generated

    @property
    def keywords(self) -> list[str]:
        return self.case.keywords if self.condition == "with_keywords" else []


class Design(Document):
    name: str
    model: str
    dataset: TrainingData
    split: str
    language: Language
    seed: int
    parts: tuple[Part, ...]
    cases: list[Case]
    warnings: list[str]
    link: str
    """The part of the address that keeps others out."""
    secret: str
    """Never sent to a browser."""

    def items(self) -> list[Item]:
        return [
            Item(self._digest(case.id, condition), case, part, condition)
            for part in self.parts
            for condition in CONDITIONS[part]
            for case in self.cases
        ]

    def order_for(self, rater: str) -> list[Item]:
        """Their own random order, the same whenever they come back."""
        return sorted(
            self.items(),
            key=lambda item: (_STAGES[item.condition], self._digest(rater, item.token)),
        )

    def _digest(self, *parts: str) -> str:
        return hashlib.blake2b(repr(parts).encode(), key=self.secret.encode()).hexdigest()[:24]


def new_secret() -> str:
    return secrets.token_hex(16)


def in_one_style(report: str, tokenizer: Tokenizer) -> str:
    """As the model would print it: capitals, spacing and <unk> would give the source away."""
    return tokenizer.join(tokenizer.split(report.replace(UNKNOWN, " ")))
