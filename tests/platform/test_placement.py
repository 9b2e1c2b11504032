import pytest
from hypothesis import given
from hypothesis import strategies as st

from eyescribe.cluster.sizing import arithmetic, fit
from eyescribe.recipes.schema import Scaling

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
