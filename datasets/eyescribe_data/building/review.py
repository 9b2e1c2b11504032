"""The review folder: the page, the tables of what is held, and the list of pseudonyms."""

import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path, PureWindowsPath

from eyescribe_data import migrations
from eyescribe_data.building import corrections
from eyescribe_data.building.eyes import ExaminedEye
from eyescribe_data.building.frames import Status, examination_folder
from eyescribe_data.building.reports import ABBREVIATIONS
from eyescribe_data.documents import to_csv, write_file
from eyescribe_data.errors import InputError
from eyescribe_data.importers.readers import read_table
from eyescribe_data.record import INDICES
from eyescribe_data.summaries.pages import write_page

_MARKER = ".eyescribe-review"
PSEUDONYMS, _PSEUDONYM_HEADER = "pseudonyms.csv", ("ultrasound_number", "pseudonym", "patient_id")


def default_folder(home: Path, name: str) -> Path:
    folder = home / "reviews" / name
    if is_review(old := migrations.former_review(name)):
        migrations.move_review(old, folder)
    return folder


def is_review(folder: Path) -> bool:
    return (folder / _MARKER).exists()


def _check_pseudonyms(headers: list[str]) -> None:
    if not set(_PSEUDONYM_HEADER) <= set(headers):
        raise InputError("its header was changed. Delete the file, and build again.")


class Review:
    """The page and the tables in which a person checks a build.

    It shows raw frames and numbers, so it is as confidential as the export.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.page = self.folder / "review.html"
        self.abbreviations = self.folder / ABBREVIATIONS.name
        try:
            if folder.exists() and any(folder.iterdir()) and not is_review(folder):
                raise InputError(f"{folder} holds other files. Name a new folder with --review.")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / _MARKER).touch()
            folder.chmod(0o700)
        except OSError as error:
            raise InputError(
                f"Cannot write {folder}: {error.strerror}. Name another folder with --review."
            ) from None
        if not self.abbreviations.exists():
            self.abbreviations.write_bytes(ABBREVIATIONS.read_bytes())
        self.boxes = corrections.boxes().read_folder(folder)
        self.texts = corrections.texts().read_folder(folder)
        self.flows = corrections.flows().read_folder(folder)

    def forget(self, numbers: Collection[str]) -> None:
        """Erases these examinations. The page goes too, until the next build writes it."""

        def is_theirs(file: str) -> bool:
            stem = PureWindowsPath(file).name
            return any(re.match(rf"{re.escape(number)}(?:[_.\s]|$)", stem) for number in numbers)

        for number in numbers:
            shutil.rmtree(self.folder / examination_folder(number), ignore_errors=True)
        for table in (self.boxes, self.texts, self.flows):
            table.forget(self.folder, is_theirs)
        self._write_pseudonyms(row for row in self._pseudonyms() if row[0] not in numbers)
        self.page.unlink(missing_ok=True)
        migrations.erase_shared_pictures(self.folder)

    def patients(self) -> dict[str, str]:
        """The patient id of each examination, by its number."""
        return {number: patient for number, _, patient in self._pseudonyms()}

    def _pseudonyms(self) -> list[list[str]]:
        file = self.folder / PSEUDONYMS
        lines = read_table(file, _check_pseudonyms).lines if file.exists() else []
        return [[line.cells.get(key, "") for key in _PSEUDONYM_HEADER] for line in lines]

    def _write_pseudonyms(self, rows: Iterable[Sequence[str]]) -> None:
        write_file(self.folder / PSEUDONYMS, to_csv(_PSEUDONYM_HEADER, rows))

    def write(
        self, name: str, export: Path, cases: Sequence[ExaminedEye], unused: Mapping[str, str]
    ) -> dict[str, int]:
        """Write the review.

        Returns how many frames, texts, readings and other files are held and excluded.
        """
        frames = [f for case in cases for f in case.frames if f.verdict.status == "held"]
        texts = [case for case in cases if case.verdict.status == "held"]
        readings = [r for case in cases for r in case.readings if r.verdict.status == "held"]
        self.boxes.propose(
            self.folder,
            (([f.frame.file, *(f.box or [None] * 4)], f.verdict.reason) for f in frames),
        )
        self.texts.propose(self.folder, (([str(c.name), c.text], c.verdict.reason) for c in texts))
        self.flows.propose(
            self.folder,
            (
                ([r.source, r.artery, *map(r.values.get, INDICES)], r.verdict.reason)
                for r in readings
            ),
        )
        # Those of an earlier export stay, since a withdrawal finds its examinations by them.
        names = {row[0]: row for row in self._pseudonyms()}
        names |= {c.name.number: [c.name.number, c.pseudonym, c.patient_id] for c in cases}
        self._write_pseudonyms(names.values())

        totals = Counter(status for case in cases for status in _statuses(case))
        counts = {"held": totals["held"], "excluded": totals["excluded"] + len(unused)}
        groups: dict[str, list[ExaminedEye]] = {
            "To review": [],
            "Left out": [],
            "In the dataset": [],
        }
        for case in cases:
            settled = "In the dataset" if case.crops else "Left out"
            groups["To review" if "held" in _statuses(case) else settled].append(case)
        shown = {"groups": groups, "unused": unused, "counts": counts}
        write_page(self.page, "review.html", name=name, export=export.as_uri(), **shown)
        return counts


def _statuses(case: ExaminedEye) -> list[Status]:
    verdicts = [
        case.verdict,
        *(f.verdict for f in case.frames),
        *(r.verdict for r in case.readings),
    ]
    return [verdict.status for verdict in verdicts]
