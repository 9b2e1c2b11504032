"""A pilot's signed reports as a dataset, de-identified as an import from the archive would be."""

from collections.abc import Iterator
from functools import partial

from pydicom import Dataset

from eyescribe.pilot.history import Draft, History, Signed, StoredFrame, StudyHistory
from eyescribe_data.archive.candidates import new_record
from eyescribe_data.archive.fetched import patient_of
from eyescribe_data.archive.frames import Frame
from eyescribe_data.archive.sources import with_tags
from eyescribe_data.archive.studies import FEW_REJECTS
from eyescribe_data.batches import with_progress
from eyescribe_data.building.frames import Rectangle
from eyescribe_data.dicom import reading_dicom
from eyescribe_data.errors import InputError
from eyescribe_data.images import decode, encode
from eyescribe_data.imports import Candidate, Images, Import, Imported
from eyescribe_data.privacy.deidentify import Identity
from eyescribe_data.rejects import Reject


def import_signed(history: History, target: Import) -> Imported:
    if not (studies := [study for study in history.current() if study.count(Signed)]):
        raise InputError("No report has been signed yet. Start a pilot with `serve --archive`.")
    target.version.note_crops()
    checking = with_progress(studies, f"Checking {len(studies)} signed studies")
    return target.finish([one for s in checking for one in _eyes(s, target)], tolerated=FEW_REJECTS)


def _eyes(study: StudyHistory, target: Import) -> Iterator[Candidate | Reject]:
    signed = study.every(Signed)[-1]
    draft, key = study.event(Draft, signed.draft), target.version.key
    tags = study.history.header(draft).tags
    study_uid = tags["StudyInstanceUID"]
    patient = patient_of(key, tags["PatientID"], study_uid, draft.source)
    with reading_dicom("The study"):
        people = Identity.in_tags(with_tags(Dataset(), tags)) | Identity.of(others=[signed.signer])
    for eye, text in signed.texts.items():
        place, frames, sizes = f"study {study_uid}, {eye} eye", [], []
        for stored in draft.eyes[eye].frames:
            try:
                sizes.append(len(encode(_frame(study, stored).checked(people))))
                frames.append(stored)
            except InputError as error:
                yield Reject(place, str(error), patient, hides_id=True)
        if frames:
            record, load = (
                new_record(key, study_uid, patient, eye, text),
                partial(_load, study, frames),
            )
            yield Candidate(place, record, load, sizes, people, hides_id=True)


def _frame(study: StudyHistory, stored: StoredFrame) -> Frame:
    whole = decode(study.history.read_file(study.id, stored.picture))
    return Frame(whole, Rectangle(*stored.box) if stored.box else None, stored.may_have_print)


def _load(study: StudyHistory, frames: list[StoredFrame]) -> Images:
    contents = [encode(_frame(study, stored).crop) for stored in frames]
    return Images(contents, [stored.picture for stored in frames])
