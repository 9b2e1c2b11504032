"""The deployment that speaks HTTP. It decodes images and follows the registry, without torch."""

import asyncio
import os
from contextlib import suppress

from fastapi import FastAPI
from ray.exceptions import RayActorError
from ray.serve.context import _get_global_client
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from eyescribe.bundle import Card
from eyescribe.cluster.environment import guard_this_process
from eyescribe.references import ModelSource
from eyescribe.serving.access import Access
from eyescribe.serving.admission import unavailable
from eyescribe.serving.api import build_api
from eyescribe.serving.corrections import prepare_folder
from eyescribe.serving.metrics import Metrics
from eyescribe.serving.options import Service
from eyescribe.serving.orders import Order
from eyescribe.serving.releases import Releases
from eyescribe.serving.replies import Report
from eyescribe.settings import Settings

ATTEMPTS = 2
"""Not more: if a request is what kills a replica, it would kill them all."""
LOAD_TIMEOUT_S = 600
# MLflow would retry for minutes, and the next poll is a retry anyway.
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}


class Gateway:
    async def __init__(  # type: ignore[misc]
        self, settings: Settings, service: Service, access: Access, replicas: DeploymentHandle
    ) -> None:
        guard_this_process()
        os.environ.update(_IMPATIENT)
        # A config file chooses the address, and by default that is every interface.
        client = _get_global_client()
        assert client
        access.check_host(client.http_config.host)
        if service.corrections:
            prepare_folder(service.corrections)
        self.service, self.access, self.replicas = service, access, replicas
        self.metrics, self.releases = Metrics(), Releases(settings, service, self._load)
        await self.releases.start()
        self.following = asyncio.create_task(self.releases.follow())

    def __serve_build_asgi_app__(self) -> FastAPI:
        return build_api(self.service, self.access, self.releases, self.metrics, self._ask)

    async def status(self) -> tuple[list[str], dict[str, str]]:
        """The served names, and problems by reference."""
        return sorted(self.releases.by_name), self.releases.problems

    async def _load(self, source: ModelSource) -> Card:
        """On one replica first, which is all that a broken version can harm."""
        async with asyncio.timeout(LOAD_TIMEOUT_S):
            card = await self.replicas.load.remote(source)
            with suppress(RayServeException):  # a replica that misses this loads it on demand
                await self.replicas.broadcast("load", source).results_async(return_exceptions=True)
        return card

    async def _ask(self, order: Order) -> Report:
        with suppress(TimeoutError, RayServeException):
            async with asyncio.timeout(self.service.wait_seconds):
                for _ in range(ATTEMPTS):
                    with suppress(RayActorError):
                        report, batch_size = await self.replicas.answer.remote(order)
                        self.metrics.count_draft(report, batch_size)
                        return report
        raise unavailable("No replica answered.")
