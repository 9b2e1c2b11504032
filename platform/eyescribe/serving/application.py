"""The Ray Serve application. Config files name `eyescribe.serving.application:build`."""

from typing import Any

import ray
from ray import serve

from eyescribe.cluster.code import shipped
from eyescribe.cluster.placement import this_node
from eyescribe.serving.access import Access
from eyescribe.serving.admission import RETRY_AFTER_S
from eyescribe.serving.gateway import Gateway
from eyescribe.serving.options import Service
from eyescribe.serving.replica import Replica
from eyescribe.settings import Settings

SPARE_REQUESTS = 64
"""Beyond the queue, so that health checks, the page and refusals never wait for a model."""
# glibc would hand the activations' pages back after each request, and fault them in again.
_KEEP_PAGES = {"MALLOC_TOP_PAD_": str(64 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}
_BOTH: dict[str, Any] = {
    "health_check_period_s": 2,  # also how soon a dead replica is replaced
    "logging_config": {"enable_access_log": False},
}


def build(service: Service) -> serve.Application:
    """Storage, MLflow and the token come from the environment."""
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
            "runtime_env": {"env_vars": _KEEP_PAGES} | shipped(),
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
    gateway = serve.deployment(
        serve.ingress()(Gateway),
        name="gateway",
        ray_actor_options={"num_cpus": 0} | (here if local or service.corrections else {}),
        max_surge_percent=100,  # deployed again, the old one serves until the new one is ready
        max_ongoing_requests=service.queue + SPARE_REQUESTS,
        # Serve's proxy holds a burst while it asks the gateway for its load. Its own refusals are
        # plain text and miss our metrics, so it has more room than the queue.
        max_queued_requests=service.queue + SPARE_REQUESTS,
        backpressure_config={"retry_after_s": RETRY_AFTER_S},
        **_BOTH,
    )
    access = Access.from_environment()
    return gateway.bind(settings, service, access, replicas.bind(settings, service))
