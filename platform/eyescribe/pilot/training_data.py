"""Signed reports and saved corrections as a dataset, de-identified as any import is."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from pydicom import Dataset

from eyescribe.pilot.drafting import stored_frame
from eyescribe.pilot.events import Corrected, Draft, Signed, StoredFrame
from eyescribe.pilot.history import History, StudyHistory
from eyescribe.pilot.topics import chosen_labels
from eyescribe_data.archive.candidates import new_record
from eyescribe_data.archive.fetched import patient_of
from eyescribe_data.archive.sources import with_tags
from eyescribe_data.archive.studies import FEW_REJECTS
from eyescribe_data.batches import with_progress
from eyescribe_data.dicom import reading_dicom
from eyescribe_data.errors import InputError
from eyescribe_data.images import encode
from eyescribe_data.imports import Candidate, Images, Import, Imported
from eyescribe_data.privacy.deidentify import Identity
from eyescribe_data.record import Record
from eyescribe_data.rejects import Reject


def import_history(history: History, target: Import, model: str | None = None) -> Imported:
    """Import the signed reports and the saved corrections as a dataset version.

    With the corrections of `model`, or by default of the models whose drafts were signed.
    """
    studies = [study for study in history.current() if study.count(Signed)]
    saved = {case.id: case.every(Corrected)[-1] for case in history.corrections()}
    models = {model} if model else {study.draft.model for study in studies}
    if not models and len(models := {one.model for one in saved.values()}) > 1:
        raise InputError(f"There are corrections of {', '.join(sorted(models))}. Add --model.")
    studies = [study for study in studies if study.draft.model in models]
    found: list[Candidate | Reject] = [
        _correction(history, name, one) for name, one in saved.items() if one.model in models
    ]
    if not (studies or found):
        raise InputError("No report has been signed or saved yet. See `serve --archive`.")
    if studies:
        target.version.note_crops()
    for study in with_progress(studies, f"Checking {len(studies)} signed studies"):
        found += _eyes(study, target)
    return target.finish(found, tolerated=FEW_REJECTS)


def _correction(history: History, name: str, saved: Corrected) -> Candidate:
    template = history.template(saved.template) if saved.template else None
    chosen = (
        chosen_labels(template, saved.choices, saved.eye, saved.report or "") if template else []
    )
    record = Record(
        id=saved.record,
        patient_id=saved.patient_id,
        eye=saved.eye,
        images=[],
        report=saved.report,
        keywords=[*dict.fromkeys([*saved.keywords, *chosen])],
        blood_flow=saved.flow,
        split="train",
    )

    def load() -> Images:
        return Images([history.read_file(name, one) for one in saved.pictures], saved.pictures)

    return Candidate(f"correction {saved.record}", record, load, [*map(len, load().contents)])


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
                sizes.append(
                    len(encode(stored_frame(study.history, study.id, stored).checked(people)))
                )
                frames.append(stored)
            except InputError as error:
                yield Reject(place, str(error), patient, hides_id=True)
        if frames:
            record = new_record(key, study_uid, patient, eye, text, draft.eyes[eye].kind)
            if draft.template and (choices := signed.choices.get(eye)):
                template = study.history.template(draft.template)
                record = replace(record, keywords=chosen_labels(template, choices, eye, text))
            load = partial(_load, study, frames)
            yield Candidate(place, record, load, sizes, people, hides_id=True)


def _load(study: StudyHistory, frames: list[StoredFrame]) -> Images:
    contents = [encode(stored_frame(study.history, study.id, stored).crop) for stored in frames]
    return Images(contents, [stored.picture for stored in frames])
