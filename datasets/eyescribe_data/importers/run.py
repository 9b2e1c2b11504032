"""An import: every row becomes a record with its images, or a reject."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from eyescribe_data.batches import Runner, batched, in_this_process
from eyescribe_data.documents import check_destination, to_csv
from eyescribe_data.errors import InputError
from eyescribe_data.images import MAX_BYTES, open_image, picture_of
from eyescribe_data.importers.flow_table import FlowTable
from eyescribe_data.importers.records import (
    ImageFolder,
    ParsedFiles,
    PendingRecord,
    RecordBuilder,
    Row,
    paper_name,
    read_rows,
    source_files,
)
from eyescribe_data.importers.spec import SPEC_FILE, Spec, load_spec
from eyescribe_data.publishing import Mode, NextVersion, Pictured
from eyescribe_data.splits import BY_NUMBER, Leakage
from eyescribe_data.storage import Location
from eyescribe_data.store import SHARD_ROWS, Dataset, DatasetStore, Intake
from eyescribe_data.text import language_of

BATCH_IMAGES = 128
BATCH_BYTES = 32 * 2**20
SHARD_BYTES = 128 * 2**20
MAX_RECORD_BYTES = 4 * MAX_BYTES

MAX_BAD_SHARE = 0.05
"""Of the rows. With more, the cause is in the file or the command, and not in single rows."""
MAX_BAD_FLOW_SHARE, FEW_BAD_FLOWS = 0.25, 5
"""The same for the records with blood flow, as when a column has another unit."""
QUOTED_REJECTS = 3
WITHDRAWN = "its patient was withdrawn. Remove the row."

log = logging.getLogger(__name__)


class Loaded(NamedTuple):
    contents: list[bytes]
    pictures: list[str]
    fault: str | None = None


def load(files: Sequence[Path]) -> Loaded:
    loaded = Loaded([], [])
    try:
        for file in files:
            content, image = open_image(file)
            loaded.contents.append(content)
            loaded.pictures.append(picture_of(image))
            if sum(map(len, loaded.contents)) > MAX_RECORD_BYTES:
                raise InputError(f"its images exceed {MAX_RECORD_BYTES >> 20} MiB. Reduce them.")
    except InputError as error:
        return Loaded([], [], str(error))
    return loaded


def plan(records: Sequence[Sequence[Path]]) -> tuple[list[list[Sequence[Path]]], int]:
    """The batches, and the rows of a shard. Both are held in memory, so large files get fewer."""
    sizes = [sum(file.stat().st_size for file in files) for files in records]
    batches: list[list[Sequence[Path]]] = []
    images = weight = 0
    for files, size in zip(records, sizes, strict=True):
        if not batches or images + len(files) > BATCH_IMAGES or weight + size > BATCH_BYTES:
            batches.append([])
            images = weight = 0
        batches[-1].append(files)
        images, weight = images + len(files), weight + size
    return batches, shard_rows_for(sizes)


def shard_rows_for(sizes: Sequence[int]) -> int:
    """`sizes` has the bytes of each record's images."""
    rows = SHARD_ROWS
    while rows > 1 and any(sum(shard) - max(shard) > SHARD_BYTES for shard in batched(sizes, rows)):
        rows //= 2
    return rows


class Reject(NamedTuple):
    place: str
    reason: str

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"


@dataclass(frozen=True)
class Imported:
    dataset: Dataset
    rows: int
    """Of a row with columns for both eyes, each eye counts."""
    rejects: list[Reject]
    dropped_values: list[Reject]
    rejects_file: Location | None
    warnings: list[str]


def spec_for(sources: Sequence[Path], named: Path | None) -> Spec:
    first = source_files(sources)[0]
    beside = (first if first.is_dir() else first.parent) / SPEC_FILE
    if named or not beside.is_file():
        return load_spec(named)
    log.info("Using %s", beside)
    return load_spec(beside)


def import_files(
    store: DatasetStore,
    sources: Sequence[Path],
    name: str,
    *,
    spec: Spec,
    encoding: str = "utf-8",
    strict: bool = False,
    skip_bad_rows: bool = False,
    mode: Mode = None,
    rejects_file: Path | None = None,
    run: Runner = in_this_process,
) -> Imported:
    version, files = NextVersion(store, name, mode), source_files(sources)
    if rejects_file:
        check_destination(rejects_file, (".csv",))
        inputs = [*files, files[0].parent / (spec.flow or "")]
        if rejects_file.resolve() in map(Path.resolve, inputs):
            raise InputError(f"--rejects would overwrite {rejects_file}. Name another file.")
    parsed = read_rows(files, spec, encoding)
    flow = FlowTable(files[0].parent / spec.flow, encoding) if spec.flow else None
    spec, hint = _with_eye_rule(spec, parsed, flow)
    rows, warnings = parsed.rows, parsed.warnings + hint
    if (spec.eye_from_name or "number" in parsed.fields) and not all(
        row.fields.get("patient_id") for row in rows
    ):
        warnings.append(BY_NUMBER)
    folder = ImageFolder((files[0] if files[0].is_dir() else files[0].parent) / spec.images)
    builder = RecordBuilder(parsed, spec, folder, flow, version.earlier_splits())
    warnings += builder.annotate.warnings
    tally = _Tally(rows, version, strict, skip_bad_rows, rejects_file, hint)
    pending = tally.build(builder)
    if flow:
        flow.check_use(spec.flow_for_both_eyes)

    batches, shard_rows = plan([built.files for built in pending.values()])
    texts = (" ".join([d.record.report or "", *d.record.keywords]) for d in pending.values())
    with closing(run(load, batches, f"Reading the images of {len(pending)} records")) as loaded:
        dataset = version.publish(
            tally.records(pending, loaded),
            language=spec.language or language_of(texts),
            dictionary=spec.dictionary,
            synthetic=spec.synthetic,
            shard_rows=shard_rows,
            split_by_record=spec.split == "random",
            intake=lambda: Intake(rows=len(rows), rejected=len(tally.reasons)),
        )
    warnings += (flow.warnings() if flow else []) + tally.leakage.warnings(spec.split == "random")
    if unreported := sum(not entry.report for entry in dataset.entries):
        warnings.append(f"{unreported} record(s) have no report, so no generator trains on them.")
    rejects, dropped, listed = tally.rejects(), tally.dropped, None
    if rejects or dropped:
        listed = Location.of(rejects_file) if rejects_file else dataset.rejects_file
        listed.write(to_csv(Reject._fields, rejects + dropped))
    for what, left_out in (("row(s)", rejects), ("blood-flow value(s)", dropped)):
        if left_out:
            count = len(left_out)
            warnings.append(f"{count} {what} were left out, as listed in {listed}. {left_out[0]}")
    return Imported(dataset, len(rows), rejects, dropped, listed, warnings)


