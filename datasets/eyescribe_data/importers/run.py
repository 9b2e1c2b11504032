"""An import: every row becomes a record with its images, or a reject."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from eyescribe_data.batches import Runner, batched, in_this_process
from eyescribe_data.documents import check_destination, to_csv
from eyescribe_data.errors import InputError
from eyescribe_data.images import MAX_BYTES, open_image, pixel_digest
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
from eyescribe_data.record import Record
from eyescribe_data.splits import BY_NUMBER, Leakage
from eyescribe_data.storage import Location
from eyescribe_data.store import SHARD_ROWS, Dataset, DatasetStore
from eyescribe_data.text import language_of
from eyescribe_data.withdrawal import Withdrawn

BATCH_IMAGES = 128
BATCH_BYTES = 32 * 2**20
SHARD_BYTES = 128 * 2**20
MAX_RECORD_BYTES = 4 * MAX_BYTES

QUOTED_REJECTS = 3

log = logging.getLogger(__name__)


class Loaded(NamedTuple):
    contents: list[bytes]
    pixel_digests: list[bytes]
    fault: str | None = None


def load(files: Sequence[Path]) -> Loaded:
    loaded = Loaded([], [])
    try:
        for file in files:
            content, image = open_image(file)
            loaded.contents.append(content)
            loaded.pixel_digests.append(pixel_digest(image))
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

    rows = SHARD_ROWS
    while rows > 1 and any(sum(shard) - max(shard) > SHARD_BYTES for shard in batched(sizes, rows)):
        rows //= 2
    return batches, rows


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
    rejects_file: Location | None
    warnings: list[str]


def spec_for(sources: Sequence[Path], named: Path | None) -> Spec:
    beside = source_files(sources)[0].parent / SPEC_FILE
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
    rejects_file: Path | None = None,
    run: Runner = in_this_process,
) -> Imported:
    withdrawn = Withdrawn.read(store.home(name))
    files = source_files(sources)
    if rejects_file:
        check_destination(rejects_file, (".csv",))
        inputs = [*files, files[0].parent / (spec.flow or "")]
        if rejects_file.resolve() in map(Path.resolve, inputs):
            raise InputError(f"--rejects would overwrite {rejects_file}. Name another file.")
    parsed = read_rows(files, spec, encoding)
    rows, warnings = parsed.rows, parsed.warnings
    flow = FlowTable(files[0].parent / spec.flow, encoding) if spec.flow else None
    if spec.eye_from_name is None and _named_as_in_paper(parsed, files, spec):
        spec = spec.model_copy(update={"eye_from_name": True})
        warnings.append(
            "Images named NUMBER_1 were taken as left eyes and NUMBER_2 as right eyes. "
            "If they are not, pass --no-eye-from-name."
        )
    if (spec.eye_from_name or "number" in parsed.fields) and not all(
        row.fields.get("patient_id") for row in rows
    ):
        warnings.append(BY_NUMBER)
    builder = RecordBuilder(rows, spec, ImageFolder(files[0].parent / spec.images), flow)
    tally = _Tally(rows, strict, rejects_file)
    pending = {}
    for index, row in enumerate(rows):
        try:
            built = builder.build(row)
            if withdrawn.covers(built.record):
                raise InputError(f"its patient was withdrawn from {name}. Remove the row.")
            pending[index] = built
        except InputError as error:
            tally.reasons[index] = str(error)

    batches, shard_rows = plan([built.files for built in pending.values()])
    texts = (" ".join([d.record.report or "", *d.record.keywords]) for d in pending.values())
    with closing(run(load, batches, f"Reading the images of {len(pending)} records")) as loaded:
        dataset = store.add(
            name,
            tally.records(pending, loaded),
            language=spec.language or language_of(texts),
            dictionary=list(dict.fromkeys(spec.dictionary)),
            synthetic=spec.synthetic,
            shard_rows=shard_rows,
        )
    warnings += (flow.warnings() if flow else []) + tally.leakage.warnings()
    if unreported := sum(not entry.report for entry in dataset.entries):
        warnings.append(f"{unreported} record(s) have no report, so no generator trains on them.")
    rejects, listed = tally.rejects(), None
    if rejects:
        listed = Location.of(rejects_file) if rejects_file else dataset.rejects_file
        listed.write(to_csv(Reject._fields, rejects))
        warnings.append(f"{len(rejects)} row(s) were left out, as listed in {listed}. {rejects[0]}")
    return Imported(dataset, len(rows), rejects, listed, warnings)


def _named_as_in_paper(parsed: ParsedFiles, files: Sequence[Path], spec: Spec) -> bool:
    """Only in paper 2's own layout: elsewhere _1 and _2 are as often views or visits."""
    layout = spec.flow or all(file.suffix.lower() == ".json" for file in files)
    if not layout or "eye" in parsed.fields:
        return False
    return sum(bool(paper_name(row)) for row in parsed.rows) > 0.9 * len(parsed.rows)


class _Tally:
    """What became of each row."""

    def __init__(self, rows: list[Row], strict: bool, rejects_file: Path | None) -> None:
        self.rows, self.strict, self.rejects_file = rows, strict, rejects_file
        self.reasons: dict[int, str] = {}
        self.leakage = Leakage()

    def rejects(self) -> list[Reject]:
        return [Reject(self.rows[n].place, reason) for n, reason in sorted(self.reasons.items())]

    def records(
        self, pending: dict[int, PendingRecord], loaded: Iterable[Loaded]
    ) -> Iterator[Record]:
        """It raises at its end if the import must not stand, so that no version is published."""
        places: dict[str, str] = {}
        for (index, (record, _)), images in zip(pending.items(), loaded, strict=True):
            if images.fault:
                self.reasons[index] = images.fault
            elif record.id in places:
                self.reasons[index] = f"{places[record.id]} has the same id. Give each row its own."
            else:
                places[record.id] = self.rows[index].place
                self.leakage.add(record, images.pixel_digests)
                if not (self.strict and self.reasons):
                    yield replace(record, images=images.contents)
        if not places:
            raise self._refusal("No row could be imported.")
        if self.strict and self.reasons:
            raise self._refusal(f"--strict refuses the import for {len(self.reasons)} bad row(s).")

    def _refusal(self, summary: str) -> InputError:
        rejects = self.rejects()
        message = " ".join([summary, *map(str, rejects[:QUOTED_REJECTS])])
        if self.rejects_file:
            Location.of(self.rejects_file).write(to_csv(Reject._fields, rejects))
            return InputError(f"{message} All are listed in {self.rejects_file}.")
        return InputError(message + " --rejects FILE lists all." * (len(rejects) > QUOTED_REJECTS))
