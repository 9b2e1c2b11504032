"""The nodes that a cluster has, and those that its autoscaler may add."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eyescribe.recipes.schema import Scaling
from eyescribe_data.documents import read_yaml

MAX_GROUP = 256
"""Counted of one kind of node. KubeRay's default maximum is two thousand million."""
POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")

Node = Mapping[str, float]
log = logging.getLogger(__name__)


def live_nodes() -> list[Node]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def nodes_at_most(scaling: Scaling) -> list[Node] | None:
    """None for a cluster that is not known to grow.

    Ray's autoscaler does not publish its limits, so they are read where it reads them.
    """
    if stated := scaling.capacity:
        return [{"CPU": stated.cpus, "GPU": stated.gpus}] * min(stated.nodes, MAX_GROUP)
    config = _kuberay_config() if "RAY_CLUSTER_NAME" in os.environ else _launcher_config()
    nodes = []
    for name, group in config.get("available_node_types", {}).items():
        workers = group.get("max_workers", config.get("max_workers", 0))
        count = min(workers, MAX_GROUP) + (name == config.get("head_node_type"))
        nodes += [group.get("resources") or {}] * count
    # For machines of one's own, the launcher's file names no resources.
    return nodes if any(node.get("CPU") for node in nodes) else None


def _launcher_config() -> dict[str, Any]:
    """What `ray up` leaves on the head."""
    file = Path.home() / "ray_bootstrap_config.yaml"
    return read_yaml(file) if file.exists() else {}


def _kuberay_config() -> dict[str, Any]:
    """The head of an autoscaling RayCluster may read its own definition."""
    from ray.autoscaler._private.kuberay import autoscaling_config, node_provider

    try:
        api = node_provider.KubernetesHttpApiClient(POD_NAMESPACE.read_text().strip())
        cluster = api.get(f"rayclusters/{os.environ['RAY_CLUSTER_NAME']}")
    except OSError as error:  # those of `requests` too
        log.warning(
            f"Cannot read this RayCluster ({error}), so only its present nodes count. "
            "If it can grow, say how far with scaling.capacity."
        )
        return {}
    if not cluster["spec"].get("enableInTreeAutoscaling"):
        return {}
    return autoscaling_config._derive_autoscaling_config_from_ray_cr(cluster)
