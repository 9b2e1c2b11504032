"""The rating pages. A rater can reach the one item that is next for them, and no other."""

import threading
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import FastAPI, Form, HTTPException
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response

from eyescribe.study.store import SCALE, Item, Study
from eyescribe_data.images import preview
from eyescribe_data.reporting.pages import render
from eyescribe_data.store import Dataset
from eyescribe_data.text import normalise

MAX_NAME = 60
PIXELS = 1600
_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}


def build_site(study: Study, dataset: Dataset) -> FastAPI:
    """Cases that the dataset no longer has, such as withdrawn patients', are passed over."""
    design, root = study.design, f"/{study.design.link}/"
    rows = {entry.id: entry.row for entry in dataset.entries}
    site, writing = FastAPI(openapi_url=None), threading.Lock()

    def queue(rater: str) -> tuple[list[Item], Item | None]:
        items = [item for item in design.order_for(rater) if item.case.id in rows]
        rated = study.rated_by(rater)
        return items, next((item for item in items if item.token not in rated), None)

    def images_of(item: Item) -> list[bytes]:
        return dataset.shards.take("images", [rows[item.case.id]])[0]

    def page(**values: Any) -> HTMLResponse:
        template = Path(__file__).with_name("rating.html")
        shared = {"language": design.language, "synthetic": design.dataset.synthetic}
        return HTMLResponse(render(template, max_name=MAX_NAME, **shared, **values), 200, _HEADERS)

    @site.get("/")
    def stranger() -> PlainTextResponse:
        return PlainTextResponse("Open the whole link that `eyescribe study serve` printed.", 404)

    @site.get(root)
    def show(rater: str = "") -> HTMLResponse:
        if not (rater := _name(rater)):
            return page(view="welcome")
        items, item = queue(rater)
        if not item:
            return page(view="done", rater=rater)
        part = [other for other in items if other.part == item.part]
        # The template is given nothing that tells a true report from a generated one.
        return page(
            view=item.part,
            rater=rater,
            token=item.token,
            report=item.report,
            keywords=item.keywords,
            images=len(images_of(item)),
            place=part.index(item) + 1,
            count=len(part),
        )

    @site.get(root + "images/{token}/{number}")
    def image(token: str, number: int, rater: str) -> Response:
        _, item = queue(_name(rater))
        images = images_of(item) if item and item.token == token else []
        if number not in range(len(images)):
            raise HTTPException(404)
        return Response(preview(images[number], PIXELS), 200, _HEADERS, "image/jpeg")

    @site.post(root)
    def rate(
        rater: Annotated[str, Form()],
        token: Annotated[str, Form()],
        score: Annotated[int, Form(ge=SCALE[0], le=SCALE[-1])],
    ) -> RedirectResponse:
        rater = _name(rater)
        with writing:
            _, item = queue(rater)
            # A second click or an old tab changes nothing.
            if rater and item and item.token == token:
                study.add(rater, item, score)
        return RedirectResponse(f"./?{urlencode({'rater': rater})}", 303)

    return site


def _name(typed: str) -> str:
    """The same however it is typed next time."""
    if len(typed) > MAX_NAME:
        raise HTTPException(422, f"A name has at most {MAX_NAME} characters.")
    return " ".join(normalise(typed).casefold().split())[:MAX_NAME].strip()
