"""An import of DICOM studies: fetch what is new, and make a candidate of each eye."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial

from eyescribe_data.archive.candidates import StudyEyes
from eyescribe_data.archive.dicomweb import ArchiveDown, ArchiveError
from eyescribe_data.archive.fetched import Fetched, Fetcher, patient_of, study_id
from eyescribe_data.archive.sources import DicomStudy, Instance, Selection, Source
from eyescribe_data.archive.table import ReportTable
from eyescribe_data.batches import usable_cpus, with_progress
from eyescribe_data.errors import InputError
from eyescribe_data.imports import Candidate, Import, Imported
from eyescribe_data.privacy.patients import OWN_NAME, Issuers, Patient, is_placeholder
from eyescribe_data.rejects import WITHDRAWN, Reject

MAX_THREADS = 8
FEW_REJECTS = 10
"""Every archive has some files that cannot be used, so these few never refuse an import."""
SHARED_ID = (
    "People with different names and birth dates have its Patient ID. Correct their ids, or give "
    "each an Issuer of Patient ID."
)


def import_studies(
    target: Import,
    source: Source,
    selection: Selection,
    table: ReportTable | None = None,
    threads: int | None = None,
) -> Imported:
    # pydicom's warnings quote tags. The filter is for all threads, so it is set here.
    with warnings.catch_warnings(action="ignore"):
        if not ((studies := source.studies(selection)) or source.rejects):
            raise InputError("No study with images was found. Check the dates and the modality.")
        key, stated = target.version.note_crops(), target.spec.stated_source
        # The order of the archive, which is that of the dates, would give the studies away.
        studies.sort(key=lambda study: study_id(key, study.uid))
        issuers = Issuers.settle(target.store.storage, (study.issuer for study in studies), stated)
        sources = (issuers.source_of(s.issuer) if stated is None else stated for s in studies)
        patients = [
            patient_of(key, s.patient, s.uid, own) for s, own in zip(studies, sources, strict=True)
        ]
        fetched = Fetched(target.version.home)
        fetcher = Fetcher(source, fetched, key, table, not target.skip_name_check)
        fetch = partial(_fetch, fetcher, target, selection)
        with (
            ThreadPoolExecutor(threads or min(MAX_THREADS, usable_cpus())) as pool,
            closing(pool.map(fetch, studies, patients)) as results,  # type: ignore[type-var]
        ):
            try:
                task = f"Reading {len(studies)} studies"
                listed = list(with_progress(results, task, len(studies)))
            except ArchiveDown as error:
                raise ArchiveDown(f"{error} Run this again: it goes on where it stopped.") from None

    found: list[Candidate | Reject] = [*source.rejects]
    people: dict[Patient, set[tuple[str, str]]] = defaultdict(set)
    for study, patient, (instances, _) in zip(studies, patients, listed, strict=True):
        if isinstance(instances, Reject):
            found.append(instances)
            continue
        eyes = StudyEyes(fetcher, study, instances, patient)
        if target.version.shows_withdrawn(p for r in eyes.known.values() for p in r.pictures):
            fetched.forget(eyes.name)
            found.append(Reject("a study", WITHDRAWN))
        else:
            found += eyes.each()
            people[patient] |= eyes.people
    # One of the two may have been corrected, or have changed with a marriage. Both do not.
    shared = {
        p for p, own in people.items() if any(a != c and b != d for a, b in own for c, d in own)
    }
    found = [
        one.rejected(SHARED_ID)
        if isinstance(one, Candidate) and one.record.patient in shared
        else one
        for one in found
    ]
    imported = target.finish(found, tolerated=FEW_REJECTS)
    notes = _notes(studies, patients if stated is None else [], table)
    count = sum(count for _, count in listed)
    return replace(imported, warnings=imported.warnings + notes, fetched=count)


def _fetch(
    fetcher: Fetcher, target: Import, selection: Selection, study: DicomStudy, patient: Patient
) -> tuple[list[Instance] | Reject, int]:
    if target.version.is_withdrawn(patient):
        fetcher.fetched.forget(study_id(fetcher.key, study.uid))
        return Reject("a study", WITHDRAWN), 0
    try:
        instances = [*filter(selection.wants, fetcher.source.instances(study))]
    except ArchiveError:
        raise
    except InputError as error:
        return Reject(f"study {study.uid}, all of it", str(error), patient, hides_id=True), 0
    return instances, fetcher.update(study, instances, patient.source)


def _notes(
    studies: Sequence[DicomStudy], by_issuer: Sequence[Patient], table: ReportTable | None
) -> list[str]:
    notes = [*table.warnings] if table else []
    if table and (rows := table.unjoined([study.accession for study in studies])):
        notes.append(f"{len(rows)} row(s) have no study's accession number, first {rows[0].place}.")
    if anonymous := sum(is_placeholder(study.patient) for study in studies):
        notes.append(
            f"{anonymous} studies have no Patient ID. If two are of one patient, they may be in "
            "different splits."
        )
    if others := Counter(patient.source for patient in by_issuer if patient.source):
        notes.append(
            f"By their Issuer of Patient ID, {others.total()} studies are of other sources than "
            f"your hospital: {', '.join(sorted(others))}. If their ids are yours, import them with "
            f"--source {OWN_NAME}."
        )
    return notes
