"""A build: read every file, settle each eye, write the review, and store what is certain."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import call
from pathlib import Path
from typing import Any, Literal

from eyescribe_data import migrations
from eyescribe_data.batches import Runner, batched, in_this_process
from eyescribe_data.building.eyes import BY_HAND, NO_REPORT, ExaminedEye
from eyescribe_data.building.frames import (
    Frame,
    RawExport,
    Screened,
    Screener,
    Task,
    examination_folder,
    survey,
)
from eyescribe_data.building.reports import Abbreviations, Report, ReportReader
from eyescribe_data.building.review import Review
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError
from eyescribe_data.fields import PaperName
from eyescribe_data.imports import Candidate, Images, Import
from eyescribe_data.ocr import INSTALL_OCR, OcrReader, has_ocr
from eyescribe_data.privacy.keys import wrong_key
from eyescribe_data.privacy.patients import OWN, Patient
from eyescribe_data.record import Record
from eyescribe_data.splits import BY_NUMBER
from eyescribe_data.store import DatasetNotes
from eyescribe_data.succession import NextVersion

BATCH_FILES = 4


@dataclass(frozen=True, kw_only=True)
class Options:
    review: Path
    boxes: Path | None = None
    abbreviations: Path | None = None
    per: Literal["image", "eye"] = "image"
    encoding: str = "utf-8"


@dataclass(frozen=True)
class Built:
    dataset: Dataset
    cases: list[ExaminedEye]
    page: Path
    counts: dict[str, int]
    warnings: list[str]


def build_dataset(
    target: Import, folder: Path, options: Options, run: Runner = in_this_process
) -> Built:
    if not (has_ocr() or target.skip_name_check):
        raise InputError(
            f"Without OCR, no crop can be checked for a printed name. {INSTALL_OCR} Or pass "
            "--skip-name-check, and look at every crop yourself."
        )
    export, version, name = survey(folder, skip=options.review), target.version, target.name
    notes = DatasetNotes.read(version.home)
    key, review = notes.key_among(target.store.keys, name), Review(options.review)
    notes.model_copy(update={"reviews": notes.reviews | {str(review.folder)}}).write(version.home)
    if options.boxes:
        review.boxes.read(options.boxes, options.encoding)
    read, frames = _read(export, review, options, run)
    named = {f.picture: key.pseudonym("examination", f.frame.name.number) for f in frames}
    if version.latest and not notes.key and migrations.had_another_key(version.latest, named):
        raise wrong_key(name, target.store.keys)
    version.note_crops()
    cases = _cases(export, review, target, read, frames)
    numbers = {case.name.number for case in cases}
    if withdrawn := {case.name.number for case in cases if _is_withdrawn(case, version)}:
        cases = [case for case in cases if case.name.number not in withdrawn]
        review.forget(withdrawn)
    unused = export.unused | {
        page: "It has no frames."
        for number, pages in export.reports.items()
        for page in pages
        if number not in numbers
    }
    counts = review.write(name, export.folder, cases, unused)
    if not any(case.crops for case in cases):
        # Other doubts quote the report, and so do not belong in a log.
        reports = (case.report for case in cases if case.report and not case.report.original)
        unread = next((f" {doubt}" for report in reports for doubt in report.doubts), "")
        raise InputError(f"No record could be built; {review.page} says why.{unread}")

    imported = target.finish(one for case in cases for one in _candidates(case, review, options))
    files = [frame.file for frame in export.frames]
    warnings = review.boxes.check_keys([*files, *(Path(file).name for file in files)])
    warnings += review.texts.check_keys(str(case.name) for case in cases)
    warnings += review.flows.check_keys(r.source for case in cases for r in case.readings)
    if any(case.crops and case.patient.written == case.pseudonym for case in cases):
        warnings.append(BY_NUMBER)
    if not has_ocr():
        warnings.append(f"No crop was checked for printed names. Look at each in {review.page}.")
    if withdrawn:
        warnings.append(f"{len(withdrawn)} examination(s) of withdrawn patients were left out.")
    if counts["held"]:
        warnings.append(
            f"{counts['held']} item(s) are left out until you settle them. See {review.page}."
        )
    return Built(imported.dataset, cases, review.page, counts, warnings + imported.warnings)


def _is_withdrawn(case: ExaminedEye, version: NextVersion) -> bool:
    named = case.patient, Patient.of(case.pseudonym, case.patient.source)
    by_id = any(map(version.is_withdrawn, named))
    return by_id or version.shows_withdrawn(frame.picture for frame in case.frames)


def _read(
    export: RawExport, review: Review, options: Options, run: Runner
) -> tuple[dict[str, Report], list[Screened]]:
    abbreviations, ocr = (
        Abbreviations.load(options.abbreviations or review.abbreviations),
        has_ocr(),
    )

    def reader(number: str) -> OcrReader | None:
        return OcrReader(review.folder / examination_folder(number)) if ocr else None

    def read_report(number: str) -> Callable[[], Report]:
        read = ReportReader(export.folder, reader(number), options.encoding, abbreviations)
        return partial(read, export.reports[number])

    def screen(frame: Frame) -> Callable[[], Screened]:
        screener = Screener(export.folder, review.folder, reader(frame.name.number))
        return partial(screener, _task(frame, export, review))

    numbers = sorted({frame.name.number for frame in export.frames} & export.reports.keys())

    # As one list of calls, so that workers start and load the OCR models once.
    calls: list[Callable[[], Any]] = [*map(read_report, numbers), *map(screen, export.frames)]
    task = f"Reading {len(numbers)} reports and {len(export.frames)} frames"
    results = list(run(call, batched(calls, BATCH_FILES), task))
    return dict(zip(numbers, results, strict=False)), results[len(numbers) :]


def _task(frame: Frame, export: RawExport, review: Review) -> Task:
    name = frame.name
    if name.number not in export.reports and str(name.of_eye) not in review.texts.decided:
        return Task(frame, None, NO_REPORT)
    boxes = review.boxes.decided
    for key in (frame.file, *([] if frame.doppler else [Path(frame.file).name])):
        if key in boxes:
            return Task(frame, boxes[key], None if boxes[key] else BY_HAND.reason)
    return Task(frame, None, None)


def _cases(
    export: RawExport,
    review: Review,
    target: Import,
    reports: dict[str, Report],
    frames: list[Screened],
) -> list[ExaminedEye]:
    by_eye: dict[PaperName, list[Screened]] = defaultdict(list)
    for screened in sorted(frames, key=lambda screened: screened.frame.name):
        by_eye[screened.frame.name.of_eye].append(screened)
    cases = []
    for name, own in by_eye.items():
        report = reports.get(name.number)
        pseudonym = target.version.key.pseudonym("examination", name.number)
        admission = report.identity.patient_number if report else None
        patient = Patient.of(admission or pseudonym, target.spec.stated_source or OWN)
        pages, stored = export.reports.get(name.number, []), target.version.id_of(patient, True)
        case = ExaminedEye(name, own, pages, report, pseudonym, patient, stored)
        case.settle_text(review.texts.decided)
        case.settle_frames()
        case.settle_flow(review.flows.decided)
        cases.append(case)
    # The order of the numbers would give them away.
    return sorted(cases, key=lambda case: (case.pseudonym, case.name.eye))


def _candidates(case: ExaminedEye, review: Review, options: Options) -> Iterator[Candidate]:
    groups = [[crop] for crop in case.crops] if options.per == "image" else [case.crops]
    for crops in filter(None, groups):
        name = crops[0].frame.name if options.per == "image" else case.name
        record = Record(
            id=str(name._replace(number=case.pseudonym)),
            patient_id=case.patient.written,
            source=case.patient.source or None,
            eye=name.eye,
            images=[],
            report=case.text,
            blood_flow=case.flow,
            split="train",
        )
        files = [review.folder / str(crop.crop) for crop in crops]
        load = partial(_load, files, [crop.picture for crop in crops])
        sizes = [file.stat().st_size for file in files]
        yield Candidate(f"record {record.id}", record, load, sizes, hides_id=True)


def _load(files: list[Path], pictures: list[str]) -> Images:
    return Images([file.read_bytes() for file in files], pictures)
