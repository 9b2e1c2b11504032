"""What an import and a build both do with their records: make the next version, losing nobody."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

from eyescribe_data.errors import InputError
from eyescribe_data.findings.labels import declared_grades
from eyescribe_data.images import without_tags
from eyescribe_data.privacy.withdrawn import as_patient
from eyescribe_data.record import Entry, Record, Split
from eyescribe_data.shards import DamagedShard
from eyescribe_data.store import SHARD_ROWS, Dataset, DatasetStore, Intake
from eyescribe_data.text import Language

Mode = Literal["append", "replace"] | None
"""With None, the records replace the latest version's only if they hold most of those."""
Pictured = tuple[Record, list[str]]
"""A record with the digest of each of its images."""


def mode_of(append: bool, replace: bool) -> Mode:
    if append and replace:
        raise InputError("--append keeps the earlier records, and --replace does not. Give one.")
    return "append" if append else "replace" if replace else None


class _Joined(NamedTuple):
    """What an append must know of the earlier records, gathered in one reading of them."""

    splits: dict[str, Split]
    scales: dict[str, list[str]]
    has_text: bool


class NextVersion:
    def __init__(self, store: DatasetStore, name: str, mode: Mode = None) -> None:
        self.store, self.name, self.mode = store, name, mode
        self.withdrawn = store.withdrawn(name)
        # A missing key is refused now, before any work.
        self.key = self.withdrawn.key_among(store.keys, name) if self.withdrawn.digests else None
        self.latest = store.open(name) if store.versions(name) else None

    def is_withdrawn(self, patient: str) -> bool:
        return bool(self.key and self.withdrawn.has(patient, self.key))

    def shows_withdrawn(self, pictures: Iterable[str]) -> bool:
        return any(self.is_withdrawn(as_patient(picture)) for picture in pictures)

    def earlier_splits(self) -> dict[str, Split]:
        """By patient, of the records that the new ones join."""
        return self._joined.splits

    @cached_property
    def _joined(self) -> _Joined:
        splits, scales, has_text = {}, dict[str, list[str]](), False
        for entry in self.latest.each_entry() if self.latest and self.mode == "append" else ():
            if entry.patient_id:
                splits[entry.patient_id] = entry.split
            scales |= declared_grades([entry])
            has_text |= bool(entry.report or entry.keywords)
        return _Joined(splits, scales, has_text)

    def publish(
        self,
        records: Iterable[Pictured],
        *,
        language: Language,
        dictionary: Sequence[str] = (),
        synthetic: bool = False,
        shard_rows: int = SHARD_ROWS,
        split_by_record: bool = False,
        intake: Callable[[], Intake] | None = None,
    ) -> Dataset:
        if self.latest and self.mode == "append":
            earlier = self.latest.manifest
            other_language = self._joined.has_text and earlier.language != language
            if other_language or earlier.synthetic != synthetic:
                raise InputError(
                    f"These records differ from those of {earlier.label} in their language, or in "
                    "being synthetic. Import them under another --name."
                )
            dictionary = [*earlier.dictionary, *dictionary]
            shard_rows = min(shard_rows, earlier.shard_rows)
            split_by_record |= earlier.split_by_record
        pictures: dict[str, list[str]] = {}
        return self.store.add(
            self.name,
            self._records(records, pictures),
            language=language,
            dictionary=list(dict.fromkeys(dictionary)),
            synthetic=synthetic,
            shard_rows=shard_rows,
            split_by_record=split_by_record,
            pictures=pictures,
            intake=lambda: self._with_earlier(intake()) if intake else None,
        )

    def _with_earlier(self, own: Intake) -> Intake | None:
        if not (self.latest and self.mode == "append"):
            return own
        earlier = self.latest.manifest.intake
        return earlier and Intake(
            rows=earlier.rows + own.rows, rejected=earlier.rejected + own.rejected
        )

    def _records(self, new: Iterable[Pictured], pictures: dict[str, list[str]]) -> Iterator[Record]:
        """It raises at its end if the version must not stand, so that none is published."""
        texts = {}
        scales = self._joined.scales
        for record, own in new:
            for grade in record.grades:
                if (bands := scales.get(grade["name"], grade["bands"])) != grade["bands"]:
                    raise InputError(
                        f"{self.name} grades {grade['name']} as {', '.join(bands)}. Declare the "
                        "same bands in the spec, or import under another --name."
                    )
            pictures[record.id], texts[record.id] = own, _text_digest(record)
            yield record
        if self.latest and self.mode == "append":
            yield from self._earlier(self.latest, pictures)
        elif self.latest and not self.mode:
            _check_kept(self.latest, pictures, texts)
        if self.store.withdrawn(self.name).digests != self.withdrawn.digests:
            raise InputError(f"A patient was withdrawn from {self.name} meanwhile. Run this again.")

    @staticmethod
    def _earlier(latest: Dataset, pictures: dict[str, list[str]]) -> Iterator[Record]:
        """A new record with the id and the pictures of an earlier one is a correction of it."""
        for entry, record in zip(latest.each_entry(), latest.records(), strict=True):
            own = latest.pictures[entry.row]
            if entry.id not in pictures:
                pictures[entry.id] = own
                yield replace(record, images=[*map(without_tags, record.images)])
            elif set(own).isdisjoint(pictures[entry.id]):
                raise InputError(
                    f"{latest.manifest.label} has a record {entry.id} already, with other images. "
                    "Give the new records ids of their own, in an `id` column."
                )


def _text_digest(record: Record | Entry) -> int:
    return hash((record.report or "", *record.keywords))


def _check_kept(latest: Dataset, pictures: dict[str, list[str]], texts: dict[str, int]) -> None:
    """A record is kept if one of its pictures is, or its id with its text. Ids alone may recur."""
    shown = {picture for own in pictures.values() for picture in own}
    with suppress(DamagedShard):  # it has nothing left to lose, and this import may repair it
        changed = (e for e in latest.each_entry() if texts.get(e.id) != _text_digest(e))
        lost = sum(shown.isdisjoint(latest.pictures[entry.row]) for entry in changed)
        if 2 * lost > (records := latest.manifest.records - len(latest.withdrawn)):
            raise InputError(
                f"The new version would lack {lost} of the {records} records of "
                f"{latest.manifest.label}. Pass --append to add to them, --replace to do without "
                "them, or another --name."
            )
