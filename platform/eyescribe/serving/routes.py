"""The HTTP application: its routes, the page and the form of a refusal. It needs no Ray."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, FastAPI, File, Form, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from urllib3 import encode_multipart_formdata

from eyescribe.inference.statements import choices_of, parse_chosen
from eyescribe.inference.warnings import check_image_count
from eyescribe.serving import corrections
from eyescribe.serving.access import Access, Admission, Refused, refusal, unavailable
from eyescribe.serving.amendments import amend
from eyescribe.serving.messages import (
    Amended,
    Ask,
    DraftRequest,
    Keywords,
    ModelDetails,
    Models,
    Refusal,
    Report,
    Saved,
    Statements,
)
from eyescribe.serving.metrics import Metrics
from eyescribe.serving.options import Service
from eyescribe.serving.releases import Releases, Served
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.fields import parse_eye, parse_flow, parse_keywords, parse_patient, parse_report
from eyescribe_data.images import decoded, preview

if TYPE_CHECKING:
    from eyescribe.serving.pilot import Pilot

PAGE = Path(__file__).with_name("page")
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
}

DECODERS = 4
"""Threads. Each may hold an image of the largest size."""
PREVIEW_PIXELS = 1536
MAX_FILES = 512
"""In one request. A volume of more slices comes as one file."""
REFUSALS = {
    400: "The form is malformed.",
    401: "The token is missing or wrong.",
    403: "A service without a token was asked from another site.",
    404: "There is no such model, or corrections are not saved.",
    408: "The upload stalled.",
    413: "The request is too large, or has too many images.",
    422: "An image or a field cannot be used.",
    503: "The service is busy. See Retry-After.",
}

Images = Annotated[
    list[UploadFile], File(description="One record's images: JPEG, PNG, TIFF, BMP or DICOM.")
]
Phrases = Annotated[str, Form(description="Keywords or findings, between commas.")]
Readings = Annotated[
    str,
    Form(
        max_length=1000,
        description="Nine values between commas, oa_psv,oa_edv,oa_ri,cra_psv,…,pca_ri, empty "
        'where unmeasured; or JSON such as {"cra_psv": 9.8}.',
    ),
]
Threshold = Annotated[
    float | None, Form(ge=0, le=1, description="τ for predicted keywords; else the model's own.")
]
EyeName = Annotated[str, Form(max_length=100, description="left or right.")]
WithEvidence = Annotated[bool, Form(description="Add a map of where each finding was found.")]
Anyway = Annotated[
    bool, Form(description="Answer also for unfamiliar images, or for more than training had.")
]
T = TypeVar("T")


def build_api(
    service: Service,
    access: Access,
    releases: Releases,
    metrics: Metrics,
    ask: Ask,
    pilot: "Pilot | None" = None,
) -> FastAPI:
    # The offline variant serves /docs from its own files, not from a CDN.
    api = FastAPIOffline(
        title="EyeScribe",
        summary="Draft reports for a clinician to check.",
        version=version("eyescribe"),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
    )
    api.add_middleware(Admission, service=service, access=access, metrics=metrics)
    # Admission checks the token. This gives /docs its Authorize button.
    described = [Depends(HTTPBearer(auto_error=False))]
    api.include_router(build_routes(service, releases, ask), dependencies=described)
    if pilot:
        from eyescribe.serving.worklist import build_worklist  # its libraries are slow to import

        api.include_router(build_worklist(pilot), dependencies=described)

        @api.get("/worklist", include_in_schema=False)
        async def worklist() -> FileResponse:
            return FileResponse(PAGE / "worklist.html", headers=PAGE_HEADERS)

    api.mount("/page", StaticFiles(directory=PAGE))

    @api.get("/", include_in_schema=False)
    async def home() -> FileResponse:
        return FileResponse(PAGE / "index.html", headers=PAGE_HEADERS)

    @api.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @api.get("/metrics", include_in_schema=False)
    async def exposition() -> Response:
        return Response(metrics.exposition(releases), media_type=CONTENT_TYPE_LATEST)

    @api.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> Response:
        return refusal(error)

    @api.exception_handler(InputError)
    async def unusable(_: Request, error: InputError) -> Response:
        return refusal(Refused(422, error))

    @api.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        """FastAPI's own answer is a list that repeats the input."""
        fault = error.errors()[0]
        name = fault["loc"][1:2] or fault["loc"]
        reason = "send a file, as in curl -F image=@scan.jpg" if "image" in name else fault["msg"]
        return refusal(HTTPException(422, f"{name[0]}: {reason}."))

    return api


