"""An import: every row becomes a record or a reject."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError
from eyescribe_data.fields import parse_eye, parse_keywords, parse_readings, parse_split
from eyescribe_data.images import MAX_IMAGES, read_image
from eyescribe_data.importers.layouts import Row, read_rows
from eyescribe_data.importers.spec import Spec
from eyescribe_data.record import FLOW_FIELDS, Record, Split
from eyescribe_data.splits import split_of
from eyescribe_data.spreadsheets import to_csv
from eyescribe_data.store import DatasetStore
from eyescribe_data.text import Language, language_of

MAX_REPORT_CHARACTERS = 20_000
PROGRESS_ROWS = 1_000

log = logging.getLogger(__name__)


class Reject(NamedTuple):
    place: str
    reason: str

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"


@dataclass(frozen=True)
class Imported:
    dataset: Dataset
    rejects: list[Reject]
    warnings: list[str]


def import_file(
    store: DatasetStore,
    source: Path,
    name: str,
    *,
    spec: Spec,
    images: Path | None = None,
    language: Language | None = None,
    dictionary: Sequence[str] = (),
    encoding: str = "utf-8",
) -> Imported:
    rows = read_rows(source, spec, encoding)
    if not rows:
        raise InputError(f"{source} has no records. Check that it is the right file.")
    folder = images or source.parent / spec.images
    if not folder.is_dir():
        raise InputError(f"There is no image folder {folder}. Pass the right one with --images.")

    builder = _RecordBuilder(rows, folder, spec.split_seed)
    rejects: list[Reject] = []

    def records() -> Iterator[Record]:
        for number, row in enumerate(rows, 1):
            try:
                yield builder.build(row)
            except InputError as error:
                rejects.append(Reject(f"{source.name}, {row.place}", str(error)))
            if number % PROGRESS_ROWS == 0:
                log.info("Read %d of %d rows", number, len(rows))
        if len(rejects) == len(rows):
            raise InputError(f"No row could be imported. {rejects[0]}")

    texts = (row.fields.get("report") or row.fields.get("keywords", "") for row in rows)
    dataset = store.add(
        name,
        records(),
        language=language or spec.language or language_of(texts),
        dictionary=list(dict.fromkeys([*spec.dictionary, *dictionary])),
    )
    warnings = builder.warnings()
    if rejects:
        file = dataset.home / f"v{dataset.manifest.version}-rejects.csv"
        file.write(to_csv(Reject._fields, rejects))
        warnings.append(f"{len(rejects)} row(s) were left out, as listed in {file}. {rejects[0]}")
    return Imported(dataset, rejects, warnings)


class _RecordBuilder:
    """Remembers what one row cannot know: the ids taken, and each patient's splits."""

    def __init__(self, rows: list[Row], folder: Path, split_seed: int) -> None:
        self.folder = folder
        self.split_seed = split_seed
        self.places: dict[str, str] = {}
        self.patient_splits: dict[str, set[Split]] = defaultdict(set)
        self.without_patient = self.without_report = 0
        self.stated_splits = {
            row.fields["patient_id"]: row.fields["split"]
            for row in rows
            if row.fields.get("patient_id") and row.fields.get("split")
        }

    def build(self, row: Row) -> Record:
        if row.fault:
            raise InputError(row.fault)
        fields = defaultdict(str, row.fields)
        files = [name.strip().replace("\\", "/") for name in re.split("[\n;|]", fields["image"])]
        files = [name for name in files if name]
        if not 1 <= len(files) <= MAX_IMAGES:
            raise InputError(f"it names {len(files)} images. A record has 1 to {MAX_IMAGES}.")
        record_id, patient = fields["id"] or files[0], fields["patient_id"]
        if record_id in self.places:
            raise InputError(f"{self.places[record_id]} has the same id. Give each row its own.")
        keywords = parse_keywords(fields["keywords"])
        if not fields["report"] and not keywords:
            raise InputError("it has neither a report nor keywords. Fill one in.")
        if len(fields["report"]) > MAX_REPORT_CHARACTERS:
            raise InputError(f"its report exceeds {MAX_REPORT_CHARACTERS:,} characters. Cut it.")

        split = fields["split"] or self.stated_splits.get(patient)
        record = Record(
            id=record_id,
            patient_id=patient or None,
            eye=parse_eye(fields["eye"]),
            report=fields["report"] or None,
            keywords=keywords,
            blood_flow=parse_readings({name: fields[name] for name in FLOW_FIELDS}),
            split=parse_split(split) if split else split_of(patient or record_id, self.split_seed),
            images=[self._image(name) for name in files],
        )
        self.places[record_id] = row.place
        self.without_report += not record.report
        if patient:
            self.patient_splits[patient].add(record.split)
        else:
            self.without_patient += 1
        return record

    def _image(self, name: str) -> bytes:
        path = self.folder / name
        try:
            inside = path.resolve().is_relative_to(self.folder.resolve()) and path.is_file()
        except (OSError, ValueError):  # not a possible file name
            inside = False
        if not inside:
            raise InputError(
                f"image {name} is not in {self.folder}. Pass the right folder with --images."
            )
        return read_image(path)

    def warnings(self) -> list[str]:
        warnings = []
        if leaking := sum(len(splits) > 1 for splits in self.patient_splits.values()):
            warnings.append(
                f"The file puts {leaking} patient(s) in more than one split, which inflates "
                "scores. Without a `split` column, each patient stays in one."
            )
        if self.without_patient:
            warnings.append(
                f"{self.without_patient} record(s) have no patient id. If two are of one "
                "patient, they may be in different splits."
            )
        if self.without_report:
            warnings.append(
                f"{self.without_report} record(s) have no report, so no generator trains on them."
            )
        return warnings
