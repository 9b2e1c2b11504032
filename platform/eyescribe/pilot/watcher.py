"""Following the archive: a draft for each new study, and the archive's own report when it comes."""

import json
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta

from eyescribe.pilot.drafting import Drafter, EyeDrafting, StudyImages
from eyescribe.pilot.events import Draft, Reference, Signed
from eyescribe.pilot.history import History, StudyHistory
from eyescribe.registry.source import ModelSource
from eyescribe_data.archive.dicomweb import Archive, ArchiveError
from eyescribe_data.archive.fetched import patient_of, study_id
from eyescribe_data.archive.reports import DicomReport, report_in, texts_by_eye
from eyescribe_data.archive.sources import DicomStudy, Instance, Selection
from eyescribe_data.dicom import reading_dicom
from eyescribe_data.errors import InputError
from eyescribe_data.images import encode, picture_of
from eyescribe_data.privacy.patients import Issuers, Patient, Roster
from eyescribe_data.record import EYES, Eye
from eyescribe_data.store import DatasetStore

WATCHED_DAYS = 30
"""How long after its day a study's new images and reports are still noticed."""
SEARCHING_SHARE = 0.05
"""Of its time, a busy archive is asked about all those days. In between it is asked about two."""
RETRY_ROUNDS = 10
"""After this many, an image that could not be fetched is asked for again."""

log = logging.getLogger("ray.serve")


