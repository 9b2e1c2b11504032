"""The HTTP routes."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import FastAPI, File, Form, HTTPException, UploadFile
from fastapi.responses import HTMLResponse
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel

from eyescribe.bundle import Card
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.fields import parse_flow, parse_keywords
from eyescribe_data.images import MAX_BYTES, MAX_IMAGES
from eyescribe_data.record import Flow


class ModelInfo(BaseModel):
    name: str
    version: str | None
    language: str
    synthetic: bool


class Models(BaseModel):
    models: list[ModelInfo]


class Report(BaseModel):
    report: str | None
    keywords: list[str]
    keyword_source: Literal["expert", "predicted"] | None
    model: ModelInfo
    warnings: list[str]


@dataclass(frozen=True)
class Served:
    info: ModelInfo
    card: Card
    predict: Callable[[list[bytes], list[str], Flow | None], Awaitable[dict[str, Any]]]


def build_api(models: Mapping[str, Served]) -> FastAPI:
    # The offline variant serves /docs from its own files, not from a CDN.
    api = FastAPIOffline(
        title="EyeScribe",
        version=version("eyescribe"),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
    )
    page = Path(__file__).with_name("page.html").read_text(encoding="utf-8")

    @api.get("/", include_in_schema=False)
    def home() -> HTMLResponse:
        return HTMLResponse(page)

    @api.get("/healthz")
    def health() -> dict[str, str]:
        return {"status": "ok"}

    @api.get("/v1/models")
    def list_models() -> Models:
        return Models(models=[served.info for served in models.values()])

    @api.post("/v1/models/{name}/reports")
    async def write_report(
        name: str,
        image: Annotated[list[UploadFile], File(description="One record's images.")],
        keywords: Annotated[str, Form(description="Phrases between commas; else predicted.")] = "",
        flow: Annotated[str, Form(description="Nine values between commas, or JSON.")] = "",
        explain: Annotated[bool, Form()] = False,
    ) -> Report:
        """A draft report, for a clinician to check."""
        if name not in models:
            raise HTTPException(404, f"No model {name} is served. {nearest(name, models)}")
        if len(image) > MAX_IMAGES or sum(upload.size or 0 for upload in image) > MAX_BYTES:
            raise HTTPException(413, f"Send at most {MAX_IMAGES} images, {MAX_BYTES >> 20} MiB.")
        served = models[name]
        try:
            phrases, readings = parse_keywords(keywords), parse_flow(flow)
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        prediction = await served.predict(
            [await upload.read() for upload in image], phrases, readings
        )
        if "refusal" in prediction:
            raise HTTPException(422, prediction["refusal"])
        warnings = served.card.caveats_for(phrases, readings)
        if explain:
            warnings.append("Explanations are not available.")
        return Report(**prediction, model=served.info, warnings=warnings)

    return api