def _with_eye_rule(
    spec: Spec, parsed: ParsedFiles, flow: FlowTable | None
) -> tuple[Spec, list[str]]:
    """Only paper 2's layout is known to mean eyes by _1 and _2. Elsewhere they are often views."""
    if spec.eye_from_name is not None or "eye" in parsed.fields:
        return spec, []
    if sum(bool(paper_name(row)) for row in parsed.rows) <= 0.9 * len(parsed.rows):
        return spec, []
    if flow and flow.is_by_number and parsed.is_json:
        taken = "Images named NUMBER_1 were taken as left eyes and NUMBER_2 as right eyes"
        spec = spec.model_copy(update={"eye_from_name": True})
        return spec, [f"{taken}, as in the ultrasound paper. --no-eye-from-name undoes that."]
    return spec, ["If NUMBER_1 names a left eye and NUMBER_2 a right eye, pass --eye-from-name."]


@dataclass
class _Tally:
    """What became of each row."""

    rows: list[Row]
    version: NextVersion
    strict: bool
    skip_bad_rows: bool
    rejects_file: Path | None
    hint: list[str]
    reasons: dict[int, str] = field(default_factory=dict)
    dropped: list[Reject] = field(default_factory=list)
    leakage: Leakage = field(default_factory=Leakage)

    def rejects(self) -> list[Reject]:
        return [Reject(self.rows[n].place, reason) for n, reason in sorted(self.reasons.items())]

    def build(self, builder: RecordBuilder) -> dict[int, PendingRecord]:
        """What can be refused without reading an image is refused here."""
        pending = {}
        for index, row in enumerate(self.rows):
            try:
                built = builder.build(row)
                if self.version.is_withdrawn(built.record.patient_id or built.record.id):
                    raise InputError(WITHDRAWN)
                pending[index] = built
                self.dropped += (Reject(row.place, reason) for reason in built.dropped)
            except InputError as error:
                self.reasons[index] = str(error)
        if not (pending and self.rejects_file):  # a list of rejects has the bad images too
            self._check()
        faulty = sum(bool(built.dropped) for built in pending.values())
        measured = sum(bool(b.dropped or b.record.blood_flow) for b in pending.values())
        if faulty > max(FEW_BAD_FLOWS, MAX_BAD_FLOW_SHARE * measured) and not self.skip_bad_rows:
            raise self._refusal(
                f"{faulty} of {measured} records have blood flow that cannot be right. Check its "
                "units, or pass --skip-bad-rows to leave those values out."
            )
        return pending

    def records(
        self, pending: dict[int, PendingRecord], loaded: Iterable[Loaded]
    ) -> Iterator[Pictured]:
        """It raises at its end if the import must not stand, so that no version is published."""
        places: dict[str, str] = {}
        for (index, (record, *_)), images in zip(pending.items(), loaded, strict=True):
            if images.fault:
                self.reasons[index] = images.fault
            elif self.version.shows_withdrawn(images.pictures):
                self.reasons[index] = WITHDRAWN
            elif record.id in places:
                self.reasons[index] = f"{places[record.id]} has the same id. Give each row its own."
            else:
                places[record.id] = self.rows[index].place
                self.leakage.add(record, images.pictures)
                yield replace(record, images=images.contents), images.pictures
        self._check()

    def _check(self) -> None:
        rows, bad = len(self.rows), sum(reason != WITHDRAWN for reason in self.reasons.values())
        if len(self.reasons) == rows:
            raise self._refusal("No row could be imported.")
        if self.strict and (count := len(self.reasons) + len(self.dropped)):
            raise self._refusal(f"--strict refuses the import for {count} bad row(s) or value(s).")
        if bad > MAX_BAD_SHARE * rows and not self.skip_bad_rows:
            raise self._refusal(
                f"{bad} of {rows} rows cannot be imported, so nothing was stored. Correct them, or "
                "pass --skip-bad-rows to import the rest."
            )

    def _refusal(self, summary: str) -> InputError:
        rejects = self.rejects() + self.dropped
        message = " ".join([summary, *map(str, rejects[:QUOTED_REJECTS]), *self.hint])
        if self.rejects_file:
            Location.of(self.rejects_file).write(to_csv(Reject._fields, rejects))
            return InputError(f"{message} All are listed in {self.rejects_file}.")
        return InputError(message + " --rejects FILE lists all." * (len(rejects) > QUOTED_REJECTS))
