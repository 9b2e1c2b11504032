import re
import subprocess
import sys
from dataclasses import replace
from subprocess import PIPE

import psutil
import pytest
from ray.util.state import list_actors

ASHA = {"grid": True, "grace_epochs": 4, "reduction_factor": 4, "max_concurrent": 1}
BRIEF = ["sweep.trials=2", "train.epochs=1", "encoder.name=test_resnet"]
BRIEF += ["encoder.pretrained=false", "encoder.image_size=32"]
DYING = """
import os, sys, eyescribe
from eyescribe.registry.models import Registry

Registry.register = lambda *_: os.kill(os.getpid(), 9)
eyescribe.tune(sys.argv[1], "battered")
"""


def children(site, dataset):
    """By name. There must be one parent, and no other run."""
    runs = site.runs(dataset)
    [parent] = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    runs.remove(parent)
    assert {run.data.tags["mlflow.parentRunId"] for run in runs} == {parent.info.run_id}
    return parent, sorted(runs, key=lambda run: run.info.run_name)


@pytest.fixture(scope="module")
def battered(site):
    """Four trials in Tune's own actors, in turn.

    An actor is killed, then the command, and then the command again as it registers the winner.
    """
    site.add("battered")
    rates = [0.005, 1e-6, 1e-7, 1e30]  # one learns, two lag, and one diverges
    recipe = site.recipe("grid", sweep=ASHA | {"space": {"optimizer.learning_rate": rates}})
    command = "tune", recipe, "--data", "battered"
    with site.background(*command, stderr=PIPE) as process:
        site.read_until(process, "trial-1 epoch 2/")
        actors = list_actors(site.addresses["dashboard"], filters=[("state", "=", "ALIVE")])
        [trial] = (actor for actor in actors if "Trainable" in actor.class_name)
        assert site.titled("Trainable") and not site.titled("ray::RayTrainWorker")
        psutil.Process(trial.pid).kill()
        assert "trial-1 was lost" in site.read_until(process, "trial-3 epoch 1/")
        process.kill()
    site.until(site.holds_nothing, 60)
    dying = [sys.executable, "-c", DYING, recipe]
    assert subprocess.run(dying, env=site.environment, timeout=500).returncode == -9
    return site.json(*command)


@pytest.mark.slow
def test_trials_of_three_workers_train_alike_and_are_stopped_cleanly(site, trained):
    search = ASHA | {"space": {"optimizer.learning_rate": [0.005, 1e-7]}}
    result = site.json(
        "tune", site.recipe("three", sweep=search, scaling={"workers": 3}), "--data", "eyes"
    )
    ends = [(trial["outcome"], trial["epochs"]) for trial in result["trials"]]
    assert ends == [("completed", 12), ("stopped_early", 4)]
    site.assert_trained_alike(result["winner"], trained["run_id"])
    site.until(site.holds_nothing, 60)


def test_kills_leave_one_parent_and_one_child_a_trial(site, battered, trained, checkout):
    parent, trials = children(site, "battered")
    assert (parent.info.run_id, parent.info.status) == (battered["run_id"], "FINISHED")
    assert [run.info.run_id for run in trials] == [t["run_id"] for t in battered["trials"]]
    assert len(trials) == 4
    undisturbed = site.curve(trained["run_id"], "train_loss")
    assert site.curve(trials[0].info.run_id, "train_loss") == pytest.approx(undisturbed, rel=1e-3)
    for folder in (site.folder, checkout):
        assert not [*folder.glob("mlruns"), *folder.glob("mlflow.db")]


def test_stopped_and_failed_trials_say_so_and_give_their_resources_back(site, battered):
    _, trials = children(site, "battered")
    ends = [(run.info.status, run.data.tags["eyescribe.outcome"]) for run in trials]
    stopped = ("KILLED", "stopped_early")
    assert ends == [("FINISHED", "completed"), stopped, stopped, ("FAILED", "failed")]
    assert trials[3].data.tags["eyescribe.error"].endswith("Lower optimizer.learning_rate.")
    assert all(len(site.curve(run.info.run_id, "val_bleu4")) == 4 for run in trials[1:3])
    site.until(site.holds_nothing, 60)


