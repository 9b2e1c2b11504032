import json
import os
import re
import shlex
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from ray.job_submission import JobSubmissionClient

from eyescribe.cluster.connect import private_cluster, try_joining
from eyescribe.cluster.local import ServerError
from eyescribe_data.errors import InputError

GUARDS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def alive(processes):
    living = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


def test_the_head_has_a_private_home_and_the_users_paths(site, desk):
    [head] = site.titled("gcs_server --log_dir")
    environment = head.environ()
    assert environment.items() >= GUARDS.items()
    assert Path(environment["HOME"]) != Path.home()
    assert "local" in Path(environment["HOME"], "ray_bootstrap_config.yaml").read_text()
    for name, default in [
        ("RAY_AUTH_TOKEN_PATH", ".ray/auth_token"),
        ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"),
        ("XDG_CACHE_HOME", ".cache"),
    ]:
        assert environment[name] == os.environ.get(name, str(Path.home() / default))
    assert environment["PATH"].split(os.pathsep)[0] == str(Path(sys.executable).parent)
    assert environment["EYESCRIBE_STORAGE"] == str(desk.settings.storage)
    assert environment["MLFLOW_TRACKING_URI"] == site.addresses["mlflow"]


def test_the_guards_do_not_rely_on_the_callers_environment(tmp_path, monkeypatch):
    """Only the environment is built here. No process ever starts without the guards."""
    from eyescribe.cluster.local import head_environment
    from eyescribe.settings import Settings

    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)})
    environment = head_environment(Settings.from_environment(), tmp_path)
    assert environment.items() >= GUARDS.items()


def test_everything_listens_on_loopback(site):
    assert site.json("doctor")["ready"]
    assert {address for address, _ in site.listeners()} == {"127.0.0.1"}


def test_a_second_up_is_refused(site):
    done = site.run("up")
    assert (done.returncode, "already running" in done.stderr) == (2, True)


def end_and_leave_nothing(site, number, status):
    family = site.family()
    assert site.titled("raylet") and site.titled("mlflow")
    site.process.send_signal(number)
    assert site.process.wait(60) == status
    site.until(lambda: not alive(family), seconds=0 if number == signal.SIGINT else 30)


class TestASecondCluster:
    @pytest.fixture(scope="class")
    def second(self, site, site_at, tmp_path_factory):
        second = site_at(tmp_path_factory.mktemp("second"))
        # Ray ends an orphan in two ways, which race. This delays the one that is immediate.
        delay = "NodeManagerService.grpc_server.KillLocalActor=500000:500000"
        second.environment["RAY_testing_asio_delay_us"] = delay
        with second.up():
            yield second

    def test_a_job_runs_on_its_own_cluster_though_another_started_later(
        self, site, second, checkout
    ):
        submission = re.search(r"raysubmit_\w+", site.submit("doctor", checkout))[0]
        job = JobSubmissionClient(site.addresses["dashboard"]).get_job_info(submission)
        assert job.driver_info is not None

    def test_a_controller_that_outlives_its_run_reserves_nothing(self, second):
        second.add("eyes")
        command = "train", second.recipe("tiny"), "--data", "eyes", "--set", "train.epochs=500"
        with second.background(*command) as process:
            second.until(lambda: any("train_loss" in r.data.metrics for r in second.runs("eyes")))
            assert second.titled("ray::TrainController")
            process.send_signal(signal.SIGSTOP)
            try:
                time.sleep(5)  # the worker ends its epoch and waits on the relay, so both fail
                [relay] = second.titled("ray::Relay")
                relay.kill()
                second.until(lambda: not second.titled("ray::TrainController"), 60)
            finally:
                process.send_signal(signal.SIGCONT)
            assert process.wait(60) == 1
            second.until(second.holds_nothing, 60)

    def test_a_killed_up_leaves_no_process(self, second):
        end_and_leave_nothing(second, signal.SIGKILL, -9)


def test_outside_the_checkout_up_prints_a_job_that_runs_and_leaves_no_process(fresh_site):
    with fresh_site.up():
        program, *words = shlex.split(fresh_site.addresses["job"])
        done = fresh_site.run(*words, "--help", program=program)
        assert (done.returncode, "Usage: " in done.stdout) == (0, True), done.stdout + done.stderr
        end_and_leave_nothing(fresh_site, signal.SIGINT, 0)


@pytest.mark.slow
def test_the_demo_beats_the_constant_report_and_cleans_up(fresh_site):
    with fresh_site.background("demo", program="eyescribe") as fresh_site.process:
        result = json.loads(fresh_site.process.stdout.readline())
        family = fresh_site.family()
    assert fresh_site.process.returncode == 0
    assert family and not alive(family)
    bleu4 = {name: row["bleu4"] for name, row in result["rows"].items()}
    assert bleu4["model"] >= max(bleu4["constant"], bleu4["shuffled_images"]) + 0.1
    assert "Impression:" in result["sample"]["generated"]
    assert result["sample"]["keywords"] and any(result["sample"]["flow"])
    [model] = fresh_site.mlflow.search_registered_models()
    assert set(model.aliases) == {"candidate", "champion"}


def test_a_private_cluster_is_tried_again_and_then_explained(site, monkeypatch, caplog):
    monkeypatch.setattr("eyescribe.cluster.connect.JOIN_S", 0.01)
    with pytest.raises(ServerError, match="No driver could join"):
        try_joining(site.addresses["ray"])
    monkeypatch.setattr("eyescribe.cluster.local.START_TIMEOUT_S", 0)
    with pytest.raises(InputError, match="too busy"), private_cluster(site.settings):
        pass
    assert caplog.text.count("Ray did not start properly") == 2
