"""Following the archive: a draft for each new study, and the archive's own report when it comes."""

import json
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from pydicom import Dataset

from eyescribe.inference.bundle import BundleMetadata
from eyescribe.inference.prediction import Triage
from eyescribe.inference.statements import Composition
from eyescribe.inference.warnings import Caveat
from eyescribe.pilot.history import (
    Draft,
    EyeDraft,
    Header,
    History,
    Reference,
    Signed,
    StoredFrame,
    StudyHistory,
)
from eyescribe.registry.source import ModelSource
from eyescribe_data.archive.dicomweb import Archive, ArchiveError
from eyescribe_data.archive.fetched import patient_of, study_id
from eyescribe_data.archive.frames import Frame, eye_of, frames_of
from eyescribe_data.archive.reports import DicomReport, report_in, texts_by_eye
from eyescribe_data.archive.sources import DicomStudy, Instance, Selection, tag_text
from eyescribe_data.dicom import has_pixels, reading_dicom
from eyescribe_data.errors import InputError
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.images import MAX_IMAGES, encode, picture_of
from eyescribe_data.privacy.patients import Issuers, Patient, Roster, normal_id
from eyescribe_data.record import EYES, Eye
from eyescribe_data.store import DatasetNotes, DatasetStore

WATCHED_DAYS = 30
"""How long after its day a study's new images and reports are still noticed."""
SEARCHING_SHARE = 0.05
"""Of its time, a busy archive is asked about all those days. In between it is asked about two."""
HEADER_TAGS = ["PatientName", "PatientID", "IssuerOfPatientID", "PatientBirthDate", "PatientSex"]
HEADER_TAGS += ["StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "AccessionNumber"]
HEADER_TAGS += ["ReferringPhysicianName", "StudyDescription", "InstitutionName"]

log = logging.getLogger("ray.serve")


class Written(NamedTuple):
    """A model's answer for one eye."""

    report: str | None
    caveats: list[Caveat]
    note: str | None = None
    composition: Composition | None = None
    triage: Triage | None = None


class Drafter(NamedTuple):
    """The version of the model that is served now."""

    source: ModelSource
    metadata: BundleMetadata
    write: Callable[[list[bytes], Eye], Written]


class _Images(NamedTuple):
    header: Header
    frames: dict[Eye, dict[str, Frame]]
    """By the digest of what a model reads of each."""
    held: list[str]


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
        self._next_whole_search = 0.0
        self._learned: dict[ModelSource, tuple[Roster, set[str]]] = {}

    def look(self, drafter: Callable[[], Drafter]) -> int:
        """One round. Returns how many studies failed, which the next round tries again."""
        setup, today, failed = self.history.setup(), date.today(), 0
        since = self.selection.since or setup.since
        # After a pause, it goes on from its last search. A new first day is searched from there.
        recent = setup.searched - timedelta(WATCHED_DAYS) if since == setup.since else since
        started = time.monotonic()
        is_whole = started >= self._next_whole_search
        first = max(since, recent if is_whole else today - timedelta(1))
        found = self.archive.studies(Selection(first, None, self.selection.modality))
        if is_whole:
            self._settled.intersection_update(found)
            self._next_whole_search = started + (time.monotonic() - started) / SEARCHING_SHARE
        issuers = Issuers.settle(self.datasets.storage, (study.issuer for study in found))
        for study in found:
            if study not in self._settled or study.instance_count is None:
                model = drafter()
                try:
                    self._update(study, issuers.source_of(study.issuer), model)
                    self._settled.add(study)
                except ArchiveError:
                    raise
                except Exception as error:  # one study must not hold up the others
                    log.warning("A study failed with %s", type(error).__name__)
                    failed += 1
        if is_whole and not failed and (setup.since, setup.searched) != (since, today):
            self.history.note(setup.model_copy(update={"since": since, "searched": today}))
        return failed

    def _update(self, study: DicomStudy, source: str, drafter: Drafter) -> None:
        key = self.history.key
        known = self.history.study(study_id(key, study.uid))
        if self._is_withdrawn(patient_of(key, study.patient, study.uid, source)):
            if not known.unsent:
                self.history.erase(known.id)
            return
        own = {uid for signed in known.every(Signed) for uid in signed.files}
        listed = [i for i in self.archive.instances(study) if self.selection.wants(i)]
        reports = [i for i in listed if i.is_report and i.uid not in own]
        images = [i for i in listed if not i.is_report]
        last, shown = known.last(Draft), self._digest(study, images)

        read, held = self._read(study, reports)
        is_reported = bool(_reference(read, held, EYES).texts)
        if last:  # a hidden draft is replaced when the pilot goes live
            is_due = last.instances != shown or (last.shadow > self.shadow and not is_reported)
        else:
            is_due = bool(images) and (self.shadow or not is_reported)
        if is_due and (draft := self._draft(study, source, known, images, drafter)):
            known.add(draft)
            known = self.history.study(known.id)
        if reports and known.count(Draft):
            reference = _reference(read, held, [*known.draft.eyes] or EYES)
            earlier = known.last(Reference) or Reference(texts={})
            if (earlier.texts, earlier.held) != (reference.texts, reference.held):
                known.add(reference)

    def _digest(self, study: DicomStudy, instances: Sequence[Instance]) -> str:
        named = [study.patient, *sorted(instance.uid for instance in instances)]
        return self.history.key.pseudonym("instances", json.dumps(named))

    def _read(
        self, study: DicomStudy, reports: list[Instance]
    ) -> tuple[list[DicomReport], str | None]:
        """The archive's own reports, and why one could not be read."""
        read, held = list[DicomReport](), None
        for file in [self.archive.fetch(study, instance) for instance in reports]:
            try:
                with reading_dicom("The report"):
                    read += filter(None, [report_in(file)])
            except InputError as error:
                held = str(error)
        return read, held

    def _draft(
        self,
        study: DicomStudy,
        source: str,
        known: StudyHistory,
        instances: list[Instance],
        drafter: Drafter,
    ) -> Draft | None:
        key, metadata = self.history.key, drafter.metadata
        if not (images := self._images(study, instances)):
            return None
        patient = patient_of(key, images.header.tags["PatientID"], study.uid, source)
        pictures = [picture for own in images.frames.values() for picture in own]
        if self._is_withdrawn(patient, pictures):
            return None
        learned, shown = self._learned_from(drafter)
        lexicon = (metadata.labels and metadata.labels.lexicon) or load_lexicon(None)
        read, urgent = lexicon.reader(metadata.language), lexicon.urgent(metadata.language)
        eyes = {}
        for eye, frames in sorted(images.frames.items(), reverse=True):  # the right eye first
            written = self._write(drafter, [*frames.values()], eye)
            pressing = urgent.intersection(read(written.report or ""))
            if written.composition and metadata.template:
                held = (metadata.template.statements[n] for n in written.composition.selection.held)
                pressing |= {s.text for s in held if s.urgent and pressing.isdisjoint(read(s.text))}
            for picture, frame in frames.items():
                self.history.write_file(known.id, picture, encode(frame.whole))
            eyes[eye] = EyeDraft(
                frames=[
                    StoredFrame(picture=picture, box=frame.box, may_have_print=frame.may_have_print)
                    for picture, frame in frames.items()
                ],
                urgent=sorted(pressing),
                **written._asdict(),
            )
        return Draft(
            patient=patient.pseudonym(key),
            source=source,
            header=key.encrypted(images.header.model_dump_json().encode()).decode(),
            instances=self._digest(study, instances),
            model=drafter.source.name,
            version=drafter.source.version,
            language=metadata.language,
            lexicon=self.history.add_lexicon(lexicon),
            template=self.history.add_template(metadata.template) if metadata.template else None,
            shadow=self.shadow,
            in_training=patient in learned or not shown.isdisjoint(pictures),
            eyes=eyes,
            held=images.held,
        )

    def _write(self, drafter: Drafter, frames: list[Frame], eye: Eye) -> Written:
        """A model reads ultrasound frames as it learned them: cropped, or as a table had them.

        A table's may have been cropped beforehand, so what is withheld is tried the other way.
        """
        views = [[frame.crop for frame in frames], [frame.whole for frame in frames]]
        name = drafter.metadata.dataset.name
        notes = DatasetNotes.read(self.datasets.home(name))
        if not any(frame.box for frame in frames):
            del views[1]
        elif self.datasets.versions(name) and (notes.from_tables or not notes.key):
            views.reverse()
        for images in views:
            if (written := drafter.write([*map(encode, images)], eye)).report is not None:
                break
        return written

    def _images(self, study: DicomStudy, instances: list[Instance]) -> _Images | None:
        tags, listed, held = dict[str, str](), [], []
        frames: dict[Eye, dict[str, Frame]] = defaultdict(dict)
        for instance in instances:
            file = self.archive.fetch(study, instance)
            if not has_pixels(file):
                continue
            tags = tags or {name: tag_text(file, name) for name in HEADER_TAGS}
            try:
                with reading_dicom("It"):
                    _add_frames(frames, file, tags["PatientID"])
                    listed.append((str(file.SOPClassUID), instance.address, instance.uid))
            except InputError as error:
                held.append(str(error))
        return _Images(Header(tags=tags, images=listed), frames, held) if tags else None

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


def _add_frames(frames: dict[Eye, dict[str, Frame]], file: Dataset, patient: str) -> None:
    if normal_id(tag_text(file, "PatientID")) != normal_id(patient):
        raise InputError("It names another patient than the study's first image.")
    eye, new = eye_of(file), {picture_of(frame.crop): frame for frame in frames_of(file)}
    if len(frames[eye] | new) > MAX_IMAGES:
        raise InputError(f"Its eye has {MAX_IMAGES} images already, which is the limit.")
    frames[eye] |= new
