"""Train, compare and serve models that write ophthalmic reports."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eyescribe.predictor import Predictor

__all__ = ["Predictor"]


def __getattr__(name: str) -> Any:
    # On first use, so that the command line starts without torch.
    if name == "Predictor":
        return resolve_name("eyescribe.predictor:Predictor")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
