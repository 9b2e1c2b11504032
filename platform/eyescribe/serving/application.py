"""The Ray Serve application, and starting and stopping it on the connected cluster.

Config files name `eyescribe.serving.application:build`.
"""

import asyncio
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import ray
from fastapi import FastAPI
from ray import serve
from ray.exceptions import RayActorError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from eyescribe.cluster.connect import shipped
from eyescribe.cluster.local import HOST, require_free
from eyescribe.cluster.placement import live_nodes, nodes_at_most, this_node
from eyescribe.cluster.ray_internals import serve_address
from eyescribe.inference.bundle import BundleMetadata
from eyescribe.recipes.schema import Scaling
from eyescribe.registry.source import ModelSource
from eyescribe.serving.access import RETRY_AFTER_S, Access, check_encryption, unavailable
from eyescribe.serving.corrections import prepare_folder
from eyescribe.serving.messages import DraftRequest, Report
from eyescribe.serving.metrics import Metrics
from eyescribe.serving.options import Service
from eyescribe.serving.preflight import Tls, check_archive
from eyescribe.serving.releases import Releases
from eyescribe.serving.replica import Replica
from eyescribe.serving.routes import build_api
from eyescribe.settings import Settings, guard_this_process
from eyescribe_data.errors import InputError
from eyescribe_data.privacy.keys import KEY_VARIABLE

ATTEMPTS = 2
"""Not more: if a request is what kills a replica, it would kill them all."""
LOAD_TIMEOUT_S = 600
# MLflow would retry for minutes, and the next poll is a retry anyway.
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}

SPARE_REQUESTS = 1024
"""Beyond the queue, so that uploads, health checks and the page never wait for a model."""
HELD_REQUESTS = 64
_BOTH: dict[str, Any] = {
    "health_check_period_s": 2,  # also how soon a dead replica is replaced
    "logging_config": {"enable_access_log": False},
}

APPLICATION = "eyescribe"
REQUEST_MARGIN_S = 600
"""For a slow upload."""

log = logging.getLogger(__name__)


class Gateway:
    """The deployment that speaks HTTP. It decodes images and follows the registry."""

    async def __init__(  # type: ignore[misc]
        self,
        settings: Settings,
        service: Service,
        access: Access,
        replicas: DeploymentHandle,
        waits: bool,
        credentials: bytes | None,
    ) -> None:
        """Unless it `waits` for its models, whoever starts it must ask for its `status`."""
        guard_this_process()
        os.environ.update(_IMPATIENT)
        # A config file chooses the address, and by default that is every interface.
        address = serve_address()
        assert address
        access = access.listening_on(address[0])
        check_encryption(service, address[0], bool(address[2]))
        if service.corrections:
            prepare_folder(service.corrections, settings)
        self.service, self.access, self.replicas = service, access, replicas
        self.metrics, self.releases = Metrics(), Releases(settings, service, self._load)
        await (self.releases.start() if waits else self.releases.try_to_start())
        self.following = asyncio.create_task(self.releases.follow())
        self.pilot = None
        if service.archive:
            from eyescribe.serving.pilot import Pilot

            self.pilot = Pilot(service, self.releases, self._ask, credentials)
            self.piloting = asyncio.create_task(self.pilot.run())

    def __serve_build_asgi_app__(self) -> FastAPI:
        return build_api(
            self.service, self.access, self.releases, self.metrics, self._ask, self.pilot
        )

    async def status(self) -> tuple[list[str], dict[str, str]]:
        """The served names, and problems by reference."""
        return sorted(self.releases.by_name), self.releases.problems

    async def _load(self, source: ModelSource) -> BundleMetadata:
        """On one replica first, which is all that a broken version can harm."""
        async with asyncio.timeout(LOAD_TIMEOUT_S):
            metadata = await self.replicas.load.remote(source)
            with suppress(RayServeException):  # a replica that misses this loads it on demand
                await self.replicas.broadcast("load", source).results_async(return_exceptions=True)
        return metadata

    async def _ask(self, request: DraftRequest) -> Report:
        with suppress(TimeoutError, RayServeException):
            async with asyncio.timeout(self.service.wait_seconds):
                for _ in range(ATTEMPTS):
                    with suppress(RayActorError):
                        report, batch_size = await self.replicas.answer.remote(request)
                        self.metrics.count_draft(report, batch_size)
                        return report
        raise unavailable("No replica answered.")


def build(service: Service) -> serve.Application:
    """Storage, MLflow, the token and the archive's credentials come from the environment."""
    if service.archive:
        check_archive(service)
    return _application(service, waits=True)


