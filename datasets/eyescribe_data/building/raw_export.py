"""What each file of a raw export is, by its name."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from eyescribe_data.errors import InputError
from eyescribe_data.paper_names import PaperName
from eyescribe_data.record import ARTERIES
from eyescribe_data.text import normalise

PICTURES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".dcm"}
_REPORT_FOLDERS = {"report", "reports", "报告"}
_DOPPLER_FOLDERS = {"doppler", "cdfi", "血流"}
_SYSTEM_FILES = {"thumbs.db", "desktop.ini"}
_NUMBER = "[A-Za-z0-9-]+"


class Frame(NamedTuple):
    file: str
    """From the export's folder."""
    name: PaperName
    doppler: bool
    """Its name or folder says so. Colour can say so too."""
    artery: str | None


@dataclass
class RawExport:
    folder: Path
    frames: list[Frame] = field(default_factory=list)
    reports: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The pages of each ultrasound number."""
    unused: dict[str, str] = field(default_factory=dict)
    """Other files, each with the reason."""


def survey(folder: Path, skip: Path) -> RawExport:
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Name the one with the frames and reports.")
    export, skip = RawExport(folder.resolve()), skip.resolve()
    for path in sorted(export.folder.rglob("*")):
        relative = path.relative_to(export.folder)
        hidden = any(part.startswith(".") for part in relative.parts)
        skipped = any(export.folder / parent == skip for parent in relative.parents[:-1])
        if hidden or skipped or path.name.lower() in _SYSTEM_FILES:
            continue
        if path.is_symlink():
            export.unused[relative.as_posix()] = "It is a link. Copy what it points to here."
        elif path.is_file() and re.search("[\ud800-\udfff]", str(relative)):
            export.unused[relative.as_posix()] = "Its path is not UTF-8. Rename it."
        elif path.is_file():
            _sort(export, relative)
    if not export.frames:
        raise InputError(
            f"{folder} has no frames named NUMBER_1.jpg (left eye) or NUMBER_2.jpg (right eye). "
            "Name them by ultrasound number and eye."
        )
    for number, pages in export.reports.items():
        if texts := [page for page in pages if page.lower().endswith(".txt")]:
            export.unused |= {p: f"{texts[0]} is read instead." for p in pages if p not in texts}
            export.reports[number] = texts
    return export


def _sort(export: RawExport, relative: Path) -> None:
    file, stem, suffix = relative.as_posix(), normalise(relative.stem), relative.suffix.lower()
    folders = {part.lower() for part in relative.parent.parts}
    if suffix not in (*PICTURES, ".txt"):
        export.unused[file] = "It is neither a picture nor a .txt file."
        return
    surely_report = suffix == ".txt" or folders & _REPORT_FOLDERS
    page = r"[_-]?(?:report|报告)_?\d?"
    plain, _, artery = stem.rpartition("_")
    if artery.lower() not in ARTERIES:
        plain, artery = stem, ""
    name = PaperName.of(plain.strip())
    if name and not surely_report:
        doppler = bool(artery or folders & _DOPPLER_FOLDERS)
        export.frames.append(Frame(file, name, doppler, artery.lower() or None))
    elif match := re.fullmatch(f"({_NUMBER}?)(?:{page})?", stem.strip(), re.IGNORECASE):
        export.reports[match[1]].append(file)
    else:
        export.unused[file] = "Its name is not that of a frame (NUMBER_1) or a report (NUMBER)."
