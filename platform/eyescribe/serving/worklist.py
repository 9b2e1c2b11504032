"""A pilot's routes: the worklist, a study with its images, signing, and what was signed."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from eyescribe.inference.prediction import StatementProbability, Triage
from eyescribe.inference.statements import Chosen, choices_of, parse_chosen
from eyescribe.inference.warnings import Caveat
from eyescribe.pilot import signing
from eyescribe.pilot.history import Draft, Reference, Signed, StudyHistory, now
from eyescribe.pilot.reports import person_name, shown_day
from eyescribe.pilot.summary import NOTICE, Summary, summarise
from eyescribe.serving.access import Refused, unavailable
from eyescribe.serving.messages import Reply, Statements
from eyescribe.serving.pilot import Pilot
from eyescribe_data.errors import InputError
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
    status: Literal["open", "waiting", "sent", "reported"]
    """To be signed; signed and not yet in the archive; there; or reported without EyeScribe."""
    signer: str | None
    changed: datetime


class Worklist(Reply):
    user: str
    shadow: bool
    studies: list[Listed]
    """The open ones first: urgent, withheld, referred, cleared. The others from the newest."""
    warnings: list[str]
    notice: str = NOTICE


class ShownEye(Reply):
    eye: Eye
    images: list[str]
    draft: str | None
    """The text to begin from. A decoder's says that its wording was not checked."""
    statements: list[StatementProbability]
    triage: Triage | None
    urgent: list[str]
    warnings: list[str]
    caveats: list[Caveat]


class Signature(Reply):
    signer: str
    time: datetime
    texts: dict[Eye, str]
    sent: bool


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
    signatures: list[Signature]
    """The first report, and then each amendment."""
    has_own_report: bool
    """The archive has a report that was not signed here."""
    readers: list[Reader]
    """Others who opened it in the last half hour."""
    notice: str = NOTICE


def _user(request: Request) -> str:
    if not request.state.user:
        remedy = "This needs a personal token, which `eyescribe user add` issues."
        raise Refused(403, InputError(remedy, "shared_token"))
    return request.state.user


User = Annotated[str, Depends(_user)]


@contextmanager
def _storage() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise Refused(404, InputError("There is no such study or image.", "no_study")) from None
    except OSError as error:
        raise unavailable(f"The storage cannot be used ({type(error).__name__}).") from None


def _listed(study: StudyHistory) -> Listed:
    draft, signed = study.draft, study.last(Signed)
    tags = study.history.header(draft).tags
    done: Literal["waiting", "sent"] = "waiting" if study.unsent else "sent"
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
        status="open" if study.needs_signing else done if signed else "reported",
        signer=signed.signer if signed else None,
        changed=max(draft.time, (signed or draft).time),
    )


def _rank(study: Listed) -> tuple[int, float]:
    if study.status != "open":
        return 4, -study.changed.timestamp()
    rank = 1 if study.withheld else 3 if study.triage == "nothing found" else 2
    return 0 if study.urgent else rank, study.changed.timestamp()


def _shown(study: StudyHistory, eye: Eye, chosen: Chosen | None = None) -> ShownEye:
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
        statements=statements,
        triage=own.triage,
        urgent=own.urgent,
        warnings=[*map(str, own.caveats)],
        caveats=own.caveats,
    )


def _opened(study: StudyHistory, user: str) -> OpenedStudy:
    draft, recent = study.draft, now() - RECENTLY
    drafts = [_shown(study, eye) for eye in draft.eyes]
    signatures = [
        Signature(signer=one.signer, time=one.time, texts=one.texts, sent=n not in study.unsent)
        for n, one in enumerate(study.every(Signed), 1)
    ]
    others = (o for o in study.history.openings(study.id) if o.user != user and o.time > recent)
    return OpenedStudy(
        **dict(_listed(study)),
        revision=study.revision,
        model=draft.model,
        version=draft.version,
        drafts=drafts,
        held=draft.held,
        signatures=signatures,
        has_own_report=bool(study.count(Reference)),
        readers=[Reader(user=opened.user, time=opened.time) for opened in others],
    )


def build_worklist(pilot: Pilot) -> APIRouter:
    """Routes that are not `async` run in threads, since they wait for the storage."""
    routes, history, shadow = APIRouter(prefix="/v1"), pilot.history, pilot.service.shadow

    def is_shown(study: StudyHistory) -> bool:
        return not (shadow or study.draft.shadow)

    def find(name: str) -> StudyHistory:
        study = history.study(name) if re.fullmatch("[a-z]{14}", name) else None
        if not (study and study.count(Draft) and is_shown(study)):
            raise FileNotFoundError
        if history.is_withdrawn(study, history.withdrawn()):
            raise FileNotFoundError
        return study

    @routes.get("/worklist")
    def list_studies(user: User) -> Worklist:
        with _storage():
            studies = sorted(map(_listed, filter(is_shown, history.current())), key=_rank)
        return Worklist(
            user=user, shadow=shadow, studies=studies, warnings=[*pilot.problems.values()]
        )

    @routes.post("/worklist/{name}/openings")
    def open_study(name: str, user: User) -> OpenedStudy:
        """The study. Others who open it are told of you, and the time to sign begins."""
        with _storage():
            study = find(name)
            history.note_opening(name, user)
            return _opened(study, user)

    @routes.get("/worklist/{name}/images/{picture}", response_class=Response)
    def study_image(name: str, picture: str, _: User) -> Response:
        with _storage():
            eyes = find(name).draft.eyes.values()
            if picture not in (frame.picture for own in eyes for frame in own.frames):
                raise FileNotFoundError
            return Response(history.read_file(name, picture), media_type="image/png")

    @routes.post("/worklist/{name}/drafts/{eye}")
    def redraft(name: str, eye: Eye, _: User, statements: Statements = "") -> ShownEye:
        """An eye's draft with other statements. It stores nothing."""
        with _storage():
            if eye not in (study := find(name)).draft.eyes:
                raise FileNotFoundError
            return _shown(study, eye, parse_chosen(statements))

    @routes.post("/worklist/{name}/signatures", status_code=201)
    async def sign_study(
        name: str,
        user: User,
        revision: Annotated[str, Form(max_length=40, description="As the study was opened.")],
        right: Annotated[str, Form(description="The right eye's report.")] = "",
        left: Annotated[str, Form(description="The left eye's report.")] = "",
    ) -> OpenedStudy:
        """Sign its report, or an amendment. It gets 409 if the study has changed meanwhile."""

        def sign() -> OpenedStudy:
            with _storage():
                signing.sign(find(name), user, {"right": right, "left": left}, revision)
                return _opened(history.study(name), user)

        try:
            return await asyncio.to_thread(sign)
        except signing.Outdated as error:
            raise Refused(409, error) from None
        finally:
            pilot.signed.set()

    @routes.get("/worklist/{name}/fhir")
    def fhir_report(name: str, _: User) -> JSONResponse:
        """The latest signed report, as a FHIR R4 DiagnosticReport."""
        with _storage():
            if not (study := find(name)).count(Signed):
                raise HTTPException(404, "Nobody has signed this study yet.")
            report, pdf = signing.signed_report(study)
        return JSONResponse(report.fhir(name, pdf), media_type="application/fhir+json")

    @routes.get("/pilot")
    def pilot_summary() -> Summary:
        """What `eyescribe pilot summary` prints. It names nobody, so the shared token may ask."""
        with _storage():
            return summarise(history)

    return routes
