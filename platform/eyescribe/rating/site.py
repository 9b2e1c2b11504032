"""The rating pages. A rater's own link reaches the one item that is next for them, and no other."""

import threading
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Form, HTTPException, Request
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.exceptions import HTTPException as Refusal

from eyescribe.rating.store import SCALE, Item, ReaderStudy
from eyescribe_data import DatasetStore
from eyescribe_data.dataset import Dataset
from eyescribe_data.images import preview
from eyescribe_data.summaries.pages import render

PIXELS = 1600
_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
_STRANGER = "This link opens no study. Ask the study's organiser for your own."


class Images:
    """The study's dataset as it is at each request, so that a withdrawal holds at once."""

    def __init__(self, study: ReaderStudy, store: DatasetStore) -> None:
        self.data, self.store = study.design.dataset, store
        self.dataset: Dataset = self._open()

    def _open(self) -> Dataset:
        kept = self.data.version in self.store.versions(self.data.name)
        return self.store.open(self.data.reference if kept else self.data.name)

    def rows(self) -> dict[str, int]:
        if (now := self._open()) != self.dataset:
            self.dataset = now
        return {entry.id: entry.row for entry in self.dataset.entries}

    def of(self, item: Item) -> list[bytes]:
        row = self.rows()[item.case.id]
        return self.dataset.shards.take("images", [row])[0]


def build_site(study: ReaderStudy, images: Images) -> FastAPI:
    """Cases that the dataset no longer has, such as withdrawn patients', are passed over."""
    design = study.design
    raters = {design.link_of(rater): rater for rater in study.raters()}
    site, writing = FastAPI(openapi_url=None), threading.Lock()

    def queue(link: str) -> tuple[list[Item], Item | None]:
        if link not in raters:
            raise HTTPException(404)
        rows, rated = images.rows(), study.rated_by(raters[link])
        items = [item for item in design.order_for(raters[link]) if item.case.id in rows]
        return items, next((item for item in items if item.token not in rated), None)

    def page(**values: Any) -> HTMLResponse:
        template = Path(__file__).with_name("rating.html")
        shared = {"language": design.language, "synthetic": design.dataset.synthetic}
        return HTMLResponse(render(template, **shared, **values), 200, _HEADERS)

    @site.exception_handler(404)
    def stranger(request: Request, error: Refusal) -> PlainTextResponse:
        return PlainTextResponse(_STRANGER, 404)

    @site.get("/{link}/")
    def show(link: str) -> HTMLResponse:
        items, item = queue(link)
        if not item:
            return page(view="done", rater=raters[link])
        part = [other for other in items if other.part == item.part]
        # The template is given nothing that tells a true report from a generated one.
        return page(
            view=item.part,
            rater=raters[link],
            token=item.token,
            report=item.report,
            keywords=item.keywords if item.condition == "with_keywords" else None,
            images=len(images.of(item)),
            place=part.index(item) + 1,
            count=len(part),
        )

    @site.get("/{link}/images/{token}/{number}")
    def image(link: str, token: str, number: int) -> Response:
        _, item = queue(link)
        shown = images.of(item) if item and item.token == token else []
        if number not in range(len(shown)):
            raise HTTPException(404)
        return Response(preview(shown[number], PIXELS), 200, _HEADERS, "image/jpeg")

    @site.post("/{link}/")
    def rate(
        link: str,
        token: Annotated[str, Form()],
        score: Annotated[int, Form(ge=SCALE[0], le=SCALE[-1])],
    ) -> RedirectResponse:
        with writing:
            _, item = queue(link)
            if item and item.token == token:  # a second click or an old tab changes nothing
                study.add(raters[link], item, score)
        return RedirectResponse("./", 303)

    return site
