"""The score by which epochs, thresholds and trials are chosen."""

from collections.abc import Mapping
from typing import Any, NamedTuple

TIE = 1e-6


class Objective(NamedTuple):
    key: str
    label: str
    output: str
    """What the model makes for a record."""
    then: str | None = None
    """A second score. At the default weight, it only decides between equals."""
    weight: float = TIE

    @property
    def constant(self) -> str:
        return f"one constant {self.output}"

    def of(self, scores: Mapping[str, Any]) -> float:
        return scores[self.key]

    def rank(self, scores: Mapping[str, Any]) -> float:
        """Higher is better. It is one number, since Ray Tune takes no more."""
        return self.of(scores) + (self.weight * scores[self.then] if self.then else 0)


BLEU4 = Objective("bleu4", "BLEU-4", "report")
MICRO_F1 = Objective("micro_f1", "micro-F1", "set of keywords")
HEAD_F1 = MICRO_F1._replace(then="macro_f1", weight=1)
"""Of a findings head that a decoder will write from."""
FINDING_F1 = Objective("finding_f1", "finding F1", "set of findings", then="bleu4")
STATEMENT_F1 = Objective("statement_f1", "statement F1", "report", then="bleu4")
OBJECTIVES = {own.key: own for own in (BLEU4, MICRO_F1, FINDING_F1, STATEMENT_F1)}


def rule_name(key: str) -> str:
    return OBJECTIVES[key].label if key in OBJECTIVES else key.replace("_", " ")
