"""A folder of results, which never overwrites the results of another question."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from eyescribe_data.documents import write_file
from eyescribe_data.errors import InputError

TABLES = (
    "cohort",
    "flow",
    "scores",
    "differences",
    "characters",
    "accuracy",
    "calibration",
    "grades",
    "confusion",
    "withholding",
    "folds",
    "subgroups",
)
FIGURES = (
    "flow",
    "scores",
    "accuracy",
    "roc",
    "calibration",
    "confusion",
    "withholding",
    "subgroups",
)
STUDY_FILES = (
    *("report.html", "results.json", "records.csv"),
    *(f"tables/{name}.{kind}" for name in TABLES for kind in ("csv", "tex")),
    *(f"figures/{name}.{kind}" for name in FIGURES for kind in ("pdf", "svg")),
)
GALLERY = "gallery.html"
PATIENT_FILES = (GALLERY, "records.csv", "results.json")
COMPARISON_FILES = ("results.md", "results.csv", "results.tex", "report.html")


@dataclass(frozen=True)
class Destination:
    folder: Path
    names: Sequence[str]
    """Of every file that it may hold."""
    mark: bytes
    """A comment at the end of the first, which tells what was asked."""

    @classmethod
    def of(
        cls, named: Path | None, question: object, names: Sequence[str], default: str
    ) -> "Destination":
        """The folder for results: the named one, or else DEFAULT, DEFAULT-2 and so on."""
        mark = f"\n<!-- {hashlib.sha256(repr(question).encode()).hexdigest()[:16]} -->\n".encode()
        numbered = (Path(default + f"-{n}" * (n > 1)) for n in count(1))
        folders = (cls(folder, names, mark) for folder in ([named] if named else numbered))
        if not (found := next((one for one in folders if one._is_ours()), None)):
            raise InputError(f"{named} holds other results. Name a new folder with --out.")
        with suppress(OSError):
            found.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (found.folder.is_dir() and os.access(found.folder, os.W_OK)):
            raise InputError(f"Cannot write in {found.folder}. Name a folder of yours with --out.")
        return found

    def for_patients(self) -> "Destination":
        """The folder beside it for whatever shows single patients, which is not to be shared."""
        return Destination.of(None, self.mark, PATIENT_FILES, f"{self.folder.resolve()}-patients")

    def _is_ours(self) -> bool:
        if (first := self.folder / self.names[0]).is_file():
            return first.read_bytes().endswith(self.mark)
        return not any((self.folder / name).exists() for name in self.names)

    def write(self, files: Mapping[str, bytes]) -> None:
        """What an earlier answer had and this one lacks is deleted, as it would mislead."""
        if not self._is_ours():
            raise InputError(f"Other results have taken {self.folder}. Run this again with --out.")
        for name in self.names:
            if name in files:
                (self.folder / name).parent.mkdir(exist_ok=True)
                write_file(self.folder / name, files[name] + self.mark * (name == self.names[0]))
            else:
                (self.folder / name).unlink(missing_ok=True)
