"""Sending this process's EyeScribe to the other nodes, in place of the one that they have."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PACKAGES = ("eyescribe", "eyescribe_data", "eyescribe_models")


def package_folders() -> list[Path]:
    from importlib.util import find_spec  # importing the models would load torch

    return [Path(spec.origin or "").parent for name in PACKAGES if (spec := find_spec(name))]


@contextmanager
def shipping() -> Iterator[dict[str, Any]]:
    """A runtime environment. Without bytecode, equal source is one upload however often it runs."""
    with tempfile.TemporaryDirectory() as copy:
        bytecode = shutil.ignore_patterns("__pycache__")
        yield {
            "py_modules": [
                str(shutil.copytree(folder, Path(copy, folder.name), ignore=bytecode))
                for folder in package_folders()
            ]
        }


def shipped() -> dict[str, Any]:
    """For an actor that would not inherit it, as Serve's replicas do not."""
    import ray

    modules = ray.is_initialized() and ray.get_runtime_context().runtime_env.get("py_modules")
    return {"py_modules": modules} if modules else {}
