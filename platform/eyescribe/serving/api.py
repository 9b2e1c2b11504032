"""The HTTP application: the routes, the page, the reference and the form of a refusal."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from eyescribe.serving.access import Access
from eyescribe.serving.admission import Admission, refusal
from eyescribe.serving.metrics import Metrics
from eyescribe.serving.options import Service
from eyescribe.serving.orders import Order
from eyescribe.serving.releases import Releases
from eyescribe.serving.replies import Report
from eyescribe.serving.routes import build_routes
from eyescribe_data.errors import InputError

PAGE = Path(__file__).with_name("page")
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
}


def build_api(
    service: Service,
    access: Access,
    releases: Releases,
    metrics: Metrics,
    ask: Callable[[Order], Awaitable[Report]],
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
    described = [Depends(HTTPBearer(auto_error=False))] if access.digest else []
    api.include_router(build_routes(service, releases, ask), dependencies=described)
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
        return refusal(HTTPException(422, str(error)))

    @api.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        """FastAPI's own answer is a list that repeats the input."""
        fault = error.errors()[0]
        name = fault["loc"][1:2] or fault["loc"]
        reason = "send a file, as in curl -F image=@scan.jpg" if "image" in name else fault["msg"]
        return refusal(HTTPException(422, f"{name[0]}: {reason}."))

    return api
