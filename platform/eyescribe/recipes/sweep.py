"""A sweep, checked before any trial starts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

from eyescribe.recipes.loading import SWEEPS, override, parse_assignments, read_content, vary
from eyescribe.recipes.schema import Recipe
from eyescribe.recipes.search import Range, Search, SweepFile
from eyescribe_data.documents import parse
from eyescribe_data.errors import InputError

# Trials share the features, the vocabulary, the keyword predictor and the cluster.
SWEEPABLE = ("model.", "optimizer.", "train.", "decoding.", "keywords.drop", "keywords.swap")
MAX_COMBINATIONS = 10_000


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


def load_sweep(reference: str, assignments: Sequence[str] = ()) -> Sweep:
    """A key that `assignments` fix leaves the search space."""
    origin = f"Sweep {reference}"
    fixed = parse_assignments(assignments)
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
