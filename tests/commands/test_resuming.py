"""A run in this process, through every kind of signal."""

import signal
from dataclasses import replace
from pathlib import Path

import pytest


def nonsense_for_test(record):
    return replace(record, report="胡 言 乱 语") if record.split == "test" else record


def state(desk, dataset):
    [run] = desk.runs(dataset)
    return run.info.status, run.data.tags.get("eyescribe.outcome"), bool(run.info.end_time)


@pytest.fixture(scope="module")
def story(desk, trained):
    """One run of `trained`'s recipe is killed, terminated and interrupted, and then finishes."""
    desk.add("nonsense", nonsense_for_test)
    recipe = desk.recipe("眼科", keywords={"lexicon": "词表.yaml"}, allow_unused=True)
    command, seen = ["train", recipe, "--data", "nonsense@1"], {}

    def stop(number, epoch, *settings):
        status = desk.interrupt([*command, *settings], f" epoch {epoch}/", number)
        seen[number] = status, state(desk, "nonsense")

    stop(signal.SIGKILL, 2, "--set=train.epochs=8")
    desk.json("dataset", "list")
    seen["after the next command"] = state(desk, "nonsense")

    seen["recipe"] = desk.run(*command, "--set=optimizer.learning_rate=0.1")
    desk.add("nonsense")
    seen["dataset"] = desk.run(*command[:-1], "nonsense")

    stop(signal.SIGTERM, 4, "--set=scaling.capacity={nodes: 1, cpus: 2}")
    seen["nested"] = desk.runs("nonsense")[0].data.tags["eyescribe.resumed_with.scaling.capacity"]
    stop(signal.SIGINT, 7)
    seen["result"] = desk.json(*command)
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


def test_neither_the_test_split_nor_any_signal_changes_the_model(desk, trained, story):
    resumed = story["result"]
    assert [run.info.run_id for run in desk.runs("nonsense")] == [resumed["run_id"]]
    assert 7 <= resumed["resumed_from_epoch"] < 12
    curves = [desk.curve(run["run_id"], "train_loss") for run in (resumed, trained)]
    assert curves[0] == curves[1]
    weights = [
        Path(run["model"], "generator.safetensors").read_bytes() for run in (resumed, trained)
    ]
    assert weights[0] == weights[1]


def test_what_changed_on_resuming_is_a_tag(desk, story):
    run = desk.mlflow.get_run(story["result"]["run_id"])
    assert (run.info.status, run.data.tags["eyescribe.recipe"]) == ("FINISHED", "眼科")
    assert run.data.params["keywords.lexicon"] == "词表.yaml"
    assert run.data.params["train.epochs"] == "8"
    assert run.data.tags["eyescribe.resumed_with.train.epochs"] == "12"
    assert "'nodes': 1" in story["nested"]
    assert run.data.tags["eyescribe.resumed_with.scaling.capacity"] == "None"


def test_a_kill_while_a_checkpoint_is_written_loses_only_that_epoch(desk, trained):
    command = ["train", desk.recipe("halved"), "--data", "eyes"]
    desk.interrupt(command, " epoch 3/", signal.SIGINT)
    [spec] = (f for f in desk.home.glob("storage/runs/*/intent.json") if "halved" in f.read_text())
    (spec.parent / "epoch-11").mkdir()
    (spec.parent / "epoch-11/weights.safetensors").write_bytes(b"cut short")
    runs = desk.json(*command), trained
    assert runs[0]["resumed_from_epoch"] >= 3
    assert len({Path(run["model"], "generator.safetensors").read_bytes() for run in runs}) == 1
