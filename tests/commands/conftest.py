"""The HTTP application with real models and no Ray."""

import asyncio
import socket
from concurrent.futures import Future, ThreadPoolExecutor, as_completed

import pytest
import uvicorn

from eyescribe.inference.predictor import Model
from eyescribe.serving.access import Access
from eyescribe.serving.drafting import draft
from eyescribe.serving.metrics import Metrics
from eyescribe.serving.options import Service
from eyescribe.serving.releases import Releases
from eyescribe.serving.routes import build_api


async def serve(settings, options, listener, started):
    """Does the part of Serve's gateway and one replica. `started` is given the server."""
    models, metrics = {}, Metrics()

    async def load(source):
        models[source] = Model(source.fetch(settings), "cpu")
        return models[source].metadata

    async def ask(request):
        [report] = draft(models[request.source], [request])
        metrics.count_draft(report, 1)
        return report

    releases = Releases(settings, options, load)
    await releases.start()
    api = build_api(options, Access(), releases, metrics, ask)
    started.set_result(server := uvicorn.Server(uvicorn.Config(api, log_config=None)))
    await server.serve([listener])


@pytest.fixture(scope="module")
def service(desk, trained, fused, remembering, decided, endpoint_at):
    options = Service(upload_mib=2, queue=4, megapixels=4, corrections=str(desk.folder / "saved"))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        serving = thread.submit(
            asyncio.run, serve(desk.settings, options, listener, started := Future())
        )
        next(as_completed([serving, started])).result()
        yield endpoint_at(f"http://127.0.0.1:{listener.getsockname()[1]}")
        started.result().should_exit = True


@pytest.fixture(scope="module")
def images(eyes):
    return next(eyes.records()).images
