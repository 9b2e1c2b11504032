"""Starting and stopping the application on the connected cluster."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ray import serve
from ray.serve.context import _get_global_client

from eyescribe.cluster.capacity import live_nodes, nodes_at_most
from eyescribe.cluster.servers import HOST, require_free
from eyescribe.recipes.schema import Scaling
from eyescribe.serving.application import build
from eyescribe.serving.options import Service
from eyescribe_data.errors import InputError

APPLICATION = "eyescribe"
REQUEST_MARGIN_S = 600
"""For the upload. Without an end, stalled ones would fill the queue."""

log = logging.getLogger(__name__)


class Deployed(NamedTuple):
    url: str
    models: list[str]
    warnings: list[str]


def deploy(service: Service, host: str, port: int) -> Deployed:
    """In place of an earlier deployment, if there is one."""
    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    _check_fit(service)
    if client := _get_global_client(raise_if_no_controller_running=False):
        http = client.http_config
        if (http.host, http.port) != (host, port):
            raise InputError(
                f"Ray Serve already listens on {http.host}:{http.port} here. Pass that --host and "
                "--port, or first run `eyescribe deploy --stop`."
            )
    else:
        require_free(port, "--port")
    log.info("Starting Ray Serve")
    timeout = service.wait_seconds + REQUEST_MARGIN_S
    serve.start(http_options={"host": host, "port": port, "request_timeout_s": timeout})
    gateway = serve.run(build(service), name=APPLICATION)
    models, problems = gateway.status.remote().result()
    if len(models) < max(1, len(service.models)):
        raise InputError(" ".join(problems.values()))
    shown = HOST if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return Deployed(f"http://{shown}:{port}", models, list(problems.values()))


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
def serving(service: Service, host: str, port: int) -> Iterator[Deployed]:
    """For one `with` block."""
    if serve.status().applications:
        raise InputError(
            "This cluster already runs Ray Serve. Stop the other `eyescribe serve`, "
            "or run `eyescribe deploy --stop`."
        )
    try:
        yield deploy(service, host, port)
    finally:
        stop()


def _check_fit(service: Service) -> None:
    """Serve would wait for ever."""
    nodes = nodes_at_most(Scaling()) or live_nodes()
    for key, each in (("CPU", service.cpus), ("GPU", service.gpus)):
        have = [node.get(key, 0) for node in nodes]
        if each and sum(int(amount / each + 1e-9) for amount in have) < service.min_replicas:
            raise InputError(
                f"{service.min_replicas} replica(s) of {each:g} {key}s do not fit the cluster's "
                f"{sum(have):g}. Lower {key.lower()}s or min_replicas, or add nodes."
            )
