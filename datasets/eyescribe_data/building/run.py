"""A build: read every file, settle each eye, write the review, and store what is certain."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import call
from pathlib import Path
from typing import Any, Literal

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
from eyescribe_data.building.review import Builds, Review
from eyescribe_data.errors import InputError
from eyescribe_data.fields import PaperName
from eyescribe_data.ocr import INSTALL_OCR, OcrReader, has_ocr
from eyescribe_data.privacy.keys import Key, wrong_key
from eyescribe_data.publishing import Mode, NextVersion, Pictured
from eyescribe_data.record import Record
from eyescribe_data.splits import BY_NUMBER, SHARES, Leakage, random_split, split_of
from eyescribe_data.store import Dataset, DatasetStore
from eyescribe_data.text import Language, language_of

BATCH_FILES = 4


@dataclass(frozen=True, kw_only=True)
class Options:
    review: Path
    boxes: Path | None = None
    abbreviations: Path | None = None
    per: Literal["image", "eye"] = "image"
    language: Language | None = None
    dictionary: Sequence[str] = ()
    encoding: str = "utf-8"
    split: Literal["patient", "random"] = "patient"
    split_seed: int = 0
    mode: Mode = None
    skip_name_check: bool = False
    """Without OCR, store crops that nothing has checked for printed names."""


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
    if not (has_ocr() or options.skip_name_check):
        raise InputError(
            f"Without OCR, no crop can be checked for a printed name. {INSTALL_OCR} Or pass "
            "--skip-name-check, and look at every crop yourself."
        )
    export = survey(folder, skip=options.review)
    version, builds = NextVersion(store, name, options.mode), Builds.read(store.home(name))
    key = builds.key_among(store.keys, name)
    review = Review(options.review)
    builds = builds.model_copy(update={"reviews": builds.reviews | {str(review.folder)}})
    builds.write(store.home(name))
    if options.boxes:
        review.boxes.read(options.boxes, options.encoding)
    cases = _cases(export, review, key, *_read(export, review, options, run))
    if version.latest and not builds.key:
        _check_key(version.latest, cases, store)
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

    leakage = Leakage()
    dataset = version.publish(
        (record for case in cases for record in _records(case, review, options, leakage)),
        language=options.language or language_of(case.text for case in cases if case.crops),
        dictionary=options.dictionary,
        split_by_record=options.split == "random",
    )
    builds.model_copy(update={"key": key.fingerprint}).write(store.home(name))
    files = [frame.file for frame in export.frames]
    warnings = review.boxes.check_keys([*files, *(Path(file).name for file in files)])
    warnings += review.texts.check_keys(str(case.name) for case in cases)
    warnings += review.flows.check_keys(r.source for case in cases for r in case.readings)
    if any(case.crops and case.patient == case.pseudonym for case in cases):
        warnings.append(BY_NUMBER)
    if not has_ocr():
        warnings.append(f"No crop was checked for printed names. Look at each in {review.page}.")
    if withdrawn:
        warnings.append(f"{len(withdrawn)} examination(s) of withdrawn patients were left out.")
    if counts["held"]:
        warnings.append(
            f"{counts['held']} item(s) are left out until you settle them. See {review.page}."
        )
    warnings += leakage.warnings(options.split == "random")
    return Built(dataset, cases, review.page, counts, warnings)


def _is_withdrawn(case: ExaminedEye, version: NextVersion) -> bool:
    by_id = any(map(version.is_withdrawn, (case.patient, case.pseudonym)))
    return by_id or version.shows_withdrawn(frame.picture for frame in case.frames)


def _check_key(latest: Dataset, cases: Sequence[ExaminedEye], store: DatasetStore) -> None:
    """Format 1 noted no key. It was another if the same crops now get other pseudonyms."""
    earlier = {picture: e.id for e in latest.entries for picture in latest.pictures[e.row]}
    same = [
        earlier[frame.picture].startswith(case.pseudonym)
        for case in cases
        for frame in case.frames
        if frame.picture in earlier
    ]
    if same and not any(same):
        raise wrong_key(latest.manifest.name, store.keys)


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
    key: Key,
    reports: dict[str, Report],
    frames: list[Screened],
) -> list[ExaminedEye]:
    by_eye: dict[PaperName, list[Screened]] = defaultdict(list)
    for screened in sorted(frames, key=lambda screened: screened.frame.name):
        by_eye[screened.frame.name.of_eye].append(screened)
    cases = []
    for name, own in by_eye.items():
        report = reports.get(name.number)
        pseudonym = key.pseudonym("examination", name.number)
        admission = report.identity.patient_number if report else None
        patient = key.pseudonym("patient", admission) if admission else pseudonym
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
) -> Iterator[Pictured]:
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
        leakage.add(record, pictures := [crop.picture for crop in crops])
        yield record, pictures
