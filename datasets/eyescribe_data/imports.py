"""The one ending of every import: candidate records to the next version of a dataset.

Tables, DICOM studies, builds and a pilot's signed reports each only yield candidates. Here they are
de-identified, given their patient and their split, guarded against loss, and stored.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from operator import call
from pathlib import Path
from typing import NamedTuple

from eyescribe_data.batches import Runner, batched, in_this_process
from eyescribe_data.dataset import Dataset, Intake
from eyescribe_data.documents import check_destination
from eyescribe_data.errors import InputError
from eyescribe_data.findings.labels import disagreements
from eyescribe_data.findings.notes import without_notes
from eyescribe_data.ocr import INSTALL_OCR
from eyescribe_data.privacy.burned_in import PRINTED, SKIP, check_text
from eyescribe_data.privacy.deidentify import Identity
from eyescribe_data.privacy.patients import Patient
from eyescribe_data.record import Cell, Record, Split
from eyescribe_data.rejects import WITHDRAWN, Reject, write_rejects
from eyescribe_data.spec import Spec
from eyescribe_data.splits import Leakage, random_split, split_of
from eyescribe_data.storage import Location
from eyescribe_data.store import SHARD_ROWS, DatasetStore
from eyescribe_data.succession import Mode, NextVersion, Pictured
from eyescribe_data.text import language_of

BATCH_IMAGES, BATCH_BYTES, SHARD_BYTES = 128, 32 * 2**20, 128 * 2**20
MAX_BAD_SHARE = 0.05
"""With more rejects, the cause is in the files or the command, and not in single records."""
MAX_BAD_FLOW_SHARE, FEW_BAD_FLOWS = 0.25, 5
"""The same for the records with blood flow, as when a column has another unit."""
QUOTED_REJECTS, QUOTED_RECORDS = 3, 30


class Images(NamedTuple):
    contents: list[bytes]
    pictures: list[str]
    """The digest of each."""
    printed: Sequence[str] = ()
    """Text in them that their door has not judged."""
    fault: str | None = None


@dataclass(frozen=True)
class Candidate:
    """A record as its door read it, with the patient's id as it was written."""

    place: str
    """Where a person finds it."""
    record: Record
    """Its images and its split are still to come."""
    load: Callable[[], Images]
    sizes: Sequence[int]
    """The bytes of each image."""
    identity: Identity = field(default_factory=Identity)
    stated_split: Split | None = None
    dropped: Sequence[str] = ()
    """Why each of its blood-flow values that cannot be right is left out."""
    files: Sequence[str] = ()
    """The names of its files, which messages quote."""
    hides_id: bool = False
    """Its patient id is stored only as a pseudonym."""

    def rejected(self, reason: str) -> Reject:
        patient = self.record.patient if self.record.patient_id else None
        return Reject(self.place, reason, patient, self.identity, self.files, self.hides_id)


@dataclass(frozen=True)
class Imported:
    dataset: Dataset
    rows: int
    """Candidates and rejects together. Of a row with columns for both eyes, each eye counts."""
    rejects: list[Reject]
    dropped_values: list[Reject]
    rejects_file: Location | None
    warnings: list[str]
    disagreements: list[str]
    """The ids of the records whose report states another grade than they have."""
    fetched: int | None = None
    """Of DICOM studies, the number of files that no earlier import had read."""


@dataclass
class Import:
    """One import into the dataset `name`. Making it refuses what can be refused before any work."""

    store: DatasetStore
    name: str
    spec: Spec = field(default_factory=Spec)
    mode: Mode = None
    strict: bool = False
    skip_bad_rows: bool = False
    skip_name_check: bool = False
    """Images are not searched for printed names."""
    rejects_file: Path | None = None

    def __post_init__(self) -> None:
        if self.rejects_file:
            check_destination(self.rejects_file, (".csv",))
        self.version = NextVersion(self.store, self.name, self.mode)

    def finish(
        self,
        found: Iterable[Candidate | Reject],
        run: Runner = in_this_process,
        hints: Sequence[str] = (),
        tolerated: int = 0,
    ) -> Imported:
        """Stores it. `hints` go with a refusal, which `tolerated` rejects never cause."""
        return _Ending(self, list(found), hints, tolerated).stored(run)


