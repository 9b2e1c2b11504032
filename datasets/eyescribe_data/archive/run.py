"""An import of DICOM studies: fetch what is new, make a record of each eye, and store those."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from eyescribe_data.archive.candidates import WITHDRAWN, Placed, Placing
from eyescribe_data.archive.dicomweb import ArchiveDown, ArchiveError
from eyescribe_data.archive.fetched import Fetched, Fetcher, patient_id, study_id
from eyescribe_data.archive.sources import DicomStudy, Held, Instance, Selection, Source
from eyescribe_data.archive.table import ReportTable
from eyescribe_data.batches import usable_cpus, with_progress
from eyescribe_data.building.review import Builds
from eyescribe_data.documents import check_destination, to_csv
from eyescribe_data.errors import InputError
from eyescribe_data.importers.run import QUOTED_REJECTS, shard_rows_for
from eyescribe_data.importers.spec import Spec
from eyescribe_data.publishing import Mode, NextVersion, Pictured
from eyescribe_data.splits import Leakage
from eyescribe_data.storage import Location
from eyescribe_data.store import Dataset, DatasetStore, Intake
from eyescribe_data.text import language_of

MAX_THREADS = 8


@dataclass(frozen=True)
class ImportedStudies:
    dataset: Dataset
    placed: int
    held: list[Held]
    held_file: Location | None
    warnings: list[str]
    fetched: int | None = None
    """The number of instances that no earlier import had read."""


@dataclass
class StudyImport:
    """The part that an archive, a folder and a pilot's signed reports share."""

    store: DatasetStore
    name: str
    spec: Spec = field(default_factory=Spec)
    mode: Mode = None
    strict: bool = False
    held_file: Path | None = None

    def __post_init__(self) -> None:
        if self.held_file:
            check_destination(self.held_file, (".csv",))
        self.version = NextVersion(self.store, self.name, self.mode)
        self.home = self.store.home(self.name)
        self.builds = Builds.read(self.home)
        self.key = self.builds.key_among(self.store.keys, self.name)

    def note_key(self) -> None:
        """Before anything is stored under a pseudonym, so that a withdrawal can find it."""
        self.builds.model_copy(update={"key": self.key.fingerprint}).write(self.home)

    def publish(self, found: Callable[[], Iterable[Placed | Held]]) -> ImportedStudies:
        """`found` is gone through twice, so that no report or image has to stay in memory."""
        held, sizes, unreported = list[Held](), list[int](), 0

        def texts() -> Iterator[str]:
            nonlocal unreported
            for one in self._allowed(found()):
                if isinstance(one, Held):
                    held.append(one)
                else:
                    sizes.append(sum(one.pictures.values()))
                    unreported += not one.record.report
                    yield " ".join([one.record.report or "", *one.record.keywords])

        language, leakage = language_of(texts()), Leakage()
        if not sizes:
            raise self._refusal("No record could be made.", held)
        if self.strict and held:
            raise self._refusal(f"--strict refuses the import for {len(held)} held item(s).", held)
        earlier = self.version.latest and self.mode == "append" and self.version.latest.manifest
        if earlier and unreported == len(sizes):
            language = earlier.language
        dataset = self.version.publish(
            self._records(found(), leakage),
            language=self.spec.language or language,
            dictionary=self.spec.dictionary,
            synthetic=self.spec.synthetic,
            shard_rows=shard_rows_for(sizes),
            split_by_record=self.spec.split == "random",
            intake=lambda: Intake(rows=len(sizes) + len(held), rejected=len(held)),
        )
        notes, listed = leakage.warnings(self.spec.split == "random"), None
        if unreported:
            notes.append(f"{unreported} record(s) have no report, so no generator trains on them.")
        if held:
            listed = self._list(held, dataset)
            notes.append(f"{len(held)} item(s) are held, as listed in {listed}. {held[0]}")
        return ImportedStudies(dataset, len(sizes), held, listed, notes)

    def _allowed(self, found: Iterable[Placed | Held]) -> Iterator[Placed | Held]:
        for one in found:
            if isinstance(one, Placed) and (
                self.version.is_withdrawn(one.record.patient_id or "")
                or self.version.shows_withdrawn(one.pictures)
            ):
                Fetched(self.home).forget(one.record.id.partition("-")[0])
                one = Held("a study", WITHDRAWN)
            yield one

    def _records(self, found: Iterable[Placed | Held], leakage: Leakage) -> Iterator[Pictured]:
        splits = self.version.earlier_splits()
        for one in self._allowed(found):
            if isinstance(one, Placed):
                record, images = one.record, [*map(one.read, one.pictures)]
                known = splits.get(record.patient_id or "")
                split = self.spec.split_for(
                    record.id, record.patient_id, one.stated_split or "", known
                )
                leakage.add(record := replace(record, images=images, split=split), one.pictures)
                yield record, [*one.pictures]

    def _list(self, held: Sequence[Held], dataset: Dataset | None = None) -> Location:
        """Folders are often named after patients, so only the user's own list has paths."""
        listed = Location.of(self.held_file) if self.held_file else dataset and dataset.rejects_file
        assert listed
        columns = len(Held._fields) - (not self.held_file)
        listed.write(to_csv(Held._fields[:columns], (one[:columns] for one in held)))
        return listed

    def _refusal(self, summary: str, held: Sequence[Held]) -> InputError:
        message = " ".join([summary, *map(str, held[:QUOTED_REJECTS])])
        if self.held_file:
            return InputError(f"{message} All are listed in {self._list(held)}.")
        return InputError(message + " --rejects FILE lists all." * (len(held) > QUOTED_REJECTS))


