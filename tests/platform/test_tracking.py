"""What goes to MLflow, and what happens when a person changes things there meanwhile."""

from dataclasses import replace

from mlflow.entities import Metric

from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.flavor import start_model_folder


def test_a_deleted_run_does_not_jam_the_others(shelf):
    experiment = Experiment(shelf.settings, shelf.lab.eyes)
    doomed, other = (experiment.new_run(name, {}, {}) for name in "ab")
    shelf.client.delete_run(doomed)
    for run_id in (doomed, other):
        experiment.log_soon(run_id, [Metric("loss", 1, 0, 1)])
        experiment.client.set_tag(run_id, "outcome", "completed")
        experiment.client.set_terminated(run_id)
    run = shelf.client.get_run(other)
    assert (run.data.metrics, run.info.status) == ({"loss": 1}, "FINISHED")


def test_only_our_own_server_counts_as_local(shelf):
    server = replace(shelf.settings, tracking_uri="http://127.0.0.1:5000")
    assert (shelf.settings.tracks_locally, server.tracks_locally) == (True, False)
    assert replace(server, own_server=server.tracking_uri).tracks_locally


def test_a_bundle_requires_eyescribe_itself(tmp_path):
    start_model_folder(tmp_path / "model")
    assert "\neyescribe @ " in (tmp_path / "model/requirements.txt").read_text()
