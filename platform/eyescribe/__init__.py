"""Train, compare and serve models that write ophthalmic reports."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eyescribe.api.calibration import calibrate
    from eyescribe.api.cross_validation import crossval
    from eyescribe.api.handover import export, register
    from eyescribe.api.importing import import_data
    from eyescribe.api.labels import dataset_audit, dataset_relabel
    from eyescribe.api.models import Predictor, compare, promote
    from eyescribe.api.scoring import evaluate
    from eyescribe.api.templates import dataset_template
    from eyescribe.api.training import train, tune
    from eyescribe_data import InputError

__all__ = [
    "InputError", "Predictor", "calibrate", "compare", "crossval", "dataset_audit",
    "dataset_relabel", "dataset_template", "evaluate", "export", "import_data", "promote",
    "register", "train", "tune",
]  # fmt: skip

_MODULES = {
    "InputError": "eyescribe_data",
    "import_data": "eyescribe.api.importing",
    "dataset_template": "eyescribe.api.templates",
    **dict.fromkeys(("train", "tune"), "eyescribe.api.training"),
    **dict.fromkeys(("Predictor", "compare", "promote"), "eyescribe.api.models"),
    "evaluate": "eyescribe.api.scoring",
    "crossval": "eyescribe.api.cross_validation",
    "calibrate": "eyescribe.api.calibration",
    **dict.fromkeys(("dataset_audit", "dataset_relabel"), "eyescribe.api.labels"),
    **dict.fromkeys(("export", "register"), "eyescribe.api.handover"),
}


def __getattr__(name: str) -> Any:
    # Each name is imported at its first use, so that `eyescribe --help` loads nothing heavy.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{_MODULES[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
