"""Signing a study's report, and sending signed reports to the archive exactly once.

A report is signed at the moment that its one history file is created. Its DICOM files are stored
before that, with their UIDs, so sending can stop anywhere and only ever offers the same objects.
"""

import io
import threading
from collections.abc import Mapping

from pydicom import uid

from eyescribe.pilot.events import Dismissed, Draft, Sent, Signed, TopicChoices
from eyescribe.pilot.history import History, StudyHistory
from eyescribe.pilot.reports import SignedReport
from eyescribe_data.archive.dicomweb import Archive, ArchiveError
from eyescribe_data.archive.sources import DicomStudy
from eyescribe_data.dicom import parse_dicom
from eyescribe_data.errors import UNPRINTABLE, InputError
from eyescribe_data.fields import parse_report
from eyescribe_data.findings.blanks import refuse_blanks
from eyescribe_data.findings.notes import without_notes
from eyescribe_data.record import Eye

_typesetting = threading.Lock()
"""ReportLab's fonts are shared by all threads."""


class Outdated(InputError):
    """The signer has not seen the study as it is now."""


def sign(
    study: StudyHistory,
    signer: str,
    texts: Mapping[Eye, str],
    revision: str,
    choices: Mapping[Eye, TopicChoices] | None = None,
) -> None:
    """Sign a study's report or an amendment. `revision` is the study's when it was opened."""
    history, draft = study.history, study.draft
    checked = _checked(texts, draft)
    if revision != study.revision:
        if _is_signed(study, signer, checked):
            return
        raise _outdated(study, revision)
    if (last := study.last(Signed)) and (last.texts, last.draft) == (checked, study.count(Draft)):
        raise InputError("This amendment changes nothing, so it was not signed.", "unchanged")
    openings = [opened.time for opened in history.openings(study.id) if opened.user == signer]
    signed = Signed(
        signer=signer,
        draft=study.count(Draft),
        texts=checked,
        opened=max(openings, default=None),
        files=(uid.generate_uid(None), uid.generate_uid(None)),
        choices={eye: own for eye, own in (choices or {}).items() if own},
    )
    report = SignedReport(history.header(draft), draft, signed, study.every(Signed))
    with _typesetting:
        files = report.structured(), report.encapsulated()
    for file in files:
        file.save_as(content := io.BytesIO(), enforce_file_format=True)
        history.write_file(study.id, file.SOPInstanceUID, content.getvalue())
    if not study.add(signed):
        for name in signed.files:
            (history.files / study.id / name).delete_file()
        if not _is_signed(study := history.study(study.id), signer, checked):
            raise _outdated(study, revision)


def dismiss(study: StudyHistory, user: str, reason: str, revision: str) -> None:
    """Takes a study off the worklist without a report."""
    if not reason.strip():
        raise InputError("Say why this study needs no report.", "no_reason")
    if revision != study.revision:
        raise _outdated(study, revision)
    study.add(Dismissed(user=user, reason=reason.strip(), draft=study.count(Draft)))


def _is_signed(study: StudyHistory, signer: str, texts: dict[Eye, str]) -> bool:
    """A request whose answer was lost is sent again, and must not become an amendment."""
    last = study.last(Signed)
    return bool(
        last and (last.signer, last.texts, last.draft) == (signer, texts, study.count(Draft))
    )


def _outdated(study: StudyHistory, revision: str) -> Outdated:
    last = study.last(Signed)
    if last and revision.split(".")[1:2] != [str(study.count(Signed))]:
        message = (
            f"{last.signer} has signed this study meanwhile. Read that, and amend it if needed."
        )
        return Outdated(message, "signed_meanwhile", [last.signer])
    message = "This study has changed in the archive, or has a report there. Look at it again."
    return Outdated(message, "changed_meanwhile")


def _checked(texts: Mapping[Eye, str], draft: Draft) -> dict[Eye, str]:
    # A form sends each line break as CR LF.
    given = {eye: text.replace("\r\n", "\n").strip() for eye, text in texts.items()}
    if not draft.eyes or any(text and eye not in draft.eyes for eye, text in given.items()):
        raise InputError("This study has no image of that eye.", "no_such_eye")
    for eye in draft.eyes:
        refuse_blanks(text := parse_report(given.get(eye, "")) or "")
        if not without_notes(text):
            raise InputError(f"The {eye} eye's report is empty. Write one.", "empty_eye")
        if control := UNPRINTABLE.search(text):
            code = f"U+{ord(control[0]):04X}"
            raise InputError(
                f"The report has the invisible sign {code}. Remove it.", "control", [code]
            )
    return {eye: given[eye] for eye in draft.eyes}


def signed_report(study: StudyHistory) -> tuple[SignedReport, bytes]:
    """The latest, with its PDF as it was signed."""
    *earlier, signed = study.every(Signed)
    draft, history = study.event(Draft, signed.draft), study.history
    file = parse_dicom(history.read_file(study.id, signed.files[1]))
    pdf = file.EncapsulatedDocument[: file.EncapsulatedDocumentLength]
    return SignedReport(history.header(draft), draft, signed, earlier), pdf


def send_waiting(history: History, archive: Archive) -> list[str]:
    """Send the signed reports that the archive lacks.

    Returns why the archive refused some. Those wait, and hold up no other study's.
    """
    refusals = []
    for study in history.studies():
        try:
            while study.unsent:
                _send(study, study.event(Signed, study.unsent[0]), archive)
                study.add(Sent())
                study = history.study(study.id)
        except ArchiveError:
            raise
        except InputError as error:
            refusals.append(str(error))
    return refusals


def _send(study: StudyHistory, signed: Signed, archive: Archive) -> None:
    """The archive is asked first: an earlier try may have arrived without our learning of it."""
    files = [parse_dicom(study.history.read_file(study.id, name)) for name in signed.files]
    there = {
        one.uid for one in archive.instances(DicomStudy(files[0].StudyInstanceUID, "", "", ""))
    }
    if not there:
        raise InputError("The archive does not have its study. Check that it is the same archive.")
    for file in files:
        if file.SOPInstanceUID not in there:
            archive.store(file)
