"""Train, compare and serve models that write ophthalmic reports."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eyescribe.api.calibration import calibrate
    from eyescribe.api.cross_validation import crossval
    from eyescribe.api.datasets import (
        dataset_build,
        dataset_example,
        dataset_export,
        dataset_list,
        dataset_source,
        dataset_stats,
    )
    from eyescribe.api.erasure import dataset_delete, dataset_withdraw
    from eyescribe.api.explanation import explain
    from eyescribe.api.handover import export, register
    from eyescribe.api.importing import import_data
    from eyescribe.api.labels import dataset_audit, dataset_relabel
    from eyescribe.api.models import Predictor, compare, promote
    from eyescribe.api.pilot import (
        pilot_import,
        pilot_summary,
        pilot_withdraw,
        user_add,
        user_list,
        user_revoke,
    )
    from eyescribe.api.prediction import predict
    from eyescribe.api.reader_studies import study_create, study_list, study_summary
    from eyescribe.api.scoring import evaluate
    from eyescribe.api.site import doctor, list_recipes, rollback
    from eyescribe.api.templates import dataset_template
    from eyescribe.api.texts import findings, score
    from eyescribe.api.training import train, tune
    from eyescribe_data import InputError

__all__ = [
    "InputError", "Predictor", "calibrate", "compare", "crossval", "dataset_audit",
    "dataset_build", "dataset_delete", "dataset_example", "dataset_export", "dataset_list",
    "dataset_relabel", "dataset_source", "dataset_stats", "dataset_template", "dataset_withdraw",
    "doctor", "evaluate", "explain", "export", "findings", "import_data", "list_recipes",
    "pilot_import", "pilot_summary", "pilot_withdraw", "predict", "promote", "register",
    "rollback", "score", "study_create", "study_list", "study_summary", "train", "tune",
    "user_add", "user_list", "user_revoke",
]  # fmt: skip

_FUNCTIONS = {
    "calibration": "calibrate",
    "cross_validation": "crossval",
    "datasets": "dataset_build dataset_example dataset_export dataset_list "
    "dataset_source dataset_stats",
    "erasure": "dataset_delete dataset_withdraw",
    "explanation": "explain",
    "handover": "export register",
    "importing": "import_data",
    "labels": "dataset_audit dataset_relabel",
    "models": "Predictor compare promote",
    "pilot": "pilot_import pilot_summary pilot_withdraw user_add user_list user_revoke",
    "prediction": "predict",
    "reader_studies": "study_create study_list study_summary",
    "scoring": "evaluate",
    "site": "doctor list_recipes rollback",
    "templates": "dataset_template",
    "texts": "findings score",
    "training": "train tune",
}
_MODULES = {name: f"eyescribe.api.{m}" for m, names in _FUNCTIONS.items() for name in names.split()}
_MODULES["InputError"] = "eyescribe_data"


def __getattr__(name: str) -> Any:
    # Each name is imported at its first use, so that `eyescribe --help` loads nothing heavy.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{_MODULES[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
