"""Finding the image files that a table names."""

import os
import unicodedata
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from eyescribe_data.errors import InputError, shortened
from eyescribe_data.images import SUFFIXES

MAX_PATH_CHARACTERS, MAX_PATH_PARTS = 1000, 32


class ImageFolder:
    """It looks inside the image folder and nowhere else."""

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise InputError(f"There is no image folder {path}. Pass the right one with --images.")
        self.path, self.root = path, path.resolve()
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._written_as: dict[Path, PureWindowsPath] = {}

    def find(self, name: str) -> Path:
        """As on Windows, either slash will do, case does not matter, and a suffix may be hidden."""
        if len(name) > MAX_PATH_CHARACTERS or len(PureWindowsPath(name).parts) > MAX_PATH_PARTS:
            raise InputError(
                f"the path {shortened(name)} is past the limit of {MAX_PATH_CHARACTERS:,} "
                f"characters or {MAX_PATH_PARTS} parts. Shorten it."
            )
        written = PureWindowsPath(name)
        parts = written.parts
        if not written.drive and (file := self._at(parts, name)):
            return file
        # Of a path from another machine, only the end can apply here.
        foreign = written.anchor or parts[:1] == ("..",)
        for start in range(1, len(parts)):
            follows_the_folder = _folded(parts[start - 1]) == _folded(self.root.name)
            if (foreign or follows_the_folder) and (file := self._at(parts[start:], name)):
                if (other := self._written_as.setdefault(file, written)) != written:
                    raise InputError(
                        f"images {other} and {name} would both be {file}. Copy their folders too."
                    )
                return file
        raise InputError(
            f"image {name} is not in {self.path}. Pass the right folder with --images."
        )

    def _at(self, parts: tuple[str, ...], name: str) -> Path | None:
        with suppress(OSError, ValueError, RuntimeError):  # not a possible file name
            path = self.root
            for part in parts:
                path = self._child(path, part.replace("\\", "/"))
            if (real := path.resolve()).is_file():
                if real.is_relative_to(self.root):
                    return real
                raise InputError(
                    f"image {name} is not in {self.path}, but outside it. Copy it there, "
                    "or pass a folder that holds it with --images."
                )
        return None

    def _child(self, folder: Path, name: str) -> Path:
        if os.path.lexists(folder / name) or not folder.resolve().is_relative_to(self.root):
            return folder / name
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for entry in sorted(folder.iterdir()):
                stems = [entry.stem] if entry.suffix.lower() in SUFFIXES else []
                for spelling in (entry.name, *stems):
                    listing.setdefault(_folded(spelling), []).append(entry.name)
        if len(alike := self._listings[folder].get(_folded(name), [name])) > 1:
            raise InputError(f"image {name} could be {' or '.join(alike)}. Write the whole name.")
        return folder / alike[0]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
