"""How a new version follows the latest: the same patients, in the same splits, and nobody lost."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from typing import Literal, NamedTuple

from eyescribe_data import migrations
from eyescribe_data.dataset import Dataset, Intake
from eyescribe_data.errors import InputError
from eyescribe_data.findings.labels import declared_grades
from eyescribe_data.privacy.keys import Key
from eyescribe_data.privacy.patients import OWN, Patient, Roster
from eyescribe_data.record import Entry, Record, Split
from eyescribe_data.shards import DamagedShard
from eyescribe_data.splits import Shares
from eyescribe_data.store import DatasetNotes, DatasetStore
from eyescribe_data.text import Language

Mode = Literal["append", "replace"] | None
"""With None, the records replace the latest version's only if they hold most of those."""
Pictured = tuple[Record, list[str]]
"""A record with the digest of each of its images."""


def mode_of(append: bool, replace: bool) -> Mode:
    if append and replace:
        raise InputError("--append keeps the earlier records, and --replace does not. Give one.")
    return "append" if append else "replace" if replace else None


class _Earlier(NamedTuple):
    """What must be known of the latest version's records, gathered in one reading of them."""

    patients: Roster
    splits: dict[Patient, Split]
    scales: dict[str, list[str]]
    has_text: bool


class NextVersion:
    def __init__(self, store: DatasetStore, name: str, mode: Mode = None) -> None:
        self.store, self.name, self.mode, self.home = store, name, mode, store.home(name)
        self.withdrawn = store.withdrawn(name)
        # A missing key is refused now, before any work.
        self._list_key = self.withdrawn.key_among(store.keys, name) if self.withdrawn else None
        self.latest = store.open(name) if store.versions(name) else None
        self.joined = self.latest if mode == "append" else None
        if self.joined and DatasetNotes.read(self.home).key:
            self.key  # noqa: B018  Only the key tells whether a new id has a pseudonym there.
        self.warnings: list[str] = []
        self._ids: dict[Patient, str] = {}
        self.is_withdrawn = cache(self._is_withdrawn)
        self._was_drawn_with = cache(self._fits)

    @cached_property
    def key(self) -> Key:
        """The key of its pseudonyms. It is noted before any is stored, for withdrawals."""
        notes = DatasetNotes.read(self.home)
        key = notes.key_among(self.store.keys, self.name)
        if not notes.key:
            notes.model_copy(update={"key": key.fingerprint, "from_tables": True}).write(self.home)
        return key

    def note_crops(self) -> Key:
        """Notes that ultrasound frames are cropped to the globe in it, and returns its key."""
        key = self.key
        DatasetNotes.read(self.home).model_copy(update={"from_tables": False}).write(self.home)
        return key

    def _is_withdrawn(self, patient: Patient) -> bool:
        return bool(self._list_key and self.withdrawn.has(patient, self._list_key))

    def shows_withdrawn(self, pictures: Iterable[str]) -> bool:
        return bool(self._list_key and self.withdrawn.shows(pictures, self._list_key))

    @cached_property
    def _earlier(self) -> _Earlier:
        splits, scales, has_text = {}, dict[str, list[str]](), False
        with suppress(*[] if self.joined else [DamagedShard]):  # this import may repair it
            for entry in self.latest.each_entry() if self.latest else ():
                if entry.patient_id:
                    splits[entry.patient] = entry.split
                scales |= declared_grades([entry])
                has_text |= bool(entry.report or entry.keywords)
        return _Earlier(Roster(splits, self.store.keys.present()), splits, scales, has_text)

    @property
    def earlier_language(self) -> Language:
        return self.joined.manifest.language if self.joined else "en"

    def split_of(self, patient: Patient, draw: tuple[int, Shares] | None) -> Split | None:
        """The split that they have already, if the new records join theirs or are drawn alike."""
        if not (found := self._earlier.patients.find(patient)):
            return None
        return self._earlier.splits[found[0]] if self.joined or self._was_drawn_with(draw) else None

    def _fits(self, draw: tuple[int, Shares] | None) -> bool:
        return bool(self.latest and draw and migrations.was_drawn_with(self.latest, draw))

    def id_of(self, patient: Patient, hidden: bool) -> str:
        """The one id under which this version stores them. A `hidden` one becomes a pseudonym."""
        if patient not in self._ids:
            found = self._earlier.patients.find(patient) if self.joined else []
            self._ids[patient] = (
                found[0].written
                if found
                else self._pseudonym(patient)
                if hidden
                else patient.written
            )
        return self._ids[patient]

    def _pseudonym(self, patient: Patient) -> str:
        """Their pseudonym. One that a dataset has already is kept, as models know them by it."""
        known = (one for one in patient.pseudonyms(self.key) if one in self._pseudonyms)
        pseudonym = next(known, patient.pseudonym(self.key))
        # Whoever groups the records by `patient_id` alone must not join two sources' patients.
        suffix = self.key.pseudonym("source", patient.source)[:4]
        return pseudonym if patient.source == OWN else f"{pseudonym}-{suffix}"

    @cached_property
    def _pseudonyms(self) -> set[str]:
        store, found = self.store, set[str]()
        for name in (name for name in store.names() if DatasetNotes.read(store.home(name)).key):
            *older, latest = store.every_version(name)
            for dataset in (*(d for d in older if d.manifest.source is None), latest):
                with suppress(DamagedShard):
                    found |= {(e.patient_id or "")[:14] for e in dataset.each_entry()}
        return found

    def publish(
        self,
        records: Iterable[Pictured],
        renamed: Mapping[str, str],
        *,
        language: Language,
        dictionary: Sequence[str],
        synthetic: bool,
        shard_rows: int,
        split_by_record: bool,
        draw: tuple[int, Shares] | None,
        intake: Callable[[], Intake],
    ) -> Dataset:
        """Stores the version. `renamed` has the new id of each record whose own held a name."""
        source: str | None = OWN
        if self.joined:
            earlier = self.joined.manifest
            other_language = self._earlier.has_text and earlier.language != language
            if other_language or earlier.synthetic != synthetic:
                raise InputError(
                    f"These records differ from those of {earlier.label} in their language, or in "
                    "being synthetic. Import them under another --name."
                )
            dictionary = [*earlier.dictionary, *dictionary]
            shard_rows = min(shard_rows, earlier.shard_rows)
            split_by_record |= earlier.split_by_record
            draw = draw if self._was_drawn_with(draw) else None
            source = None if earlier.source is None else OWN
        pictures: dict[str, list[str]] = {}
        return self.store.add(
            self.name,
            self._records(records, renamed, pictures),
            language=language,
            dictionary=list(dict.fromkeys(dictionary)),
            synthetic=synthetic,
            shard_rows=shard_rows,
            split_by_record=split_by_record,
            source=source,
            draw=draw,
            pictures=pictures,
            intake=lambda: self._with_earlier(intake()),
        )

    def _with_earlier(self, own: Intake) -> Intake | None:
        if not self.joined:
            return own
        earlier = self.joined.manifest.intake
        return earlier and Intake(
            rows=earlier.rows + own.rows, rejected=earlier.rejected + own.rejected
        )

    def _records(
        self, new: Iterable[Pictured], renamed: Mapping[str, str], pictures: dict[str, list[str]]
    ) -> Iterator[Record]:
        """It raises at its end if the version must not stand, so that none is published."""
        texts, scales = {}, self._earlier.scales if self.joined else {}
        for record, own in new:
            for grade in record.grades:
                if (bands := scales.get(grade["name"], grade["bands"])) != grade["bands"]:
                    raise InputError(
                        f"{self.name} grades {grade['name']} as {', '.join(bands)}. Declare the "
                        "same bands in the spec, or import under another --name."
                    )
            pictures[record.id], texts[record.id] = own, _text_digest(record)
            yield record
        if self.joined:
            yield from _not_corrected(self.joined, renamed, pictures)
        elif self.latest and not self.mode:
            self._check_kept(self.latest, pictures, texts)
        now = self.store.withdrawn(self.name)
        if (now.patients, now.digests) != (self.withdrawn.patients, self.withdrawn.digests):
            raise InputError(f"A patient was withdrawn from {self.name} meanwhile. Run this again.")

    def _check_kept(
        self, latest: Dataset, pictures: dict[str, list[str]], texts: dict[str, int]
    ) -> None:
        """Refuses to lose half of the records. One is kept with a picture, or its id and text."""
        shown = {picture for own in pictures.values() for picture in own}
        with suppress(DamagedShard):  # it has nothing left to lose, and this import may repair it
            changed = (e for e in latest.each_entry() if texts.get(e.id) != _text_digest(e))
            lost = sum(shown.isdisjoint(latest.pictures[entry.row]) for entry in changed)
            records = latest.manifest.records - len(latest.withdrawn)
            lacks = f"{lost} of the {records} records of {latest.manifest.label}"
            if 2 * lost >= records:
                raise InputError(
                    f"The new version would lack {lacks}. Pass --append to add to them, --replace "
                    "to do without them, or another --name."
                )
            self.warnings += [f"This version lacks {lacks}. --append keeps them."] * bool(lost)


def _not_corrected(
    latest: Dataset, renamed: Mapping[str, str], pictures: dict[str, list[str]]
) -> Iterator[Record]:
    """A new record with the id and the pictures of an earlier one is a correction of it."""
    for entry, record in zip(latest.each_entry(), latest.records(), strict=True):
        own, now = latest.pictures[entry.row], renamed.get(entry.id, entry.id)
        if now not in pictures:
            pictures[entry.id] = own
            yield replace(record, images=migrations.bare_images(record), source=entry.source)
        elif set(own).isdisjoint(pictures[now]):
            raise InputError(
                f"{latest.manifest.label} has a record {entry.id} already, with other images. "
                "Give the new records ids of their own, in an `id` column."
            )


def _text_digest(record: Record | Entry) -> int:
    return hash((record.report or "", *record.keywords))
