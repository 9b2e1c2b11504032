"""Ray's own autoscaler over a head without CPUs. Its nodes are local, and their GPUs only names."""

import pytest
import torch
import yaml
from ray.autoscaler._private.fake_multi_node.node_provider import (
    FAKE_HEAD_NODE_ID,
    FAKE_HEAD_NODE_TYPE,
)

from eyescribe.cluster.local import LOOPBACK

pytestmark = pytest.mark.timeout(900)
CONFIG = {
    "cluster_name": "tests",
    "max_workers": 2,
    "provider": {
        "type": "external",  # under its own name, it looks for a file that Ray's wheel lacks
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
        "head_node_id": FAKE_HEAD_NODE_ID,
    },
    "head_node_type": FAKE_HEAD_NODE_TYPE,
    "available_node_types": {
        FAKE_HEAD_NODE_TYPE: {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "gpu": {
            "resources": {"CPU": 1, "GPU": 1, "object_store_memory": 300_000_000},
            "node_config": {},
            "max_workers": 2,
        },
    },
    "idle_timeout_minutes": 30,
    "auth": {},
    "file_mounts": {},
    "cluster_synced_files": [],
    "setup_commands": [],
    "head_setup_commands": [],
    "worker_setup_commands": [],
    "initialization_commands": [],
    "head_start_ray_commands": [],
    "worker_start_ray_commands": [],
}


@pytest.fixture(scope="module")
def cloud(machines):
    head = machines(
        RAY_FAKE_CLUSTER="1",
        RAY_enable_autoscaler_v2="1",
        RAY_CLOUD_INSTANCE_ID=FAKE_HEAD_NODE_ID,
        RAY_OVERRIDE_NODE_ID_FOR_TESTING=FAKE_HEAD_NODE_ID,
        AUTOSCALER_UPDATE_INTERVAL_S="1",
    )
    # Its nodes are given no address, and would look for a route to the outside to learn one.
    head.address = "127.0.0.1"
    head.site.environment |= LOOPBACK
    head.path("ray_bootstrap_config.yaml").write_text(yaml.safe_dump(CONFIG))
    config = head.disk / "ray_bootstrap_config.yaml"
    head.start_ray(head, "--num-cpus=0", f"--autoscaling-config={config}")
    head.site.environment["EYESCRIBE_STORAGE"] = str(head.site.home / "storage")
    head.site.add("eyes")
    return head.site


def test_the_default_asks_for_gpus_and_never_settles_for_cpus(cloud):
    if torch.cuda.is_available():
        pytest.skip("it needs GPUs that do not work")
    report = cloud.json("doctor")
    assert (len(report["nodes"]), report["capacity"]) == (1, {"nodes": 3, "cpus": 2, "gpus": 2})
    done = cloud.run("train", "cmn-cpu", "--data", "eyes")
    assert done.returncode == 2
    assert "GPUs that torch cannot use" in done.stderr


@pytest.mark.slow
def test_a_sweep_is_sized_for_the_largest_cluster(cloud):
    """Its encoder is fine-tuned, so Ray Data brings the workers pixels."""
    search = {"grid": True, "space": {"model.layers": [1, 2]}}
    recipe = cloud.recipe(
        "wide", sweep=search, train={"epochs": 1}, encoder={"image_size": 32, "frozen": False}
    )
    done = cloud.run("tune", recipe, "--data", "eyes", "--set=scaling.gpus_per_worker=0")
    assert done.returncode == 0, done.stderr
    assert "Running 2 trials, 2 at a time" in done.stderr
    assert done.stderr.count(" completed\n") == 2


def test_nodes_that_never_come_are_waited_for_until_the_deadline(cloud):
    settings = "scaling.capacity={nodes: 3, cpus: 64}", "scaling.cpus_per_worker=32"
    settings += ("scaling.node_wait_minutes=0.02",)
    done = cloud.run("train", "cmn-cpu", "--data", "eyes", *(f"--set={s}" for s in settings))
    assert done.returncode == 2
    assert "No node came in 0.02 min" in done.stderr
