"""Every key of a sweep's own section."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from eyescribe.recipes.schema import Recipe
from eyescribe_data.documents import Section


class Range(Section):
    low: int | float
    high: int | float
    """Included. Two whole numbers give whole numbers."""
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 on a log scale")
        return self


class Search(Section):
    space: dict[str, Annotated[list[object], Field(min_length=1)] | Range]
    """By recipe key: a list of values, or `{low, high, log}`."""
    grid: bool = False
    """Try every combination, instead of letting Optuna choose."""
    trials: PositiveInt = 8
    """How many Optuna tries."""
    max_concurrent: PositiveInt | None = None
    """By default as many as the cluster fits."""
    early_stopping: bool = True
    """Let ASHA stop trials that lag."""
    grace_epochs: PositiveInt = 4
    """The first epoch at which it may."""
    reduction_factor: float = Field(default=2, gt=1)
    """One trial in this many goes on at each comparison."""
    seed: NonNegativeInt = 0
    """Seeds Optuna."""


class SweepFile(Recipe):
    sweep: Search
