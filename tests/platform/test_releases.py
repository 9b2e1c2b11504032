"""Following the registry. tests/system/test_deploying.py does it under Ray Serve, with load."""

import asyncio

import pytest

from eyescribe.inference.bundle import GENERATOR
from eyescribe.inference.predictor import Model
from eyescribe.serving.options import Service
from eyescribe.serving.releases import LastServed, Releases


@pytest.fixture
def started(shelf):
    async def load(source):
        return Model(source.fetch(shelf.settings), "cpu").metadata

    def start(*models):
        releases = Releases(shelf.settings, Service(models=models), load)
        releases.ready = asyncio.run(releases.try_to_start())
        return releases

    return start


def versions(releases):
    asyncio.run(releases.refresh())
    return {name: served.source.version for name, served in releases.by_name.items()}


def test_champions_come_and_go_but_other_teams_models_do_not(shelf, started):
    shelf.client.create_registered_model("theirs")
    shelf.client.create_model_version("theirs", "nowhere")
    shelf.client.set_registered_model_alias("theirs", "champion", "1")
    releases = started()
    shelf.register("late")
    served = versions(releases)
    assert (served["late"], "theirs" in served) == ("1", False)
    shelf.client.delete_registered_model_alias("late", "champion")
    assert "late" not in versions(releases)
    assert not any("theirs" in problem for problem in releases.problems.values())


def test_an_alias_is_followed_and_a_version_is_not(shelf, started):
    shelf.register("moving")
    following, pinned = started("moving@candidate"), started("moving@1")
    shelf.register("moving")
    assert (versions(following), versions(pinned)) == ({"moving": "2"}, {"moving": "1"})


def test_a_broken_version_leaves_the_old_one_even_across_a_restart(shelf, started):
    shelf.register("fragile")
    releases = started("fragile@candidate")
    (shelf.register("fragile") / GENERATOR).write_bytes(b"")
    for service in (releases, started("fragile@candidate")):
        assert (service.ready, versions(service)) == (True, {"fragile": "1"})
        [problem] = service.problems.values()
        assert problem.startswith("fragile@2 is not served") and "is damaged" in problem
    shelf.register("fragile")
    assert (versions(releases), releases.problems) == ({"fragile": "3"}, {})


def test_two_versions_of_one_name_are_not_mixed_up(shelf, started):
    shelf.register("twice")
    shelf.register("twice")
    releases = started("twice@1", "twice@2")
    assert (releases.ready, versions(releases)) == (False, {"twice": "1"})
    assert "Two of these models are named twice" in releases.problems["twice@2"]


def test_a_synthetic_champion_is_offered_only_by_name_or_for_want_of_another(lab, shelf, started):
    for name in shelf.registry.aliases():
        shelf.client.delete_registered_model(name)
    shelf.register("demo", data=lab.add("made-up", lab.records, synthetic=True))
    releases = started()
    assert set(versions(releases)) == {"demo"}
    shelf.register("clinic")
    assert set(versions(releases)) == {"clinic"}
    assert set(versions(started("demo@champion", "clinic@champion"))) == {"demo", "clinic"}


def test_it_is_not_ready_while_it_would_serve_less_than_the_one_that_it_replaces(shelf, started):
    def champion(name, broken=False):
        bundle = shelf.register(name)
        if broken:
            (bundle / GENERATOR).write_bytes(b"")
        return bundle

    for name in shelf.registry.aliases():
        shelf.client.delete_registered_model(name)
    (shelf.settings.storage / "serving").delete_folder()
    assert started().ready  # a new site has nothing to serve
    champion("never", broken=True)
    assert not started().ready
    first, _ = champion("first"), champion("second")
    assert started().ready
    (first / GENERATOR).write_bytes(b"")
    assert not started().ready
    assert not started().ready  # the failed start has not made it forget what was served
    shelf.client.delete_registered_model_alias("first", "champion")
    assert started().ready


def test_a_start_waits_for_the_storage(shelf, monkeypatch):
    shelf.register("patient")
    read, outage = LastServed.read, [OSError("AWS Error NETWORK_CONNECTION")] * 5

    def unless_down(*arguments):
        if outage:
            raise outage.pop()
        return read(*arguments)

    async def load(source):
        return Model(source.fetch(shelf.settings), "cpu").metadata

    monkeypatch.setattr(LastServed, "read", unless_down)
    releases = Releases(shelf.settings, Service(models=("patient@1",), poll_seconds=0.01), load)
    asyncio.run(releases.start())
    assert (versions(releases), releases.problems, outage) == ({"patient": "1"}, {}, [])
