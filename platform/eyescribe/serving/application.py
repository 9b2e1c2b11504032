"""The Ray Serve application: one gateway, and one deployment for each model."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from fastapi import FastAPI
from ray import serve

from eyescribe.bundle import read_card
from eyescribe.cluster.placement import this_node
from eyescribe.cluster.servers import HOST
from eyescribe.garbage import collect_less
from eyescribe.references import ModelSource
from eyescribe.serving.api import ModelInfo, Served, build_api
from eyescribe_data.errors import InputError
from eyescribe_data.record import Flow

APPLICATION = "eyescribe"

log = logging.getLogger(__name__)


class Replica:
    def __init__(self, source: ModelSource) -> None:
        collect_less()
        from eyescribe.predictor import Predictor  # the gateway does without torch

        self.predictor = Predictor(source.folder, device="cpu")  # no GPU is reserved for it

    def predict(
        self, images: list[bytes], keywords: list[str], flow: Flow | None
    ) -> dict[str, Any]:
        try:
            return asdict(self.predictor.predict(images, keywords=keywords, flow=flow))
        except InputError as error:  # raised, it would be logged as a fault of the replica
            return {"refusal": str(error)}


class Gateway:
    def __init__(self, sources: Sequence[ModelSource], replicas: Sequence[Any]) -> None:
        self.models = {}
        for source, replica in zip(sources, replicas, strict=True):
            card = read_card(source.folder)
            info = ModelInfo(
                name=source.name,
                version=source.version,
                language=card.language,
                synthetic=card.dataset.synthetic,
            )
            self.models[source.name] = Served(info, card, replica.predict.remote)

    def __serve_build_asgi_app__(self) -> FastAPI:
        return build_api(self.models)


@contextmanager
def serving(sources: Sequence[ModelSource], port: int) -> Iterator[str]:
    """Serve on the connected cluster for one `with` block. Yields the address."""
    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    log.info("Starting Ray Serve")
    if serve.status().applications:
        raise InputError(
            "This cluster already runs Ray Serve. Stop the other `eyescribe serve`, "
            "or clear it with `serve shutdown`."
        )
    # Here, because the bundles are on this node's disk. Without reserved CPUs, because a
    # service that is mostly idle should neither block a sweep nor wait for one.
    options: dict[str, Any] = {"ray_actor_options": {"num_cpus": 0, "label_selector": this_node()}}
    replicas = [
        serve.deployment(Replica, name=f"model-{source.name}", **options).bind(source)
        for source in sources
    ]
    gateway = serve.deployment(serve.ingress()(Gateway), name="gateway", **options)
    try:
        serve.start(http_options={"host": HOST, "port": port})
        serve.run(gateway.bind(sources, replicas), name=APPLICATION)
        yield f"http://{HOST}:{port}"
    finally:
        serve.shutdown()
