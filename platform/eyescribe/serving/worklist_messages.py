"""What a pilot's routes answer, and how each answer is made from a study's history."""

from datetime import datetime, timedelta
from typing import Literal

from pydantic import Field

from eyescribe.explanation.evidence import Evidence
from eyescribe.inference.prediction import FindingProbability, StatementProbability, Triage
from eyescribe.inference.statements import Chosen, choices_of
from eyescribe.inference.warnings import Caveat
from eyescribe.pilot.drafting import EVIDENCE
from eyescribe.pilot.events import Draft, Reference, Signed, TopicChoices, now
from eyescribe.pilot.history import StudyHistory
from eyescribe.pilot.reports import person_name, shown_day, unprintable
from eyescribe.pilot.summary import NOTICE
from eyescribe.serving.messages import Reply
from eyescribe_data.findings.notes import UNCHECKED
from eyescribe_data.record import Eye

RECENTLY = timedelta(minutes=30)
"""Within this time, a study that someone opened may still be on their screen."""
_ORDER: list[Triage | None] = ["refer", "ungradable", None, "nothing found"]


class Patient(Reply):
    name: str
    id: str
    born: str
    sex: str


class Listed(Reply):
    id: str
    patient: Patient
    day: str
    accession: str
    eyes: list[Eye]
    urgent: list[str]
    withheld: bool
    triage: Triage | None
    """That of its worse eye."""
    status: Literal["open", "waiting", "sent", "reported", "dismissed"]
    """To be signed; signed and not yet in the archive; there; reported elsewhere; or set aside."""
    signer: str | None
    changed: datetime


class Worklist(Reply):
    user: str
    shadow: bool
    studies: list[Listed]
    """The open ones first: urgent, withheld, referred, cleared. Then the newest of the others."""
    open: int
    """How many wait to be signed, whatever was searched for."""
    older: int
    """How many further ones are finished, and not listed."""
    warnings: list[str]
    problems: list[str]
    """The same as codes: `drafting` or `sending`."""
    notice: str = NOTICE


class ShownEye(Reply):
    eye: Eye
    images: list[str]
    draft: str | None
    """The text to begin from. A decoder's says that its wording was not checked."""
    choices: TopicChoices
    """Those that the draft was put together with. A signed study has its signer's."""
    statements: list[StatementProbability]
    findings: list[FindingProbability]
    evidence: list[Evidence] = Field(default_factory=list)
    """Only when the study is opened."""
    triage: Triage | None
    urgent: list[str]
    warnings: list[str]
    caveats: list[Caveat]


class Signature(Reply):
    signer: str
    time: datetime
    texts: dict[Eye, str]
    sent: bool
    is_current: bool
    """It was signed for the images that the study has now."""


class Reader(Reply):
    user: str
    time: datetime


class OpenedStudy(Listed):
    revision: str
    """Send it back when signing."""
    model: str
    version: str | None
    drafts: list[ShownEye]
    held: list[str]
    unsided: dict[str, str]
    """A picture of each image whose eye a clinician must name, by the image's name."""
    dismissal: str | None
    """Why it was set aside."""
    unprintable: list[str]
    """The characters of its names and signed text that the PDF shows by their numbers."""
    signatures: list[Signature]
    """The first report, and then each amendment."""
    has_own_report: bool
    """The archive has a report that was not signed here."""
    readers: list[Reader]
    """Others who opened it in the last half hour."""
    notice: str = NOTICE


def listed(study: StudyHistory) -> Listed:
    draft, signed, dismissal = study.draft, study.last(Signed), study.dismissal
    tags = study.history.header(draft).tags
    done: Literal["waiting", "sent"] = "waiting" if study.unsent else "sent"
    other: Literal["dismissed", "reported"] = "dismissed" if dismissal else "reported"
    return Listed(
        id=study.id,
        patient=Patient(
            name=person_name(tags["PatientName"]),
            id=tags["PatientID"],
            born=shown_day(tags["PatientBirthDate"]),
            sex=tags["PatientSex"],
        ),
        day=shown_day(tags["StudyDate"]),
        accession=tags["AccessionNumber"],
        eyes=[*draft.eyes],
        urgent=sorted({finding for own in draft.eyes.values() for finding in own.urgent}),
        withheld=any(own.report is None for own in draft.eyes.values()),
        triage=min((own.triage for own in draft.eyes.values()), key=_ORDER.index, default=None),
        status="open" if study.needs_signing else done if signed else other,
        signer=signed.signer if signed else dismissal.user if dismissal else None,
        changed=max(event.time for event in (draft, signed, dismissal) if event),
    )


def shown_eye(study: StudyHistory, eye: Eye, chosen: Chosen | None = None) -> ShownEye:
    """One eye's draft, with a clinician's choices of statements."""
    draft, statements = study.draft, []
    own, template = (
        draft.eyes[eye],
        study.history.template(draft.template) if draft.template else None,
    )
    text, choices = own.report, choices_of(chosen, template, eye)
    if template and own.composition:
        composition = own.composition.amended(template, choices) if choices else own.composition
        statements = composition.statements(template, eye)
        text = composition.draft(template, eye) if choices else text
    elif text:
        text += f"\n{own.note or UNCHECKED[draft.language]}"
    return ShownEye(
        eye=eye,
        images=[frame.picture for frame in own.frames],
        draft=text,
        choices=dict(chosen or {}),
        statements=statements,
        findings=own.findings,
        triage=own.triage,
        urgent=own.urgent,
        warnings=[*map(str, own.caveats)],
        caveats=own.caveats,
    )


def opened(study: StudyHistory, user: str) -> OpenedStudy:
    draft, recent = study.draft, now() - RECENTLY
    signed, drafts = study.last(Signed), []
    chosen = signed.choices if signed and signed.draft == study.count(Draft) else {}
    for eye, own in draft.eyes.items():
        maps = study.history.read_file(study.id, own.evidence) if own.evidence else b"[]"
        shown = shown_eye(study, eye, chosen.get(eye))
        drafts.append(shown.model_copy(update={"evidence": EVIDENCE.validate_json(maps)}))
    printed = [listed(study).patient.name, user, *(signed.texts.values() if signed else ())]
    signatures = [
        Signature(
            signer=one.signer,
            time=one.time,
            texts=one.texts,
            sent=n not in study.unsent,
            is_current=one.draft == study.count(Draft),
        )
        for n, one in enumerate(study.every(Signed), 1)
    ]
    others = (o for o in study.history.openings(study.id) if o.user != user and o.time > recent)
    return OpenedStudy(
        **dict(listed(study)),
        revision=study.revision,
        model=draft.model,
        version=draft.version,
        drafts=drafts,
        held=draft.held,
        unsided=draft.unsided,
        dismissal=study.dismissal.reason if study.dismissal else None,
        unprintable=unprintable("".join(printed)),
        signatures=signatures,
        has_own_report=bool(study.count(Reference)),
        readers=[Reader(user=other.user, time=other.time) for other in others],
    )
