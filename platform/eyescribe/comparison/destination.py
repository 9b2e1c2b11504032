"""The folder of a comparison's results, which never overwrites another comparison's."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from eyescribe_data.documents import write_file
from eyescribe_data.errors import InputError

FILES = ("results.md", "results.csv", "results.tex", "report.html")


@dataclass(frozen=True)
class Destination:
    folder: Path
    mark: bytes
    """A comment at the end of results.md, which tells what was compared."""

    @classmethod
    def of(cls, named: Path | None, question: object) -> "Destination":
        """Without a name, the first of comparison, comparison-2 … that is free or its own."""
        mark = f"\n<!-- {hashlib.sha256(repr(question).encode()).hexdigest()[:16]} -->\n".encode()
        numbered = (Path("comparison" + f"-{n}" * (n > 1)) for n in count(1))
        folders = (cls(folder, mark) for folder in ([named] if named else numbered))
        if not (found := next((one for one in folders if one._is_ours()), None)):
            raise InputError(f"{named} holds other results. Name a new folder with --out.")
        with suppress(OSError):
            found.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (found.folder.is_dir() and os.access(found.folder, os.W_OK)):
            raise InputError(f"Cannot write in {found.folder}. Name a folder of yours with --out.")
        return found

    def _is_ours(self) -> bool:
        if (first := self.folder / FILES[0]).is_file():
            return first.read_bytes().endswith(self.mark)
        return not any((self.folder / name).exists() for name in FILES)

    def write(self, files: Mapping[str, bytes]) -> None:
        if not self._is_ours():
            raise InputError(
                f"Another comparison has taken {self.folder}. Run this again with --out."
            )
        for name in FILES:
            write_file(self.folder / name, files[name] + self.mark * (name == FILES[0]))