def import_studies(
    target: StudyImport,
    source: Source,
    selection: Selection,
    table: ReportTable | None = None,
    threads: int | None = None,
) -> ImportedStudies:
    # pydicom's warnings quote tags. The filter is for all threads, so it is set here.
    with warnings.catch_warnings(action="ignore"):
        # The order of the archive, which is that of the dates, would give the studies away.
        studies = sorted(source.studies(selection), key=lambda s: study_id(target.key, s.uid))
        if not (studies or source.held):
            raise InputError("No study with images was found. Check the dates and the modality.")
        target.note_key()
        fetcher = Fetcher(source, Fetched(target.home), target.key, table)
        fetch = partial(_fetch, fetcher, target.version, selection)
        with (
            ThreadPoolExecutor(threads or min(MAX_THREADS, usable_cpus())) as pool,
            closing(pool.map(fetch, studies)) as results,  # type: ignore[type-var]
        ):
            try:
                listed = list(
                    with_progress(results, f"Reading {len(studies)} studies", len(studies))
                )
            except ArchiveDown as error:
                raise ArchiveDown(f"{error} Run this again: it goes on where it stopped.") from None

    def found() -> Iterator[Placed | Held]:
        yield from source.held
        for study, (instances, _) in zip(studies, listed, strict=True):
            if isinstance(instances, Held):
                yield instances
            else:
                yield from Placing(fetcher, study, instances).each()

    imported = target.publish(found)
    notes = [*(table.warnings if table else ()), *imported.warnings]
    if table and (rows := table.unjoined([study.accession for study in studies])):
        notes.append(f"{len(rows)} row(s) have no study's accession number, first {rows[0].place}.")
    if anonymous := sum(not study.patient for study in studies):
        notes.append(
            f"{anonymous} studies have no Patient ID. If two are of one patient, they may be in "
            "different splits."
        )
    return replace(imported, warnings=notes, fetched=sum(count for _, count in listed))


def _fetch(
    fetcher: Fetcher, version: NextVersion, selection: Selection, study: DicomStudy
) -> tuple[list[Instance] | Held, int]:
    patient = patient_id(fetcher.key, study.patient, study.uid)
    if version.is_withdrawn(patient) or version.is_withdrawn(study.patient):
        fetcher.fetched.forget(study_id(fetcher.key, study.uid))
        return Held("a study", WITHDRAWN), 0
    try:
        instances = [*filter(selection.wants, fetcher.source.instances(study))]
    except ArchiveError:
        raise
    except InputError as error:
        return Held(f"study {study.uid}, all of it", str(error), patient), 0
    return instances, fetcher.update(study, instances)
