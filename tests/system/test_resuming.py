import signal
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE

import pytest

pytestmark = pytest.mark.timeout(1200)  # five starts of Ray Train


def nonsense_for_test(record):
    return replace(record, report="胡 言 乱 语") if record.split == "test" else record


def state(site, dataset):
    [run] = site.runs(dataset)
    return run.info.status, run.data.tags.get("eyescribe.outcome"), bool(run.info.end_time)


@pytest.fixture(scope="module")
def story(site, trained):
    """One run of `trained`'s recipe is killed, terminated and interrupted, and then finishes."""
    site.add("nonsense", nonsense_for_test)
    recipe = site.recipe("眼科", keywords={"lexicon": "词表.yaml"})
    command, seen = ["train", recipe, "--data", "nonsense@1"], {}

    def stop(number, epoch, *settings):
        with site.background(*command, *settings, stderr=PIPE) as process:
            site.read_until(process, f" epoch {epoch}/")
            process.send_signal(number)
            seen[number] = process.wait(90), state(site, "nonsense")
        site.until(site.holds_nothing, 60)

    stop(signal.SIGKILL, 2, "--set=train.epochs=8")
    cpus = site.json("doctor")["capacity"]["cpus"]
    seen["after the next command"] = state(site, "nonsense")

    seen["recipe"] = site.run(*command, "--set=optimizer.learning_rate=0.1")
    site.add("nonsense")
    seen["dataset"] = site.run(*command[:-1], "nonsense")

    stop(signal.SIGTERM, 4, f"--set=scaling.capacity={{nodes: 1, cpus: {cpus}}}")
    seen["nested"] = site.runs("nonsense")[0].data.tags["eyescribe.resumed_with.scaling.capacity"]
    stop(signal.SIGINT, 7)
    seen["result"] = site.json(*command)
    return seen


def test_no_signal_leaves_a_run_open(story):
    interrupted = ("KILLED", "interrupted", True)
    assert story[signal.SIGKILL] == (-9, ("RUNNING", None, False))
    assert story["after the next command"] == interrupted
    assert story[signal.SIGTERM] == story[signal.SIGINT] == (130, interrupted)


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ("recipe", "optimizer.learning_rate was 0.005 and is 0.1"),
        ("dataset", "--data was nonsense@1 and is nonsense@2"),
    ],
)
def test_a_change_is_refused_with_its_name(story, changed, cause):
    assert story[changed].returncode == 2
    assert cause in story[changed].stderr
    assert "--fresh" in story[changed].stderr


def test_neither_the_test_split_nor_any_signal_changes_the_model(site, trained, story):
    resumed = story["result"]
    assert [run.info.run_id for run in site.runs("nonsense")] == [resumed["run_id"]]
    assert 7 <= resumed["resumed_from_epoch"] < 12
    curves = [site.curve(run["run_id"], "train_loss") for run in (resumed, trained)]
    assert curves[0] == curves[1]
    weights = [
        Path(run["model"], "generator.safetensors").read_bytes() for run in (resumed, trained)
    ]
    assert weights[0] == weights[1]


def test_what_changed_on_resuming_is_a_tag(site, story):
    run = site.mlflow.get_run(story["result"]["run_id"])
    assert (run.info.status, run.data.tags["eyescribe.recipe"]) == ("FINISHED", "眼科")
    assert run.data.params["keywords.lexicon"] == "词表.yaml"
    assert run.data.params["train.epochs"] == "8"
    assert run.data.tags["eyescribe.resumed_with.train.epochs"] == "12"
    assert "'nodes': 1" in story["nested"]
    assert run.data.tags["eyescribe.resumed_with.scaling.capacity"] == "None"
