"""One eye at one examination: its frames, its text and its blood flow, each with a verdict."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from eyescribe_data.building.doppler import Measurement
from eyescribe_data.building.frames import USED, Screened, Verdict, excluded, held
from eyescribe_data.building.reports import Report
from eyescribe_data.fields import PaperName
from eyescribe_data.privacy.patients import Patient
from eyescribe_data.record import FLOW_FIELDS, Flow

BY_HAND = excluded("You excluded it.")
NO_REPORT = "There is no report."


@dataclass
class Measured:
    source: str
    """A frame's file, or a place in the report."""
    artery: str | None
    values: Mapping[str, float]
    verdict: Verdict


@dataclass
class ExaminedEye:
    name: PaperName
    frames: list[Screened]
    pages: list[str]
    report: Report | None
    pseudonym: str
    patient: Patient
    patient_id: str
    """As the dataset stores it."""
    text: str = ""
    verdict: Verdict = USED
    """What becomes of this eye's text."""
    readings: list[Measured] = field(default_factory=list)

    @property
    def crops(self) -> list[Screened]:
        """The cropped frames that go into the dataset."""
        return [frame for frame in self.frames if frame.verdict == self.verdict == USED]

    @property
    def flow(self) -> Flow | None:
        used = [reading for reading in self.readings if reading.verdict == USED]
        values = {f"{r.artery}_{index}": v for r in used for index, v in r.values.items()}
        return dict.fromkeys(FLOW_FIELDS) | values if values else None

    def settle_text(self, decided: Mapping[str, str | None]) -> None:
        eye, number, report = self.name.eye, self.name.number, self.report
        self.text = report.texts.get(eye, "") if report else ""
        printed = report.identity.examination_number if report else None
        if str(self.name) in decided:
            corrected = decided[str(self.name)]
            self.text, self.verdict = (corrected, USED) if corrected else (self.text, BY_HAND)
            if corrected and report and report.identity.shows_in(corrected):
                self.verdict = held("Your text holds part of the patient's name or number.")
        elif not report:
            self.verdict = excluded(NO_REPORT)
        elif printed and printed.lstrip("0").lower() != number.lstrip("0").lower():
            self.verdict = held(f"The report bears another ultrasound number, {printed}.")
        elif report.doubts:
            self.verdict = held(" ".join(report.doubts))
        elif not self.text:
            self.verdict = held("The report says nothing of this eye.")

    def settle_frames(self) -> None:
        first: dict[PaperName, str] = {}
        for screened in (frame for frame in self.frames if frame.verdict == USED):
            file = screened.frame.file
            if self.report and self.report.identity.shows_in(screened.crop_text):
                screened.verdict = held("The crop shows the patient's name or number.")
            elif (other := first.setdefault(screened.frame.name, file)) != file:
                screened.verdict = excluded(f"{other} has the same name. Rename one.")

    def settle_flow(self, decided: Mapping[str, Measurement | None]) -> None:
        found: dict[str, Measurement] = {
            screened.frame.file: screened.measurement
            for screened in self.frames
            if screened.measurement
        }
        written = self.report.measurements.get(self.name.eye, []) if self.report else []
        found |= {f"{self.name} report {n}": m for n, m in enumerate(written, 1)}
        for source in dict.fromkeys([*found, *(screened.frame.file for screened in self.frames)]):
            if corrected := decided.get(source):
                self.readings.append(Measured(source, corrected.artery, corrected.values, USED))
            elif read := found.get(source):
                verdict = BY_HAND if source in decided else held(read.doubt) if read.doubt else USED
                self.readings.append(Measured(source, read.artery, read.values, verdict))

        by_artery = defaultdict(list)
        for reading in self.readings:
            if reading.verdict == USED:
                by_artery[reading.artery].append(reading)
        for rivals in by_artery.values():
            if any(rival.values != rivals[0].values for rival in rivals):
                chosen = [rival for rival in rivals if rival.source in decided]
                for rival in rivals:
                    if len(chosen) != 1:
                        rival.verdict = held("This artery has several readings. Choose one.")
                    elif rival is not chosen[0]:
                        rival.verdict = excluded("You chose another reading of this artery.")