def _application(service: Service, waits: bool) -> serve.Application:
    settings = Settings.from_environment()
    # Only this node is sure to have the folders that it was told of.
    here = {"label_selector": this_node()} if ray.is_initialized() else {}
    local = settings.storage.is_local or any(model.startswith("/") for model in service.models)
    replicas = serve.deployment(
        Replica,
        name="models",
        ray_actor_options={
            "num_cpus": service.cpus,
            "num_gpus": service.gpus,
            "runtime_env": shipped(),
        }
        | (here if local else {}),
        # With reservations, a replacement might wait for ever for what the old replica holds.
        max_surge_percent=0 if service.cpus or service.gpus else 100,
        max_ongoing_requests=2 * service.batch_size,  # the next batch forms during this one
        autoscaling_config={
            "min_replicas": service.min_replicas,
            "max_replicas": service.max_replicas,
            "target_ongoing_requests": service.batch_size,
            "metrics_interval_s": 2,
            "look_back_period_s": 10,
            "upscale_delay_s": 10,
            "downscale_delay_s": 300,
        },
        **_BOTH,
    )
    has_files = service.corrections or (service.archive and not os.environ.get(KEY_VARIABLE))
    gateway = serve.deployment(
        serve.ingress()(Gateway),
        name="gateway",
        ray_actor_options={"num_cpus": 0} | (here if local or has_files else {}),
        max_surge_percent=100,  # deployed again, the old one serves until the new one is ready
        max_ongoing_requests=service.queue + SPARE_REQUESTS,
        # Serve's proxy holds a burst while it asks the gateway for its load. Its own refusals are
        # plain text and miss our metrics, so it has more room than the queue.
        max_queued_requests=service.queue + HELD_REQUESTS,
        backpressure_config={"retry_after_s": RETRY_AFTER_S},
        **_BOTH,
    )
    access, credentials = Access.from_environment(settings), None
    if service.archive and not waits:
        from eyescribe.serving.pilot import encrypted_credentials

        credentials = encrypted_credentials(settings)
    models = replicas.bind(settings, service)
    return gateway.bind(settings, service, access, models, waits, credentials)


class Deployed(NamedTuple):
    url: str
    models: list[str]
    warnings: list[str]


def deploy(service: Service, host: str, port: int, tls: Tls | None = None) -> Deployed:
    """Deploy the service, in place of an earlier deployment if there is one."""
    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    _check_fit(service)
    if address := serve_address():
        if address != (host, port, tls and tls.ssl_certfile):
            secured = f"with --tls-cert {address[2]}" if address[2] else "without TLS"
            raise InputError(
                f"Ray Serve already listens on {address[0]}:{address[1]} here, {secured}. Pass "
                "that --host and --port, or first run `eyescribe deploy --stop`."
            )
    else:
        require_free(port, "--port")
    log.info("Starting Ray Serve")
    timeout = service.wait_seconds + REQUEST_MARGIN_S
    options = {"host": host, "port": port, "request_timeout_s": timeout}
    serve.start(http_options=options | (tls._asdict() if tls else {}))
    gateway = serve.run(_application(service, waits=False), name=APPLICATION)
    models, problems = gateway.status.remote().result()
    if len(models) < max(1, len(service.models)):
        raise InputError(" ".join(problems.values()))
    shown = HOST if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return Deployed(
        f"{'https' if tls else 'http'}://{shown}:{port}", models, list(problems.values())
    )


def stop() -> bool:
    """Whether it was running. Serve goes on if it has other applications."""
    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    applications = set(serve.status().applications)
    if applications <= {APPLICATION}:
        serve.shutdown()
    else:
        serve.delete(APPLICATION)
    return APPLICATION in applications


@contextmanager
def serving(service: Service, host: str, port: int, tls: Tls | None = None) -> Iterator[Deployed]:
    """Runs the service for one `with` block."""
    if serve.status().applications:
        raise InputError(
            "This cluster already runs Ray Serve. Stop the other `eyescribe serve`, "
            "or run `eyescribe deploy --stop`."
        )
    try:
        yield deploy(service, host, port, tls)
    finally:
        stop()


def _check_fit(service: Service) -> None:
    """Refuses replicas that the cluster cannot hold, for which Serve would wait for ever."""
    nodes = nodes_at_most(Scaling()) or live_nodes()
    for key, each in (("CPU", service.cpus), ("GPU", service.gpus)):
        have = [node.get(key, 0) for node in nodes]
        if each and sum(int(amount / each + 1e-9) for amount in have) < service.min_replicas:
            raise InputError(
                f"{service.min_replicas} replica(s) of {each:g} {key}s do not fit the cluster's "
                f"{sum(have):g}. Lower {key.lower()}s or min_replicas, or add nodes."
            )
