import pytest
from hypothesis import given
from hypothesis import strategies as st

from eyescribe.cluster.placement import arithmetic, fit, shrink, within_memory
from eyescribe.recipes.loading import load_recipe
from eyescribe.recipes.schema import Scaling
from eyescribe_data.errors import InputError

LAPTOP = [{"CPU": 2}]
SERVERS = [{"CPU": 16, "GPU": 2}] * 2


@pytest.mark.parametrize(
    ("nodes", "workers", "gpus", "runs", "expected"),
    [
        (LAPTOP, 1, 0, 1, (1, 2)),
        (LAPTOP, 1, 0, 8, (2, 1)),
        (LAPTOP, 2, 0, 8, (1, 1)),
        (LAPTOP, 3, 0, 8, (1, 1)),
        (SERVERS, 2, 1, 8, (2, 8)),
        (SERVERS, 1, 0.4, 20, (8, 4)),
    ],
)
def test_concurrency_and_threads_follow_from_the_cluster(nodes, workers, gpus, runs, expected):
    placement = fit(Scaling(workers=workers), gpus, runs, nodes)
    assert (placement.concurrent, placement.threads) == expected


def test_what_cannot_fit_does_not():
    assert fit(Scaling(), 1, 1, LAPTOP) is None
    assert fit(Scaling(cpus_per_worker=20), 0, 1, SERVERS) is None  # 32 in all, but on two nodes
    starving = Scaling(workers=2, cpus_per_worker=1)
    assert fit(starving, 0, 1, LAPTOP) is None
    assert "= 2.3 CPUs" in arithmetic(starving, 0, LAPTOP)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=4), st.integers(1, 9), st.integers(1, 30))
def test_workers_always_leave_room_for_their_drivers(cpus, workers, runs):
    placement = fit(Scaling(workers=workers), 0, runs, [{"CPU": n} for n in cpus])
    if placement is None:
        assert workers > 4 * sum(cpus)
    else:
        room = [n - 0.001 * placement.concurrent for n in cpus]  # all drivers on any one node
        assert sum(n // placement.cpus for n in room) >= placement.concurrent * workers


@pytest.mark.parametrize(
    ("scaling", "gpus", "runs", "expected"),
    [
        (Scaling(), 1, 1, (1, 2)),
        (Scaling(workers=3), 1, 1, (1, 3)),
        (Scaling(), 1, 2, (2, 2)),
        (Scaling(), 1, 8, (4, 1)),
        (Scaling(), 0.25, 1, (1, 1)),
        (Scaling(), 0, 1, (1, 1)),
        (Scaling(workers=1), 1, 1, (1, 1)),
    ],
)
def test_gpus_that_no_other_trial_needs_go_to_more_workers(scaling, gpus, runs, expected):
    placement = fit(scaling, gpus, runs, SERVERS, spread=3)
    assert (placement.concurrent, placement.workers) == expected


def test_a_run_shrinks_to_the_gpus_that_are_left_but_not_to_cpus():
    scaling = Scaling(workers=4)
    whole = fit(scaling, 1, 1, SERVERS)
    assert not whole.fits(SERVERS[:1])
    half = shrink(whole, scaling, SERVERS[:1])
    assert (half.workers, half.gpus, half.fits(SERVERS[:1])) == (2, 1, True)
    assert shrink(whole, scaling, LAPTOP) is None


def test_two_workers_cannot_share_a_gpu():
    with pytest.raises(InputError, match="NCCL"):
        load_recipe("cmn", ["scaling.workers=2", "scaling.gpus_per_worker=0.5"])


def test_a_run_spans_nodes_only_when_it_is_asked_to():
    pods = [{"CPU": 6, "GPU": 1}] * 4
    assert fit(Scaling(), 1, 1, pods, spread=4).workers == 1
    asked = fit(Scaling(workers=4), 1, 1, pods, spread=4)
    assert (asked.workers, asked.strategy) == (4, "PACK")
    together = fit(Scaling(), 1, 1, SERVERS, spread=4)
    assert (together.strategy, together.fits(pods)) == ("STRICT_PACK", False)
    assert shrink(together, Scaling(), pods).workers == 1


@pytest.mark.parametrize(("gibibytes", "trials"), [(1, 1), (6, 4), (64, 8)])
def test_no_more_trials_start_than_the_head_can_drive(gibibytes, trials):
    wide = fit(Scaling(workers=2), 0, 8, SERVERS)
    assert within_memory(wide, {"memory": gibibytes << 30}).concurrent == trials
