"""Whether a recipe can start from an earlier one's weights."""

from eyescribe.recipes.loading import flatten
from eyescribe.recipes.schema import Recipe
from eyescribe_data.errors import InputError

# These change no weight's meaning. Layers that the two switches add start afresh.
_FREE = {"dropout", "feature_dropout", "flow_dropout", "top_k", "keywords", "flow"}


def check_continues(recipe: Recipe, earlier: Recipe) -> None:
    new, old = flatten(recipe), flatten(earlier)
    fixed = {f"encoder.{k}": old[f"encoder.{k}"] for k in ("name", "image_size", "stages", "grid")}
    if recipe.traits.writes and earlier.traits.writes:
        keys = (f"model.{name}" for name in vars(recipe.model) if name not in _FREE)
        fixed |= {key: old[key] for key in keys}
    if recipe.has_keywords and earlier.has_keywords:
        section = "predictor" if recipe.traits.writes else "model"
        theirs = earlier.for_keywords().model
        fixed |= {f"{section}.name": theirs.name, f"{section}.feedforward": theirs.feedforward}
    if differing := {key: value for key, value in fixed.items() if new[key] != value}:
        settings = (f"--set {k}={'null' if v is None else v}" for k, v in differing.items())
        raise InputError(
            f"--init names a model of another shape. Train its recipe ({earlier.name}), "
            f"or add {' '.join(settings)}."
        )
