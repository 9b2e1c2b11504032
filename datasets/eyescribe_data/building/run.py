"""A build: read every file, settle each eye, write the review, and store what is certain."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import call
from pathlib import Path
from typing import Any, Literal

from eyescribe_data.batches import Runner, batched, in_this_process
from eyescribe_data.building.deidentify import Pseudonyms
from eyescribe_data.building.eyes import BY_HAND, NO_REPORT, ExaminedEye
from eyescribe_data.building.frames import (
    Frame,
    RawExport,
    Screened,
    Screener,
    Task,
    excluded,
    survey,
)
from eyescribe_data.building.ocr import INSTALL_OCR, OcrReader, has_ocr
from eyescribe_data.building.reports import Abbreviations, Report, ReportReader
from eyescribe_data.building.review import Review
from eyescribe_data.errors import InputError
from eyescribe_data.fields import PaperName
from eyescribe_data.record import Record
from eyescribe_data.splits import BY_NUMBER, SHARES, Leakage, random_split, split_of
from eyescribe_data.store import Dataset, DatasetStore
from eyescribe_data.text import Language, language_of
from eyescribe_data.withdrawal import Withdrawn

BATCH_FILES = 4


@dataclass(frozen=True, kw_only=True)
class Options:
    review: Path
    pseudonyms: Pseudonyms
    boxes: Path | None = None
    abbreviations: Path | None = None
    per: Literal["image", "eye"] = "image"
    language: Language | None = None
    dictionary: Sequence[str] = ()
    encoding: str = "utf-8"
    split: Literal["patient", "random"] = "patient"
    split_seed: int = 0


@dataclass(frozen=True)
class Built:
    dataset: Dataset
    cases: list[ExaminedEye]
    page: Path
    counts: dict[str, int]
    warnings: list[str]


def build_dataset(
    store: DatasetStore, folder: Path, name: str, options: Options, run: Runner = in_this_process
) -> Built:
    withdrawn = Withdrawn.read(store.home(name))
    export = survey(folder, skip=options.review)
    review = Review(options.review)
    if options.boxes:
        review.boxes.read(options.boxes, options.encoding)
    cases = _cases(export, review, options, *_read(export, review, options, run))
    for case in cases:
        if withdrawn.has(case.patient) or withdrawn.has(case.pseudonym):
            case.verdict = excluded("The patient was withdrawn.")
    numbers = {case.name.number for case in cases}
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

    leakage = Leakage()
    dataset = store.add(
        name,
        (record for case in cases for record in _records(case, review, options, leakage)),
        language=options.language or language_of(case.text for case in cases if case.crops),
        dictionary=options.dictionary,
    )
    files = [frame.file for frame in export.frames]
    warnings = review.boxes.check_keys([*files, *(Path(file).name for file in files)])
    warnings += review.texts.check_keys(str(case.name) for case in cases)
    warnings += review.flows.check_keys(r.source for case in cases for r in case.readings)
    if any(case.crops and case.patient == case.pseudonym for case in cases):
        warnings.append(BY_NUMBER)
    if not has_ocr():
        warnings.append(f"No crop was checked for printed names. {INSTALL_OCR}")
    if counts["held"]:
        warnings.append(
            f"{counts['held']} item(s) are left out until you settle them. See {review.page}."
        )
    return Built(dataset, cases, review.page, counts, warnings + leakage.warnings())


def _read(
    export: RawExport, review: Review, options: Options, run: Runner
) -> tuple[dict[str, Report], list[Screened]]:
    reader = OcrReader(review.folder / "ocr") if has_ocr() else None
    abbreviations = Abbreviations.load(options.abbreviations or review.abbreviations)
    read_report = ReportReader(export.folder, reader, options.encoding, abbreviations)
    screen = Screener(export.folder, review.folder, reader)
    numbers = sorted({frame.name.number for frame in export.frames} & export.reports.keys())

    # As one list of calls, so that workers start and load the OCR models once.
    calls: list[Callable[[], Any]] = [partial(read_report, export.reports[n]) for n in numbers]
    calls += [partial(screen, _task(frame, export, review)) for frame in export.frames]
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
    options: Options,
    reports: dict[str, Report],
    frames: list[Screened],
) -> list[ExaminedEye]:
    by_eye: dict[PaperName, list[Screened]] = defaultdict(list)
    for screened in sorted(frames, key=lambda screened: screened.frame.name):
        by_eye[screened.frame.name.of_eye].append(screened)
    cases = []
    for name, own in by_eye.items():
        report = reports.get(name.number)
        pseudonym = options.pseudonyms.of("examination", name.number)
        admission = report.identity.patient_number if report else None
        patient = options.pseudonyms.of("patient", admission) if admission else pseudonym
        case = ExaminedEye(
            name, own, export.reports.get(name.number, []), report, pseudonym, patient
        )
        case.settle_text(review.texts.decided)
        case.settle_frames()
        case.settle_flow(review.flows.decided)
        cases.append(case)
    # The order of the numbers would give them away.
    return sorted(cases, key=lambda case: (case.pseudonym, case.name.eye))


def _records(
    case: ExaminedEye, review: Review, options: Options, leakage: Leakage
) -> Iterator[Record]:
    groups = [[crop] for crop in case.crops] if options.per == "image" else [case.crops]
    for crops in filter(None, groups):
        name = crops[0].frame.name if options.per == "image" else case.name
        record_id = str(name._replace(number=case.pseudonym))
        if options.split == "random":
            split = random_split(record_id, options.split_seed, SHARES)
        else:
            split = split_of(case.patient, options.split_seed)
        record = Record(
            id=record_id,
            patient_id=case.patient,
            eye=name.eye,
            images=[(review.folder / str(crop.crop)).read_bytes() for crop in crops],
            report=case.text,
            blood_flow=case.flow,
            split=split,
        )
        leakage.add(record, (crop.crop_digest for crop in crops))
        yield record
