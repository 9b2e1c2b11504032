"""Every model by name. A model listed here gets every recipe, command and generic test."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from eyescribe_models.config import ModelConfig

if TYPE_CHECKING:
    from eyescribe_models.generator import Generator

# Named rather than imported, so that a recipe can be checked without loading torch.
_MODELS = {
    "cmn": "eyescribe_models.cmn:CMN",
}


def list_models() -> list[str]:
    return list(_MODELS)


def build_model(config: ModelConfig, *, channels: int, classes: int) -> "Generator":
    """A new generator that reads patches of `channels` features and writes ids below `classes`."""
    return resolve_name(_MODELS[config.name])(config, channels, classes)
