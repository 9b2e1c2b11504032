"""What `ray_internals` assumes of Ray. After an upgrade, a failure here names what has moved.

tests/system shows the same functions at work on clusters.
"""

import inspect
import re
from pathlib import Path

import pytest
import ray
from ray.exceptions import RayActorError

from eyescribe.cluster import ray_internals
from eyescribe.settings import package_folders
from eyescribe.training.ray_train import Lost, WorkerError, diagnose
from eyescribe_data import InputError


def source(folder):
    return "".join(f.read_text() for f in Path(ray.__file__).parent.glob(f"{folder}/**/*.py"))


def test_no_other_file_imports_a_private_part_of_ray():
    private = re.compile(r"^ *(?:from|import) ray\b.*[. ]_\w|\bray\._", re.MULTILINE)
    files = (file for folder in package_folders() for file in folder.rglob("*.py"))
    assert [file.name for file in files if private.search(file.read_text())] == ["ray_internals.py"]


def test_one_constant_keeps_a_driver_on_loopback(monkeypatch):
    from ray._private import ray_constants, services

    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    assert "ray_constants.ENABLE_RAY_CLUSTER" in inspect.getsource(services.get_node_ip_address)
    with ray_internals.on_loopback():
        assert ray_constants.ENABLE_RAY_CLUSTER is False
    assert ray_constants.ENABLE_RAY_CLUSTER is True


def test_free_resources_are_listed_by_node():
    from ray._private.state import available_resources_per_node

    assert not inspect.signature(available_resources_per_node).parameters
    assert "each live node" in available_resources_per_node.__doc__


def test_kuberays_autoscaler_reads_its_cluster_as_we_do():
    from ray.autoscaler._private.kuberay import autoscaling_config, node_provider

    assert "namespace" in inspect.signature(node_provider.KubernetesHttpApiClient).parameters
    producer = inspect.getsource(autoscaling_config.AutoscalingConfigProducer)
    assert "rayclusters/" in producer
    assert "_derive_autoscaling_config_from_ray_cr(" in producer


def test_ray_data_calls_our_pause_at_each_step():
    from ray.data import DataContext

    [base] = ray_internals.pausing_callback().__bases__
    assert hasattr(base, "on_execution_step")
    assert isinstance(DataContext().custom_execution_callback_classes, list)
    execution = source("data/_internal/execution")
    for used in (".on_execution_step(self)", "self._output_node = dag, self._topology[dag]"):
        assert used in execution
    assert "self.output_queue: OpBufferQueue" in execution and "self._shutdown" in execution


@pytest.mark.parametrize("name", ray_internals.DATA_THREADS)
def test_ray_data_names_its_threads_as_we_expect(name):
    assert re.search(rf"""name ?= ?f?["']{name}""", source("data/_internal"))


def test_ray_train_asks_a_callback_before_it_starts_workers():
    assert "callback.before_worker_group_start(" in source("train/v2/_internal/execution")
    assert "__ray_ready__" in inspect.getsource(ray.actor)


def test_ray_train_has_an_error_of_its_own_for_workers_that_find_no_room():
    from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError

    assert ray_internals.found_no_room(WorkerGroupStartupTimeoutError(num_workers=2))
    assert not ray_internals.found_no_room(TimeoutError())


def test_serves_client_knows_its_address():
    from ray.serve.context import _get_global_client

    signature = inspect.signature(_get_global_client)
    assert "raise_if_no_controller_running" in signature.parameters
    assert "def http_config(" in source("serve/_private")


def test_ray_notes_its_last_head_where_we_look(tmp_path):
    from ray._private.utils import get_ray_address_file

    assert get_ray_address_file(str(tmp_path / "ray")) == str(
        tmp_path / ray_internals.LAST_HEAD_FILE
    )


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (RayActorError(), Lost),
        (OSError("the storage is down"), Lost),
        (RuntimeError("gloo: connection closed by peer"), Lost),
        (InputError("Out of memory."), InputError),
        (ZeroDivisionError(), WorkerError),
    ],
)
def test_only_a_loss_is_worth_starting_workers_again(error, kind):
    assert type(diagnose(error, rank=0)) is kind


@pytest.mark.parametrize("name", ray_internals.HELPERS)
def test_ray_has_the_helpers_that_we_make_way_for_training(name):
    assert re.search(rf"class {name}\b", source("train/v2/_internal") + source("data/_internal"))
