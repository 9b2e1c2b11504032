"""The score by which epochs, thresholds and trials are chosen."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from eyescribe.recipes.schema import Recipe


class Objective(NamedTuple):
    key: str
    label: str
    output: str
    """What the model makes for a record."""

    @property
    def constant(self) -> str:
        return f"one constant {self.output}"

    def of(self, scores: Mapping[str, Any]) -> float:
        return scores[self.key]


BLEU4 = Objective("bleu4", "BLEU-4", "report")
MICRO_F1 = Objective("micro_f1", "micro-F1", "set of keywords")
OBJECTIVES = {objective.key: objective for objective in (BLEU4, MICRO_F1)}


def objective_of(recipe: Recipe) -> Objective:
    return BLEU4 if recipe.traits.writes else MICRO_F1