class Watcher:
    def __init__(
        self,
        history: History,
        datasets: DatasetStore,
        archive: Archive,
        selection: Selection,
        shadow: bool,
    ) -> None:
        self.history, self.datasets, self.archive = history, datasets, archive
        self.selection, self.shadow = selection, shadow
        self._settled: set[DicomStudy] = set()
        self._incomplete: set[DicomStudy] = set()
        self._next_whole_search, self._rounds = 0.0, 0
        self._learned: dict[ModelSource, tuple[Roster, set[str]]] = {}

    def look(self, drafter: Callable[[], Drafter]) -> int:
        """Draft the archive's new studies. Returns how many failed, which the next round tries."""
        (began, searched), today, failed = self.history.begin_pilot(), date.today(), 0
        since = self.selection.since or began
        # After a pause, it goes on from its last search. A new first day is searched from there.
        recent = searched - timedelta(WATCHED_DAYS) if since == began else since
        started, self._rounds = time.monotonic(), self._rounds + 1
        is_whole = started >= self._next_whole_search
        first = max(since, recent if is_whole else today - timedelta(1))
        found = self.archive.studies(Selection(first, None, self.selection.modality))
        if is_whole:
            self._settled.intersection_update(found)
            self._next_whole_search = started + (time.monotonic() - started) / SEARCHING_SHARE
        if not self._rounds % RETRY_ROUNDS:
            self._settled, self._incomplete = self._settled - self._incomplete, set()
        issuers = Issuers.settle(self.datasets.storage, (study.issuer for study in found))
        for study in found:
            if study not in self._settled or study.instance_count is None:
                drafter()  # without a model, no study can be drafted
                try:
                    self._update(study, issuers.source_of(study.issuer), drafter)
                    self._settled.add(study)
                except ArchiveError:
                    raise
                except Exception as error:  # one study must not hold up the others
                    log.warning("A study failed with %s", type(error).__name__)
                    failed += 1
        if is_whole and not failed and (began, searched) != (since, today):
            self.history.note_search(since, today)
        return failed

    def refresh(
        self, known: StudyHistory, drafter: Callable[[], Drafter], named: Mapping[str, Eye]
    ) -> bool:
        """Brings one study up to date, with the eyes that were named. False if it is gone."""
        study = self.archive.study(self.history.header(known.draft).tags["StudyInstanceUID"])
        if study:
            self._update(study, known.draft.source, drafter, named)
        return bool(study)

    def _update(
        self,
        study: DicomStudy,
        source: str,
        drafter: Callable[[], Drafter],
        named: Mapping[str, Eye] | None = None,
    ) -> None:
        key = self.history.key
        name = study_id(key, study.uid)
        if self._is_withdrawn(patient_of(key, study.patient, study.uid, source)):
            if not self.history.study(name).unsent:
                self.history.erase(name)
            return
        # The history is read second, so it has every report of ours that the archive lists.
        instances, known = self.archive.instances(study), self.history.study(name)
        last, own = known.last(Draft), {uid for one in known.every(Signed) for uid in one.files}
        modality = self._modality(study, instances, last)
        images = self._images(instances, modality)
        reports = [one for one in instances if one.is_report and one.uid not in own]

        read, held = self._read(study, reports)
        is_reported = bool(_reference(read, held, EYES).texts)
        # A hidden draft is replaced when the pilot goes live.
        is_forced = last and (
            named
            or self._is_renamed(study, last)
            or (last.shadow > self.shadow and not is_reported)
        )
        if last:
            is_due = bool(is_forced) or last.instances != self._digest(study, images)
        else:
            is_due = bool(images) and (self.shadow or not is_reported)
        if is_due:
            eyes = {**(last.named if last else {}), **(named or {})}
            fetched = StudyImages.fetch(self.archive, study, images, eyes, key)
            self._incomplete |= {study} if fetched.missing else set()
            digest = self._digest(study, [i for i in images if i.uid not in fetched.missing])
            is_new = is_forced or not last or last.instances != digest
            if is_new and (draft := self._draft(study, source, name, fetched, drafter())):
                about = {"instances": digest, "modality": modality, "named": eyes}
                known.add(draft.model_copy(update=about))
                known = self.history.study(name)
        if reports and known.count(Draft):
            reference = _reference(read, held, [*known.draft.eyes] or EYES)
            earlier = known.last(Reference) or Reference(texts={})
            if (earlier.texts, earlier.held) != (reference.texts, reference.held):
                known.add(reference)

    def _images(self, instances: Sequence[Instance], modality: str) -> list[Instance]:
        wants = replace(self.selection, modality=modality or None).wants
        return [one for one in instances if wants(one) and not one.is_report]

    def _modality(
        self, study: DicomStudy, instances: Sequence[Instance], last: Draft | None
    ) -> str:
        """A study keeps the one that it was drafted for, whatever the service is restarted with."""
        now = self.selection.modality or ""
        if not last or last.modality is not None:
            return last.modality or "" if last else now
        tried = now, "", *sorted({instance.modality for instance in instances})
        fitting = (
            m for m in tried if self._digest(study, self._images(instances, m)) == last.instances
        )
        return next(fitting, now)

    def _is_renamed(self, study: DicomStudy, last: Draft) -> bool:
        """Whether the archive has corrected the patient's name or birth date."""
        if last.person:
            return last.person != self._person(study)
        # A search may garble a name, so only the date can be compared with a file's.
        return study.person[1] not in ("", self.history.header(last).tags["PatientBirthDate"])

    def _person(self, study: DicomStudy) -> str:
        return self.history.key.pseudonym("person", json.dumps(study.person))

    def _digest(self, study: DicomStudy, instances: Sequence[Instance]) -> str:
        named = [study.patient, *sorted(instance.uid for instance in instances)]
        return self.history.key.pseudonym("instances", json.dumps(named))

    def _read(
        self, study: DicomStudy, reports: list[Instance]
    ) -> tuple[list[DicomReport], str | None]:
        """The archive's own reports, and why one could not be read."""
        read, held = list[DicomReport](), None
        for instance in reports:
            try:
                file = self.archive.fetch(study, instance)
                with reading_dicom("The report"):
                    read += filter(None, [report_in(file)])
            except ArchiveError:
                raise
            except InputError as error:
                held = str(error)
        return read, held

    def _draft(
        self, study: DicomStudy, source: str, name: str, images: StudyImages, drafter: Drafter
    ) -> Draft | None:
        key, metadata = self.history.key, drafter.metadata
        if not images.tags:
            return None
        patient = patient_of(key, images.tags["PatientID"], study.uid, source)
        if self._is_withdrawn(patient, images.pictures):
            return None
        learned, shown = self._learned_from(drafter)
        drafting, eyes, held = (
            EyeDrafting(self.history, self.datasets, name, drafter),
            {},
            [*images.held],
        )
        for eye, kinds in sorted(images.frames.items(), reverse=True):  # the right eye first
            eyes[eye], others = drafting.draft(eye, kinds)
            held += (f"The model did not read the {eye} eye's {kind}." for kind in others)
        unsided = {own: picture_of(frame.crop) for own, frame in images.unsided.items()}
        for own, picture in unsided.items():
            self.history.write_file(name, picture, encode(images.unsided[own].whole))
        return Draft(
            patient=patient.pseudonym(key),
            source=source,
            header=key.encrypted(images.header.model_dump_json().encode()).decode(),
            instances="",
            model=drafter.source.name,
            version=drafter.source.version,
            language=metadata.language,
            lexicon=self.history.add_lexicon(drafter.lexicon),
            template=self.history.add_template(metadata.template) if metadata.template else None,
            shadow=self.shadow,
            in_training=patient in learned or not shown.isdisjoint(images.pictures),
            eyes=eyes,
            held=held,
            person=self._person(study),
            unsided=unsided,
        )

    def _is_withdrawn(self, patient: Patient, pictures: Sequence[str] = ()) -> bool:
        """From the pilot, or from any dataset before the pilot began."""
        listed, key = self.history.withdrawn(), self.history.key
        is_listed = listed.has(patient, key) or listed.shows(pictures, key)
        return is_listed or bool(self.datasets.has_withdrawn(patient, pictures))

    def _learned_from(self, drafter: Drafter) -> tuple[Roster, set[str]]:
        """The patients and pictures of the model's training, as far as this storage has them."""
        if drafter.source not in self._learned:
            metadata, patients, pictures = drafter.metadata, [], set[str]()
            for data in metadata.lineage:
                if dataset := data.among(self.datasets.every_version(data.name)):
                    for entry in (e for e in dataset.each_entry() if e.split != "test"):
                        pictures.update(dataset.pictures[entry.row])
                        patients.append(entry.patient)
            self._learned[drafter.source] = Roster(patients, self.history.keys.present()), pictures
        return self._learned[drafter.source]


def _reference(reports: list[DicomReport], held: str | None, eyes: Sequence[Eye]) -> Reference:
    try:
        return Reference(texts=texts_by_eye(reports, eyes), held=held)
    except InputError as error:
        return Reference(texts={}, held=str(error))
