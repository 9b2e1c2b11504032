"""Finding the files that a table names, inside the image folder and nowhere else."""

import os
import unicodedata
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from eyescribe_data.errors import InputError


class ImageFolder:
    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise InputError(f"There is no image folder {path}. Pass the right one with --images.")
        self.path, self.root = path, path.resolve()
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, name: str) -> Path:
        """Under `root`. As on Windows, either slash will do, and case does not matter."""
        written = PureWindowsPath(name)
        readings = [written.parts]
        if written.drive:  # it is from another machine, so only its end can apply here
            readings = [written.parts[start:] for start in range(1, len(written.parts))]
        for parts in readings:
            with suppress(OSError, ValueError, RuntimeError):  # not a possible file name
                path = self.root
                for part in parts:
                    path = self._child(path, part.replace("\\", "/"))
                real = path.resolve()
                if not real.is_relative_to(self.root):
                    raise InputError(
                        f"image {name} is not in {self.path}, but outside it. Copy it there, "
                        "or pass a folder that holds it with --images."
                    )
                if real.is_file():
                    return real
        raise InputError(
            f"image {name} is not in {self.path}. Pass the right folder with --images."
        )

    def _child(self, folder: Path, name: str) -> Path:
        if os.path.lexists(folder / name) or not folder.resolve().is_relative_to(self.root):
            return folder / name
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for entry in folder.iterdir():
                listing.setdefault(_folded(entry.name), []).append(entry.name)
        alike = self._listings[folder].get(_folded(name), [])
        return folder / (alike[0] if len(alike) == 1 else name)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
