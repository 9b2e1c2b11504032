"""The HTTP application with real models and no Ray."""

import asyncio
import socket
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager

import uvicorn

from eyescribe.inference.predictor import Model
from eyescribe.serving.access import Access
from eyescribe.serving.corrections import prepare_folder
from eyescribe.serving.drafting import draft
from eyescribe.serving.metrics import Metrics
from eyescribe.serving.pilot import Pilot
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

    if options.corrections:
        prepare_folder(options.corrections, settings)
    releases = Releases(settings, options, load)
    await releases.start()
    pilot = Pilot(options, releases, ask) if options.archive else None
    api = build_api(options, Access.from_environment(settings), releases, metrics, ask, pilot)
    started.set_result(server := uvicorn.Server(uvicorn.Config(api, log_config=None)))
    piloting = pilot and asyncio.create_task(pilot.run())
    await server.serve([listener])
    if piloting:
        piloting.cancel()


@contextmanager
def gateway(settings, options):
    """Gives its address."""
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        serving = thread.submit(
            asyncio.run, serve(settings, options, listener, started := Future())
        )
        next(as_completed([serving, started])).result()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            started.result().should_exit = True
