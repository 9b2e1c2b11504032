"""A pilot's routes: the worklist, a study with its images, signing, and what was signed."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from eyescribe.inference.statements import parse_chosen
from eyescribe.pilot import signing
from eyescribe.pilot.events import Draft, Signed, TopicChoices
from eyescribe.pilot.history import StudyHistory
from eyescribe.pilot.summary import Summary, summarise
from eyescribe.serving.access import Refused, unavailable
from eyescribe.serving.messages import Statements
from eyescribe.serving.pilot import Pilot
from eyescribe.serving.worklist_messages import OpenedStudy, ShownEye, Worklist, opened, shown_eye
from eyescribe_data.archive.dicomweb import ArchiveError
from eyescribe_data.errors import InputError
from eyescribe_data.fields import parse_keywords
from eyescribe_data.record import EYES, Eye

Revision = Annotated[str, Form(max_length=40, description="As the study was opened.")]


def _user(request: Request) -> str:
    if not request.state.user:
        remedy = "This needs a personal token, which `eyescribe user add` issues."
        raise Refused(403, InputError(remedy, "shared_token"))
    return request.state.user


User = Annotated[str, Depends(_user)]


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise Refused(404, InputError("There is no such study or image.", "no_study")) from None
    except signing.Outdated as error:
        raise Refused(409, error) from None
    except ArchiveError as error:
        raise unavailable(str(error)) from None
    except OSError as error:
        raise unavailable(f"The storage cannot be used ({type(error).__name__}).") from None


def build_worklist(pilot: Pilot) -> APIRouter:
    """Routes that are not `async` run in threads, since they wait for the storage."""
    routes, history, service = APIRouter(prefix="/v1"), pilot.history, pilot.service

    def find(name: str) -> StudyHistory:
        study = history.study(name) if re.fullmatch("[a-z]{14}", name) else None
        if not (study and study.count(Draft)) or service.shadow or study.draft.shadow:
            raise FileNotFoundError
        if history.is_withdrawn(study, history.withdrawn()):
            raise FileNotFoundError
        return study

    def worklist(user: str, search: str) -> Worklist:
        with _refusals():
            found, problems = pilot.index.find(search), dict(pilot.problems)
        return Worklist(
            user=user,
            shadow=service.shadow,
            warnings=[*problems.values()],
            problems=[*problems],
            **found._asdict(),
        )

    @routes.get("/worklist")
    def list_studies(user: User) -> Worklist:
        return worklist(user, "")

    @routes.post("/worklist/searches")
    def search_studies(user: User, text: Annotated[str, Form(max_length=200)] = "") -> Worklist:
        """Those with this name, id or date. It is a POST, so that no proxy logs the name."""
        return worklist(user, text)

    @routes.post("/worklist/{name}/openings")
    def open_study(name: str, user: User) -> OpenedStudy:
        """The study. Others who open it are told of you, and the time to sign begins."""
        with _refusals():
            study = find(name)
            history.note_opening(name, user)
            return opened(study, user)

    @routes.get("/worklist/{name}/images/{picture}", response_class=Response)
    def study_image(name: str, picture: str, _: User) -> Response:
        with _refusals():
            draft = find(name).draft
            frames = (frame.picture for own in draft.eyes.values() for frame in own.frames)
            if picture not in (*frames, *draft.unsided.values()):
                raise FileNotFoundError
            return Response(history.read_file(name, picture), media_type="image/png")

    @routes.post("/worklist/{name}/drafts/{eye}")
    def redraft(
        name: str,
        eye: Eye,
        _: User,
        statements: Statements = "",
        findings: Annotated[
            str | None, Form(description="For a decoder, between commas. A comma alone is none.")
        ] = None,
    ) -> ShownEye:
        """An eye's draft with other statements or findings. It stores nothing."""
        with _refusals():
            if eye not in (study := find(name)).draft.eyes:
                raise FileNotFoundError
            shown = shown_eye(study, eye, parse_chosen(statements))
            if findings is None or not shown.findings or shown.statements:
                return shown
            again = pilot.rewrite(study, eye, parse_keywords(findings))
        text = "\n".join(filter(None, [again.report, again.note]))
        return shown.model_copy(update={"draft": text, "findings": again.findings})

    @routes.post("/worklist/{name}/eyes")
    def name_eye(
        name: str,
        user: User,
        image: Annotated[str, Form(max_length=40, description="One of the study's `unsided`.")],
        eye: Annotated[Eye, Form()],
    ) -> OpenedStudy:
        """Say which eye an image shows, where no tag does. The study is drafted again."""
        with _refusals():
            if image not in (study := find(name)).draft.unsided:
                raise signing.Outdated("That image has an eye already.", "changed_meanwhile")
            pilot.name_eye(study, {image: eye})
            return opened(find(name), user)

    @routes.post("/worklist/{name}/dismissals", status_code=201)
    def dismiss_study(
        name: str, user: User, revision: Revision, reason: Annotated[str, Form(max_length=500)] = ""
    ) -> OpenedStudy:
        """Take a study off the worklist without a report."""
        with _refusals():
            signing.dismiss(find(name), user, reason, revision)
            return opened(find(name), user)

    @routes.post("/worklist/{name}/signatures", status_code=201)
    async def sign_study(
        name: str,
        user: User,
        revision: Revision,
        right: Annotated[str, Form(description="The right eye's report.")] = "",
        left: Annotated[str, Form(description="The left eye's report.")] = "",
        right_statements: Statements = "",
        left_statements: Statements = "",
    ) -> OpenedStudy:
        """Sign its report, or an amendment. It gets 409 if the study has changed meanwhile."""
        given = {"right": right_statements, "left": left_statements}
        choices: dict[Eye, TopicChoices] = {eye: dict(parse_chosen(given[eye])) for eye in EYES}

        def sign() -> OpenedStudy:
            with _refusals():
                pilot.check(find(name))
                if revision == (study := find(name)).revision:
                    for eye in study.draft.eyes:  # a choice that its template lacks is refused
                        shown_eye(study, eye, choices[eye])
                signing.sign(study, user, {"right": right, "left": left}, revision, choices)
                return opened(history.study(name), user)

        try:
            return await asyncio.to_thread(sign)
        finally:
            pilot.signed.set()

    @routes.get("/worklist/{name}/fhir")
    def fhir_report(name: str, _: User) -> JSONResponse:
        """The latest signed report, as a FHIR R4 DiagnosticReport."""
        with _refusals():
            if not (study := find(name)).count(Signed):
                raise HTTPException(404, "Nobody has signed this study yet.")
            report, pdf = signing.signed_report(study)
        content = report.fhir(name, pdf, service.patient_system, service.accession_system)
        return JSONResponse(content, media_type="application/fhir+json")

    @routes.get("/pilot")
    def pilot_summary() -> Summary:
        """What `eyescribe pilot summary` prints. It names nobody, so the shared token may ask."""
        with _refusals():
            return summarise(history)

    return routes
