"""An explanation as data. The service's gateway reads this without torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Word:
    word: str
    start: int
    """Its place in the report, in characters."""
    probability: float
    patches: list[list[list[float]]] | None
    """(image, row, column), over the whole image."""
    keywords: dict[str, float]
    arteries: dict[str, float]


@dataclass(frozen=True)
class Explanation:
    report: str
    """As the decoder wrote it, before a draft's blanks and its record's eye."""
    keywords: list[str]
    keyword_source: str | None
    keyword_weights: dict[str, float]
    """The mean over the words, as is the next."""
    artery_weights: dict[str, float]
    words: list[Word]
