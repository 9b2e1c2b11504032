"""Finding the image that a table's row names, however its path was written."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PureWindowsPath

from eyescribe_data.errors import InputError, shortened
from eyescribe_data.fields import split_named
from eyescribe_data.images import SUFFIXES
from eyescribe_data.record import Split

MAX_PATH_CHARACTERS, MAX_PATH_PARTS = 1000, 32


def walk(folder: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    """`os.walk` without the hidden folders, and those that macOS adds to an archive."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        yield parent, folders, names


def images_in(folder: Path) -> list[str]:
    """The paths of a folder's images, at any depth. A link out of it is listed as itself."""
    found, root = list[str](), folder.resolve()
    for parent, folders, names in walk(folder):
        paths = [Path(parent, n) for n in names if n[0] != "." and n.lower().endswith(SUFFIXES)]
        links = (path for name in folders if (path := Path(parent, name)).is_symlink())
        paths += (link for link in links if not link.resolve().is_relative_to(root))
        found += (path.relative_to(folder).as_posix() for path in paths)
    return sorted(found)


def split_in(name: str) -> Split | None:
    """The split that a file's or a folder's name has among its words."""
    splits = {split_named(word) for word in re.split(r"[\W_\d]+", name)} - {None}
    return splits.pop() if len(splits) == 1 else None


def split_of_path(path: str) -> Split | None:
    """The split that the innermost such folder of a path names."""
    return next(filter(None, map(split_in, reversed(path.split("/")[:-1]))), None)


class ImageFolder:
    """Finds the images that a table names, inside the image folder and nowhere else."""

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise InputError(f"There is no image folder {path}. Pass the right one with --images.")
        self.path, self.root = path, path.resolve()
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._written_as: dict[Path, PureWindowsPath] = {}

    def find(self, name: str, split: Split | None = None) -> Path:
        """The file that a cell names.

        As on Windows, either slash will do, case does not matter, and a suffix may be hidden.

        It may lie in any subfolder. Where several have the name, its row's `split` decides.
        """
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
        if not foreign and (paths := self._ending_in(name)):
            own = [path for path in paths if split and split_of_path(path) == split]
            if not own and split and all(map(split_of_path, paths)):
                raise InputError(
                    f"image {name} is in no folder of the {split} split. Copy it there."
                )
            if (paths := own or paths)[1:]:
                raise InputError(
                    f"image {name} could be {paths[0]} or {paths[1]}. Write its folder too, or "
                    f"choose one with --images {self.path / Path(paths[0]).parent}."
                )
            if file := self._at(tuple(paths[0].split("/")), name):
                return file
        raise InputError(
            f"image {name} is not in {self.path}. Pass the right folder with --images."
        )

    def has(self, name: str) -> bool:
        """Whether some image has that name, in whatever folder."""
        return _folded(PureWindowsPath(name).name) in self._by_name

    def _ending_in(self, name: str) -> list[str]:
        *folders, last = map(_folded, PureWindowsPath(name).parts or [""])
        paths = self._by_name.get(last, [])
        return [p for p in paths if _folded(p).split("/")[-len(folders) - 1 : -1] == folders]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in images_in(self.root):
            for spelling in {Path(path).name, Path(path).stem}:
                paths[_folded(spelling)].append(path)
        return paths

    def _at(self, parts: tuple[str, ...], name: str) -> Path | None:
        with suppress(OSError, ValueError, RuntimeError):  # not a possible file name
            path = self.root
            for part in parts:
                path = self._child(path, part.replace("\\", "/"))
            if (real := path.resolve()).is_file() or path.is_symlink():
                if real.is_relative_to(self.root):
                    return real if real.is_file() else None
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
