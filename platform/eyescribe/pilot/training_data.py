"""A pilot's signed reports as a dataset, de-identified as an import from the archive would be."""

from collections.abc import Iterator
from functools import partial

from pydicom import Dataset

from eyescribe.pilot.history import Draft, History, Signed, StoredFrame, StudyHistory
from eyescribe_data.archive.candidates import Placed, new_record
from eyescribe_data.archive.fetched import patient_id
from eyescribe_data.archive.frames import Frame
from eyescribe_data.archive.reports import People
from eyescribe_data.archive.run import ImportedStudies, StudyImport
from eyescribe_data.archive.sources import Held, with_tags
from eyescribe_data.batches import with_progress
from eyescribe_data.building.frames import Rectangle
from eyescribe_data.dicom import reading_dicom
from eyescribe_data.errors import InputError
from eyescribe_data.images import decode, encode


def import_signed(history: History, target: StudyImport) -> ImportedStudies:
    if not (studies := [study for study in history.current() if study.count(Signed)]):
        raise InputError("No report has been signed yet. Start a pilot with `serve --archive`.")
    target.note_key()
    checking = with_progress(studies, f"Checking {len(studies)} signed studies")
    found = [one for study in checking for one in _eyes(study, target)]
    return target.publish(lambda: found)


def _eyes(study: StudyHistory, target: StudyImport) -> Iterator[Placed | Held]:
    signed = study.every(Signed)[-1]
    draft = study.event(Draft, signed.draft)
    tags = study.history.header(draft).tags
    study_uid, number = tags["StudyInstanceUID"], tags["PatientID"]
    patient = patient_id(target.key, number, study_uid)
    with reading_dicom("The study"):
        people = People.of(with_tags(Dataset(), tags))
    for eye, text in signed.texts.items():
        place, frames, sizes = f"study {study_uid}, {eye} eye", {}, {}
        for stored in draft.eyes[eye].frames:
            frames[stored.picture] = stored
            try:
                sizes[stored.picture] = len(encode(_frame(study, stored).checked()))
            except InputError as error:
                yield Held(place, str(error), patient)
        try:
            record = new_record(target.key, study_uid, patient, eye, people.removed_from(text))
        except InputError:
            yield Held(place, "Part of the patient's name is in its report. Amend that.", patient)
            continue
        if sizes and not target.version.is_withdrawn(number):
            yield Placed(record, sizes, partial(_crop, study, frames))


def _frame(study: StudyHistory, stored: StoredFrame) -> Frame:
    whole = decode(study.history.read_file(study.id, stored.picture))
    return Frame(whole, Rectangle(*stored.box) if stored.box else None, stored.may_have_print)


def _crop(study: StudyHistory, frames: dict[str, StoredFrame], picture: str) -> bytes:
    return encode(_frame(study, frames[picture]).crop)
