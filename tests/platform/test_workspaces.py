"""Which workspace a command gets. tests/commands/test_resuming.py does the same with real runs."""

from contextlib import contextmanager, suppress
from itertools import count

import pytest

from eyescribe.cluster.placement import Placement
from eyescribe.inference.bundle import read_metadata
from eyescribe.recipes.loading import flatten, vary
from eyescribe.tracking.layout import Outcome
from eyescribe.training.mlflow_runs import Run
from eyescribe.training.model_code import model_code
from eyescribe.training.plan import Best, Epoch, TrainingPlan, Validation
from eyescribe.training.resume import Unfinished, claim
from eyescribe.training.reuse import finished_run
from eyescribe_data.errors import InputError

FASTER = {"optimizer.learning_rate": 0.1}
SEEDS = count()


@pytest.fixture
def recipe(lab, tmp_path):
    """Its name and seed set it apart from those of the other tests."""
    metadata = read_metadata(lab.bundle(tmp_path, "cmn-cpu"))
    return vary(
        metadata.recipe, {"name": tmp_path.name, "train.seed": next(SEEDS), "text.cut": True}
    )


@pytest.fixture
def start(lab, shelf, recipe, tmp_path):
    blank = TrainingPlan(read_metadata(tmp_path), None, shelf.settings.storage, Placement(1, 1, 0))

    @contextmanager
    def start(changes=None, unfinished=Unfinished.RESUME):
        plan = blank.with_recipe(vary(recipe, changes or {}))
        with claim(shelf.settings, shelf.experiment, plan, None, unfinished) as workspace:
            run = Run(
                shelf.experiment,
                workspace,
                "run",
                flatten(plan.recipe),
                {"eyescribe.model_code": model_code(plan.recipe)},
            )
            with run.closing():
                yield run

    return start


def stop(start, error=KeyboardInterrupt, epochs=3, changes=None):
    with suppress(error), start(changes, Unfinished.KEEP) as run:
        best = Best(1, Validation({}), run.workspace.folder)
        run.workspace.write_epochs(
            [Epoch(n + 1, 1, 1, 1, best.validation, best) for n in range(epochs)]
        )
        raise error
    return run


@pytest.mark.parametrize(
    ("changes", "cause"),
    [(FASTER, r"learning_rate was 0\.001 and is 0\.1"), ({"train.epochs": 2}, "has 3 epochs")],
)
def test_a_refusal_leaves_the_run_to_be_resumed(start, changes, cause):
    stopped = stop(start)
    with pytest.raises(InputError, match=cause), start(changes):
        pass
    with start() as run:
        assert (run.id, len(run.workspace.epochs())) == (stopped.id, 3)


@pytest.mark.parametrize("changes", [None, FASTER])
def test_fresh_gives_the_run_up(start, changes):
    stopped = stop(start)
    with start(changes, Unfinished.DISCARD) as run:
        assert run.id != stopped.id
        assert stopped.workspace.epochs() == []


def test_fresh_gives_up_no_other_run(start):
    others = [stop(start, changes=changes) for changes in ({"train.seed": 999}, FASTER)]
    own = stop(start)
    with start(None, Unfinished.DISCARD):
        assert [len(run.workspace.epochs()) for run in (own, *others)] == [0, 3, 3]


@pytest.mark.parametrize("how", [{"error": ValueError}, {"epochs": 0}])
def test_a_run_that_failed_or_learned_nothing_is_not_in_the_way(start, how):
    stopped = stop(start, **how)
    with start(FASTER) as run:
        assert run.id != stopped.id


def test_a_run_that_is_going_is_neither_joined_nor_discarded(start):
    stopped = stop(start)
    with start() as first, start(None, Unfinished.DISCARD) as second, start(FASTER) as third:
        assert first.id == stopped.id
        assert len({first.id, second.id, third.id}) == 3
        assert len(first.workspace.epochs()) == 3


def test_a_run_that_was_given_more_epochs_stands_for_that_many(start, shelf, recipe):
    stop(start)
    longer = {"train.epochs": 77}
    with start(longer) as run:
        pass
    assert run.outcome is Outcome.COMPLETED
    assert (
        finished_run(shelf.experiment, vary(recipe, longer), shelf.registry).info.run_id == run.id
    )
    assert finished_run(shelf.experiment, recipe, shelf.registry) is None


@pytest.fixture
def older_release(monkeypatch):
    """Inside it, recipes lack a key, as they did before a release added it."""

    @contextmanager
    def without(key):
        def fewer(recipe, every=flatten):
            return {name: value for name, value in every(recipe).items() if name != key}

        with monkeypatch.context() as patch:
            patch.setattr("eyescribe.recipes.loading.flatten", fewer)
            patch.setitem(globals(), "flatten", fewer)
            yield

    return without


def test_a_new_key_with_its_default_does_not_block_resuming(start, older_release, shelf):
    with older_release("optimizer.averaging"):
        stopped = stop(start)
    assert "optimizer.averaging" not in stopped.workspace.spec().facts
    refusal = pytest.raises(InputError, match=r"averaging was 0\.0 and is 0\.9")
    with refusal, start({"optimizer.averaging": 0.9}):
        pass
    assert stop(start).id == stopped.id
    with start() as run:
        assert (run.id, len(run.workspace.epochs())) == (stopped.id, 3)
    assert not [tag for tag in shelf.client.get_run(run.id).data.tags if "resumed_with" in tag]


def test_a_new_key_with_its_default_does_not_retrain(start, older_release, shelf, recipe):
    with older_release("optimizer.averaging"), start() as run:
        pass
    assert "optimizer.averaging" not in shelf.client.get_run(run.id).data.params
    assert finished_run(shelf.experiment, recipe, shelf.registry).info.run_id == run.id
    averaged = vary(recipe, {"optimizer.averaging": 0.9})
    assert finished_run(shelf.experiment, averaged, shelf.registry) is None
