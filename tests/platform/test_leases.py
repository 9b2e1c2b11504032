import signal
import subprocess
import sys
from dataclasses import replace

import pytest
from mlflow import MlflowClient

from eyescribe.settings import Settings
from eyescribe.tracking.layout import LEASE_TAG, OUTCOME_TAG
from eyescribe.tracking.leases import Leases, close_abandoned_runs

HOLDER = """
import sys
from eyescribe.tracking.leases import Leases
from eyescribe.settings import Settings

with Leases(Settings.from_environment()).hold("night"):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setenv("EYESCRIBE_HOME", str(tmp_path / "here"))
    return Settings.from_environment()


@pytest.fixture
def holder(settings):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], **pipes) as process:
        assert process.stdout.readline()
        yield process
        process.kill()


def test_only_a_dead_commands_open_runs_are_closed(settings, holder):
    client = MlflowClient(settings.tracking_uri)
    tags = [{LEASE_TAG: "night"}, {LEASE_TAG: "night", OUTCOME_TAG: "completed"}, {}]
    runs = [client.create_run("0", tags=own).info.run_id for own in tags]

    def statuses(tracking_uri=settings.tracking_uri):
        close_abandoned_runs(replace(settings, tracking_uri=tracking_uri))
        return [client.get_run(run).info.status for run in runs]

    assert statuses() == ["RUNNING"] * 3
    holder.kill()
    holder.wait()
    assert statuses("http://127.0.0.1:9") == ["RUNNING"] * 3  # left for the next command
    assert statuses() == ["KILLED", "FINISHED", "RUNNING"]
    assert Leases(settings).keys() == []


def test_a_holder_that_was_taken_for_dead_gives_way(settings, holder, tmp_path, monkeypatch):
    elsewhere = Leases(replace(settings, home=tmp_path / "there"))
    assert elsewhere.is_held("night")
    holder.send_signal(signal.SIGSTOP)
    monkeypatch.setattr("eyescribe.tracking.leases.SILENCE_S", 3)
    with elsewhere.hold("night") as taken:
        holder.send_signal(signal.SIGCONT)
        assert (taken, holder.wait(60)) == (True, 1)
