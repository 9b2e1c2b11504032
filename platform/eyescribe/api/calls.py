"""What every function of the API does first."""

import inspect
import logging
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from pydantic import TypeAdapter, ValidationError

from eyescribe.settings import Settings, guard_this_process
from eyescribe.tracking.leases import close_abandoned_runs
from eyescribe_data.errors import InputError, printable

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
Files = str | Path | Sequence[str | Path]


def open_settings() -> Settings:
    """The user's settings. It first closes the runs of any command that was killed."""
    guard_this_process()
    show_progress()
    settings = Settings.from_environment()
    close_abandoned_runs(settings)
    return settings


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def show_progress() -> None:
    """Print progress on standard error, unless the program has set up logging for itself."""
    for package in ("eyescribe", "eyescribe_data"):
        logger = logging.getLogger(package)
        if not logger.hasHandlers():
            logger.addHandler(handler := logging.StreamHandler())
            handler.setFormatter(_Printable())
            logger.setLevel(logging.INFO)
            logger.propagate = False


def listed(given: str | Sequence[str] | None) -> list[str]:
    """An argument whose flag may be repeated."""
    return [given] if isinstance(given, str) else list(given or ())


def paths(given: Files | None) -> list[Path]:
    return [*map(Path, [given] if isinstance(given, str | Path) else given or ())]


def optional_path(given: str | Path | None) -> Path | None:
    return Path(given) if given else None


def checked(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Holds a function's arguments to their annotations, as the command line holds its flags."""
    signature = inspect.signature(function)

    @wraps(function)
    def call(*positional: Arguments.args, **named: Arguments.kwargs) -> Returned:
        given = signature.bind(*positional, **named)
        for name, value in given.arguments.items():
            kind: TypeAdapter[object] = TypeAdapter(signature.parameters[name].annotation)
            try:
                given.arguments[name] = kind.validate_python(value)
            except ValidationError as error:
                raise InputError(f"{name}: {error.errors()[0]['msg']}.") from None
        return function(*given.args, **given.kwargs)

    return call