class _Ending:
    def __init__(
        self, target: Import, found: list[Candidate | Reject], hints: Sequence[str], tolerated: int
    ) -> None:
        self.target, self.spec, self.version = target, target.spec, target.version
        self.found, self.hints, self.tolerated = found, hints, tolerated
        self.rejects = {n: one for n, one in enumerate(found) if isinstance(one, Reject)}
        self.dropped: list[Reject] = []
        self.cleaned: list[str] = []
        self._without_people = lru_cache(maxsize=4096)(Identity.cleaned)  # keywords recur
        self.renamed: dict[str, str] = {}

    def stored(self, run: Runner) -> Imported:
        spec, admitted = self.spec, self._admitted()
        if not (admitted and self.target.rejects_file):  # a list of rejects has the bad images too
            self._check()
        candidates = [candidate for candidate, _ in admitted.values()]
        self._check_flow(candidates)
        texts = [" ".join([r.report or "", *r.keywords]).strip() for _, r in admitted.values()]
        language = language_of(texts) if any(texts) else self.version.earlier_language
        loads = [[one.load for one in batch] for batch in batches_of(candidates)]
        with closing(run(call, loads, f"Reading the images of {len(admitted)} records")) as loaded:
            dataset = self.version.publish(
                self._records(admitted, loaded),
                self.renamed,
                language=spec.language or language,
                dictionary=spec.dictionary,
                synthetic=spec.synthetic,
                shard_rows=shard_rows_for([sum(one.sizes) for one in candidates]),
                split_by_record=spec.split == "random",
                draw=None if self._stated_splits else spec.draw,
                intake=lambda: Intake(rows=len(self.found), rejected=len(self.rejects)),
            )
        return self._result(dataset)

    @property
    def _candidates(self) -> Iterator[tuple[int, Candidate]]:
        return ((n, one) for n, one in enumerate(self.found) if isinstance(one, Candidate))

    def _admitted(self) -> dict[int, tuple[Candidate, Record]]:
        """The candidates that pass every check that needs no image, each with its clean record."""
        admitted = {}
        for number, candidate in self._candidates:
            try:
                if self.version.is_withdrawn(candidate.record.patient):
                    raise InputError(WITHDRAWN)
                record = replace(self._deidentified(candidate), split=self._split(candidate))
                admitted[number] = candidate, record
                self.dropped += map(candidate.rejected, candidate.dropped)
            except InputError as error:
                self.rejects[number] = candidate.rejected(str(error))
        return admitted

    def _deidentified(self, candidate: Candidate) -> Record:
        record = candidate.record
        identity = candidate.identity | Identity.in_text(record.report or "")
        # A signed draft comes back with its notes, which no model should learn.
        record = replace(record, report=record.report and without_notes(record.report))
        keywords = (" ".join(self._without_people(identity, k).split()) for k in record.keywords)
        clean = replace(
            record,
            report=identity.cleaned(record.report or "") or None,
            keywords=list(dict.fromkeys(filter(None, keywords))),
            columns=[*filter(None, (self._cell(cell, identity) for cell in record.columns))],
        )
        self.cleaned += [candidate.place] * (clean != record)
        if identity.is_named_in(record.id):
            self.renamed[record.id] = self.version.key.pseudonym("record", record.id)
        return replace(
            clean,
            id=self.renamed.get(record.id, record.id),
            patient_id=record.patient_id and self._stored_id(record.patient, identity, candidate),
        )

    def _cell(self, cell: Cell, identity: Identity) -> Cell | None:
        """The cell without people in it. A kept column stays as it is, as does a visit's day."""
        text = cell["text"]
        if not text or cell["name"] in self.spec.kept_columns or not re.search(r"[^\W\d]{2}", text):
            return cell
        # Alone, it is not known to be about a person, so a sex or an age in it stays.
        text = identity.cleaned(text) if identity.shows_in(text) else Identity().cleaned(text)
        return Cell(name=cell["name"], number=None, text=text) if text else None

    def _stored_id(self, patient: Patient, identity: Identity, one: Candidate | Reject) -> str:
        return self.version.id_of(patient, one.hides_id or identity.is_a_name(patient.written))

    @cached_property
    def _stated_splits(self) -> dict[Patient, Split]:
        stated = (one for _, one in self._candidates if self.spec.split == "stated")
        return {one.record.patient: one.stated_split for one in stated if one.stated_split}

    def _split(self, candidate: Candidate) -> Split:
        spec, patient = self.spec, candidate.record.patient
        if spec.split == "test":
            return "test"
        if spec.split == "random":
            return random_split(candidate.record.id, spec.split_seed, spec.split_shares)
        if spec.split == "stated" and candidate.stated_split:
            return candidate.stated_split
        known = self.version.split_of(patient, spec.draw) or self._stated_splits.get(patient)
        return known or split_of(patient.id, spec.split_seed, spec.split_shares)

    def _records(
        self, admitted: dict[int, tuple[Candidate, Record]], loaded: Iterable[Images]
    ) -> Iterator[Pictured]:
        """It raises at its end if the import must not stand, so that no version is published."""
        places: dict[str, str] = {}
        for (number, (candidate, record)), images in zip(admitted.items(), loaded, strict=True):
            try:
                if images.fault:
                    raise InputError(images.fault)
                if self.version.shows_withdrawn(images.pictures):
                    raise InputError(WITHDRAWN)
                if images.printed:
                    written = Identity.in_text(candidate.record.report or "")
                    check_text(images.printed, candidate.identity | written)
                if record.id in places:
                    raise InputError(f"{places[record.id]} has the same id. Give each row its own.")
            except InputError as error:
                self.rejects[number] = candidate.rejected(str(error))
                continue
            places[record.id] = candidate.place
            yield replace(record, images=images.contents), images.pictures
        self._check()

    def _check(self) -> None:
        rows, bad = len(self.found), sum(r.reason != WITHDRAWN for r in self.rejects.values())
        if len(self.rejects) == rows:
            raise self._refusal("No row could be imported.")
        if self.target.strict and (count := len(self.rejects) + len(self.dropped)):
            raise self._refusal(f"--strict refuses the import for {count} bad row(s) or value(s).")
        if bad > max(MAX_BAD_SHARE * rows, self.tolerated) and not self.target.skip_bad_rows:
            raise self._refusal(
                f"{bad} of {rows} rows cannot be imported, so nothing was stored. Correct them, or "
                "pass --skip-bad-rows to import the rest."
            )

    def _check_flow(self, candidates: Sequence[Candidate]) -> None:
        faulty = sum(bool(one.dropped) for one in candidates)
        measured = sum(bool(one.dropped or one.record.blood_flow) for one in candidates)
        most = max(FEW_BAD_FLOWS, MAX_BAD_FLOW_SHARE * measured)
        if faulty > most and not self.target.skip_bad_rows:
            raise self._refusal(
                f"{faulty} of {measured} records have blood flow that cannot be right. Check its "
                "units, or pass --skip-bad-rows to leave those values out."
            )

    def _rejects(self) -> list[Reject]:
        return [reject for _, reject in sorted(self.rejects.items())]

    def _skip_hint(self) -> list[str]:
        reasons = (reject.reason for reject in self.rejects.values())
        return [SKIP] * any(PRINTED in reason or INSTALL_OCR in reason for reason in reasons)

    def _refusal(self, summary: str) -> InputError:
        rejects, file = self._rejects() + self.dropped, self.target.rejects_file
        hints = [*self.hints, *self._skip_hint()]
        message = " ".join([summary, *map(str, rejects[:QUOTED_REJECTS]), *hints])
        if file:
            write_rejects(Location.of(file), rejects)
            return InputError(f"{message} All are listed in {file}.")
        return InputError(message + " --rejects FILE lists all." * (len(rejects) > QUOTED_REJECTS))

    def _list(self, rejects: Sequence[Reject], dataset: Dataset) -> Location:
        """Writes the list of rejects. Only the user's own file may hold a name."""
        if file := self.target.rejects_file:
            write_rejects(Location.of(file), rejects)
            return Location.of(file)

        def nameless(reject: Reject) -> Reject:
            if reject.reason == WITHDRAWN or (
                reject.patient and self.version.is_withdrawn(reject.patient)
            ):
                return Reject("a record", WITHDRAWN)
            patient = reject.patient and Patient.of(
                self._stored_id(reject.patient, reject.identity, reject), reject.patient.source
            )
            return reject.without_names()._replace(patient=patient)

        write_rejects(dataset.rejects_file, map(nameless, rejects))
        return dataset.rejects_file

    def _result(self, dataset: Dataset) -> Imported:
        counts, leakage = Counter[str](), Leakage()
        for entry in dataset.each_entry():
            leakage.add(entry, dataset.pictures[entry.row])
            counts.update(unreported=int(not entry.report), graded=len(entry.grades))
        warnings = leakage.warnings(dataset.manifest.split_by_record) + self.version.warnings
        if counts["unreported"]:
            warnings.append(
                f"{counts['unreported']} record(s) have no report, so no generator trains on them."
            )
        if self.cleaned:
            warnings.append(
                f"Names, numbers or dates that could identify someone were taken out of "
                f"{len(self.cleaned)} record(s), first {self.cleaned[0]}."
            )
        if self.renamed:
            warnings.append(f"{len(self.renamed)} id(s) held a name, and became pseudonyms.")
        language = dataset.manifest.language
        odd = disagreements(dataset.entries, language) if counts["graded"] else {}
        if odd:
            first = [f"{name} ({how})" for name, how in odd.items()][:QUOTED_RECORDS]
            warnings.append(
                f"{len(odd)} report(s) disagree with their grade, which is what a model learns: "
                f"{'; '.join(first)}.{' --json lists all.' * (len(odd) > QUOTED_RECORDS)}"
            )
        rejects = self._rejects()
        listed = self._list(rejects + self.dropped, dataset) if rejects or self.dropped else None
        for what, own in (("row(s)", rejects), ("blood-flow value(s)", self.dropped)):
            if own:
                warnings.append(f"{len(own)} {what} were left out, as listed in {listed}. {own[0]}")
        warnings += self._skip_hint()
        return Imported(dataset, len(self.found), rejects, self.dropped, listed, warnings, [*odd])


def batches_of(candidates: Iterable[Candidate]) -> list[list[Candidate]]:
    """The candidates in batches that fit in memory, so that one of large files has fewer."""
    batches: list[list[Candidate]] = []
    images = weight = 0
    for one in candidates:
        images, weight = images + len(one.sizes), weight + sum(one.sizes)
        if not batches or images > BATCH_IMAGES or weight > BATCH_BYTES:
            batches.append([])
            images, weight = len(one.sizes), sum(one.sizes)
        batches[-1].append(one)
    return batches


def shard_rows_for(sizes: Sequence[int]) -> int:
    """How many records go into a shard. `sizes` has the bytes of each record's images."""
    rows = SHARD_ROWS
    while rows > 1 and any(sum(shard) - max(shard) > SHARD_BYTES for shard in batched(sizes, rows)):
        rows //= 2
    return rows