def build_routes(service: Service, releases: Releases, ask: Ask) -> APIRouter:
    documented: dict[int | str, dict[str, Any]] = {
        status: {"model": Refusal, "description": text} for status, text in REFUSALS.items()
    }
    routes = APIRouter(prefix="/v1", responses=documented)
    decoders, most_pixels = ThreadPoolExecutor(DECODERS), service.megapixels * 10**6

    def find(name: str) -> Served:
        if name not in (served := releases.by_name):
            raise HTTPException(404, f"No model {name} is served. {nearest(name, served)}")
        return served[name]

    async def with_contents(uploads: list[UploadFile], use: Callable[[list[bytes]], T]) -> T:
        """Uploads stay in their files until a thread is free for them."""
        if len(uploads) > MAX_FILES:
            raise HTTPException(413, f"Send at most {MAX_FILES} files, not {len(uploads)}.")
        for upload in uploads:
            await upload.seek(0)
        return await asyncio.get_running_loop().run_in_executor(
            decoders, lambda: use([upload.file.read() for upload in uploads])
        )

    async def draft(
        served: Served,
        uploads: list[UploadFile],
        anyway: bool,
        evidence: bool = False,
        one_eye: bool = False,
        **fields: Any,
    ) -> Report:
        prepare = partial(served.metadata.prepared, most_pixels=most_pixels)
        pixels, regions = await with_contents(uploads, prepare)
        if not (anyway or one_eye):
            check_image_count(served.metadata, len(uploads))
        fields |= {"regions": regions if evidence else (), "files": len(uploads)}
        return await ask(DraftRequest(served.source, pixels, anyway=anyway, **fields))

    @routes.get("/models")
    async def list_models(request: Request) -> Models:
        return Models(
            models=[ModelDetails.of(*served) for _, served in sorted(releases.by_name.items())],
            saves_corrections=bool(service.corrections),
            has_worklist=bool(service.archive),
            user=request.state.user,
            warnings=list(releases.problems.values()),
        )

    @routes.post("/models/{name}/reports")
    async def write_report(
        name: str,
        image: Images,
        eye: EyeName = "",
        keywords: Phrases = "",
        flow: Readings = "",
        evidence: WithEvidence = False,
        threshold: Threshold = None,
        explain: Annotated[bool, Form(description="Add each word's attention.")] = False,
        no_keywords: Annotated[
            bool, Form(description="Take empty keywords as none, and do not predict any.")
        ] = False,
        anyway: Anyway = False,
        one_eye: Annotated[
            bool, Form(description="These are all of one eye, though training had fewer.")
        ] = False,
        statements: Statements = "",
    ) -> Report:
        """A draft. Without keywords, a model that reads them predicts them."""
        phrases = parse_keywords(keywords) or ([] if no_keywords else None)
        fields: dict[str, Any] = {
            "keywords": phrases,
            "flow": parse_flow(flow),
            "eye": (side := parse_eye(eye)),
        }
        served, chosen = find(name), parse_chosen(statements)
        choices_of(chosen, served.metadata.template, side)  # refused here, and not in a batch
        fields["statements"] = chosen
        return await draft(
            served, image, anyway, evidence, one_eye, threshold=threshold, explain=explain, **fields
        )

    @routes.post("/models/{name}/amendments")
    def amend_report(
        name: str,
        handle: Annotated[str, Form(max_length=500_000, description="As a draft gave it.")],
        statements: Statements = "",
        eye: EyeName = "",
    ) -> Amended:
        """A draft with other statements, or for another eye. It needs no images."""
        return amend(find(name).metadata, handle, parse_chosen(statements), parse_eye(eye))

    @routes.post("/models/{name}/keywords")
    async def predict_keywords(
        name: str,
        image: Images,
        flow: Readings = "",
        evidence: WithEvidence = False,
        threshold: Threshold = None,
        anyway: Anyway = False,
    ) -> Keywords:
        """Keywords or findings alone, which is quicker than a report."""
        if not (served := find(name)).metadata.keywords:
            raise InputError(f"{name} predicts no keywords. Ask it for a report.")
        fields: dict[str, Any] = {"flow": parse_flow(flow), "threshold": threshold}
        return await draft(served, image, anyway, evidence, keywords_only=True, **fields)

    @routes.post("/models/{name}/corrections", status_code=201)
    async def save_correction(
        request: Request,
        name: str,
        image: Images,
        report: Annotated[str, Form(description="As the clinician corrected it.")] = "",
        keywords: Phrases = "",
        flow: Readings = "",
        patient_id: Annotated[
            str, Form(max_length=100, description="Keeps a patient's records in one split.")
        ] = "",
        eye: EyeName = "",
        author: Annotated[str, Form(max_length=100, description="Unless a token names one.")] = "",
        written: Annotated[
            str, Form(alias="draft", description="What the model wrote; else it is asked again.")
        ] = "",
        model_version: Annotated[str, Form(max_length=20, description="That wrote it.")] = "",
        statements: Statements = "",
    ) -> Saved:
        """Store a record for retraining, if the service was started with a folder for them."""
        if not (folder := service.corrections):
            raise HTTPException(404, "This service stores nothing. Start it with --corrections.")
        served = find(name)
        # A form sends each line break as CR LF.
        text, written = (one.replace("\r\n", "\n").strip() for one in (report, written))
        fields = parse_report(text), parse_keywords(keywords), parse_flow(flow)
        person = parse_patient(patient_id), parse_eye(eye)
        if not parse_report(written):
            again = await draft(served, image, anyway=True, flow=fields[2], eye=person[1])
            written, model_version = again.report or ", ".join(again.keywords), ""
        choices_of(chosen := parse_chosen(statements), served.metadata.template, person[1])
        client = request.client.host if request.client else None
        author = request.state.user or author.strip()
        history = written, model_version or None, author or None, client

        def save(images: list[bytes]) -> str:
            correction = corrections.Correction(images, *fields, *person, *history, dict(chosen))
            return corrections.save(folder, served, correction, most_pixels, releases.settings)

        try:
            return Saved(id=await with_contents(image, save))
        except OSError as error:
            raise unavailable(f"The correction was not saved: {error.strerror}.") from None

    @routes.post(
        "/previews", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}}
    )
    async def preview_image(image: Annotated[UploadFile, File()]) -> Response:
        """The image as a model sees it before resizing. Browsers show neither DICOM nor TIFF."""
        content = await with_contents([image], lambda images: preview(images[0], PREVIEW_PIXELS))
        return Response(content, media_type="image/jpeg")

    @routes.post(
        "/slices",
        response_class=Response,
        responses={200: {"content": {"multipart/form-data": {}}}},
    )
    async def preview_slices(image: Annotated[UploadFile, File()]) -> Response:
        """The same for every slice of a volume or frame of a loop, as parts named `slice`."""

        def slices(images: list[bytes]) -> tuple[bytes, str]:
            shown = (preview(frame, PREVIEW_PIXELS) for frame in decoded(images, most_pixels))
            return encode_multipart_formdata(
                [("slice", ("slice.jpg", one, "image/jpeg")) for one in shown]
            )

        content, kind = await with_contents([image], slices)
        return Response(content, media_type=kind)

    return routes
