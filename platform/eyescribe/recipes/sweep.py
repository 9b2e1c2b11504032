"""A sweep: a recipe with a search space, checked before any trial starts."""

import math
from dataclasses import dataclass
from itertools import islice, product
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from eyescribe.recipes.loading import (
    SWEEPS,
    Overrides,
    override,
    parse_overrides,
    read_content,
    vary,
)
from eyescribe.recipes.schema import Recipe
from eyescribe_data.documents import Section, parse
from eyescribe_data.errors import InputError

# Trials share the features, the vocabulary, the keyword predictor and the cluster.
SWEEPABLE = ("model.", "optimizer.", "train.", "decoding.", "keywords.drop", "keywords.swap")
MAX_COMBINATIONS = 10_000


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


@dataclass(frozen=True)
class Sweep:
    recipe: Recipe
    search: Search

    @property
    def trials(self) -> int:
        return math.prod(map(len, self._edges())) if self.search.grid else self.search.trials

    def corners(self) -> list[Recipe]:
        """A recipe for each combination of listed values and ends of ranges."""
        return [
            vary(self.recipe, dict(zip(self.search.space, values, strict=True)))
            for values in islice(product(*self._edges()), MAX_COMBINATIONS)
        ]

    def _edges(self) -> list[list[Any]]:
        return [
            [values.low, values.high] if isinstance(values, Range) else values
            for values in self.search.space.values()
        ]


def load_sweep(reference: str, overrides: Overrides = ()) -> Sweep:
    """A key that `overrides` fix leaves the search space."""
    origin = f"Sweep {reference}"
    fixed = parse_overrides(overrides)
    file = parse(SweepFile, override(read_content(reference, SWEEPS), fixed), origin)
    space = {key: values for key, values in file.sweep.space.items() if key not in fixed}
    recipe = Recipe.model_validate(file.model_dump(exclude={"sweep"}))
    sweep = Sweep(recipe, file.sweep.model_copy(update={"space": space}))

    if not space:
        raise InputError(f"{origin} has nothing left to search. Use `eyescribe train` for one run.")
    if "keywords.thresholds" in space:
        raise InputError(
            f"{origin}: τ needs no trials of its own. List its values in keywords.thresholds, "
            "outside sweep.space, and every trial is scored at each."
        )
    corners = sweep.corners()  # raises on an unknown key, or on values that cannot go together
    if any(corner.traits != recipe.traits for corner in corners):
        raise InputError(
            f"{origin}: every trial must read keywords and flow just as the sweep's own `model` "
            "does. Run one sweep for each kind of model."
        )
    if recipe.text.vectors and space.keys() & {
        "model.name",
        "model.width",
        "model.embedding_width",
    }:
        raise InputError(f"{origin}: with text.vectors, the model and its widths cannot vary.")
    for key, values in space.items():
        if not key.startswith(SWEEPABLE):
            raise InputError(
                f"{origin}: {key} cannot vary between trials. Run one sweep for each value."
            )
        if sweep.search.grid and isinstance(values, Range):
            raise InputError(f"{origin}: a grid needs a list of values for {key}, not a range.")
    if sweep.trials > MAX_COMBINATIONS:
        raise InputError(
            f"{origin} has {sweep.trials:,} trials. The limit is {MAX_COMBINATIONS:,}."
        )
    return sweep