def test_a_trial_logs_what_a_plain_run_logs(site, battered, trained):
    def shape(run_id):
        data, artifacts = site.mlflow.get_run(run_id).data, site.mlflow.list_artifacts(run_id)
        return set(data.params), set(data.metrics), {artifact.path for artifact in artifacts}

    for trial in battered["trials"][:3]:
        assert shape(trial["run_id"]) == shape(trained["run_id"])


@pytest.fixture(scope="module")
def submitted(site, battered, checkout):
    """The aliases before it, and its log."""
    site.json("promote", "battered-grid", "--force")
    aliases = site.mlflow.get_registered_model("battered-grid").aliases
    site.add("submitted")
    flags = "--data", "submitted", "--name", "battered-grid"
    return aliases, site.submit("tune_cmn", checkout, *flags, settings=BRIEF)


def test_a_submitted_job_makes_a_candidate_but_never_unseats_the_champion(
    site, battered, submitted
):
    aliases, log = submitted
    assert aliases == {"candidate": "1", "champion": "1"}
    assert site.mlflow.get_model_version("battered-grid", "1").run_id == battered["winner"]

    assert "does not beat one constant report" in log
    assert re.search(r"It trained for only \d step\(s\)", log)
    aliases = site.mlflow.get_registered_model("battered-grid").aliases
    assert aliases == {"candidate": "2", "champion": "1"}
    _, trials = children(site, "submitted")
    assert len({run.data.params["optimizer.learning_rate"] for run in trials}) == 2


def test_the_test_split_has_no_say_in_the_winner(site, submitted):
    def outcome(dataset):
        parent, trials = children(site, dataset)
        winner = parent.data.tags["eyescribe.winner"]
        return [
            (run.data.params, run.data.metrics["val_bleu4"], run.info.run_id == winner)
            for run in trials
        ]

    site.add("garbled", lambda r: replace(r, report="胡 言 乱 语") if r.split == "test" else r)
    site.json("tune", "cmn", "--data", "garbled", *(f"--set={setting}" for setting in BRIEF))
    assert outcome("garbled") == outcome("submitted")
    assert len({score for _, score, _ in outcome("garbled")}) == 2


@pytest.mark.parametrize(
    ("setting", "arithmetic"),
    [("scaling.workers=4000", "= 1000 CPUs"), ("scaling.cpus_per_worker=999", "= 999.15 CPUs")],
)
def test_a_sweep_that_cannot_fit_is_refused_with_the_arithmetic(site, setting, arithmetic):
    site.add("too-big")
    done = site.run("tune", "cmn", "--data", "too-big", "--set", setting)
    assert done.returncode == 2
    assert arithmetic in done.stderr
    assert site.runs("too-big") == []


WRITER = """
from eyescribe.settings import Settings
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.layout import Outcome
from eyescribe.training.mlflow_runs import Run
from eyescribe.training.resume import Workspace
import os, sys

settings = Settings.from_environment()
dataset = settings.datasets.open("eyes")
print(flush=True)
sys.stdin.read()
workspace = Workspace(settings.storage / str(os.getpid()))
run = Run(Experiment(settings, dataset), workspace, "writer", {"词": "值"}, {})
for step in range(1, 26):
    run.log_metrics({"loss": step}, step)
run.close(Outcome.COMPLETED)
"""


def test_eight_runs_that_start_together_on_an_empty_store_lose_nothing(fresh_site):
    fresh_site.add("eyes")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER], env=fresh_site.environment, **pipes)
        for _ in range(8)
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait(240) for writer in writers] == [0] * 8

    curves = [fresh_site.curve(run.info.run_id, "loss") for run in fresh_site.runs("eyes")]
    assert curves == [list(range(1, 26))] * 8


def test_a_sweep_that_format_1_left_unfinished_resumes(specimen):
    before = {run.info.run_name: run for run in specimen.runs("eyes")}
    result = specimen.json(
        "tune", "swept.yaml", "--data", "eyes", "--set=allow_unused=true", "--set=text.cut=true"
    )
    assert result["run_id"] == before["swept sweep"].info.run_id
    ends = [(trial["run_id"], trial["outcome"], trial["epochs"]) for trial in result["trials"]]
    assert ends == [(before[f"trial-{n}"].info.run_id, "completed", 20) for n in (1, 2)]
    assert result["trials"][1]["val_bleu4"] == pytest.approx(
        specimen.expected["whole"]["val"]["bleu4"]
    )
