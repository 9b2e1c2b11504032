"""The review folder: the page, the tables of what is held, and the list of pseudonyms."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from eyescribe_data.building import corrections
from eyescribe_data.building.eyes import ExaminedEye
from eyescribe_data.building.frames import Status
from eyescribe_data.building.reports import ABBREVIATIONS
from eyescribe_data.documents import to_csv
from eyescribe_data.errors import InputError
from eyescribe_data.record import INDICES
from eyescribe_data.reporting.pages import write_page

_MARKER = ".eyescribe-review"


class Review:
    """It shows raw frames and numbers, so it is as confidential as the export."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.page = self.folder / "review.html"
        self.abbreviations = self.folder / ABBREVIATIONS.name
        try:
            if folder.exists() and any(folder.iterdir()) and not (folder / _MARKER).exists():
                raise InputError(f"{folder} holds other files. Name a new folder with --review.")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / _MARKER).touch()
            (folder / "pictures").mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot write {folder}: {error.strerror}. Name another folder with --review."
            ) from None
        if not self.abbreviations.exists():
            self.abbreviations.write_bytes(ABBREVIATIONS.read_bytes())
        self.boxes = corrections.boxes().read_folder(folder)
        self.texts = corrections.texts().read_folder(folder)
        self.flows = corrections.flows().read_folder(folder)

    def write(
        self, name: str, export: Path, cases: Sequence[ExaminedEye], unused: Mapping[str, str]
    ) -> dict[str, int]:
        """Returns how many frames, texts, readings and other files are held and excluded."""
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
        names = dict.fromkeys((case.name.number, case.pseudonym, case.patient) for case in cases)
        header = "ultrasound_number", "pseudonym", "patient_id"
        (self.folder / "pseudonyms.csv").write_bytes(to_csv(header, names))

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
