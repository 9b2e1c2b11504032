import signal
from pathlib import Path
from subprocess import PIPE

import pytest
import safetensors.torch
import torch

from eyescribe.data.features import FeatureCache
from eyescribe_data.storage import Shards


@pytest.mark.parametrize(
    ("workers", "number"),
    [pytest.param(1, signal.SIGINT, marks=pytest.mark.slow), (2, signal.SIGKILL)],
)
def test_ray_workers_resume_and_reach_the_weights_of_this_process(site, trained, workers, number):
    recipe = site.recipe(f"on-{workers}", scaling={"workers": workers})
    command = "train", recipe, "--data", "eyes"
    with site.background(*command, stderr=PIPE) as process:
        site.read_until(process, " epoch 2/")
        assert len(site.titled("ray::RayTrainWorker")) == workers
        listeners = site.listeners()
        assert any(name.startswith("ray::RayTrainW") for _, name in listeners)
        assert {address for address, _ in listeners} == {"127.0.0.1"}, listeners
        process.send_signal(number)
        assert process.wait(90) == (130 if number == signal.SIGINT else -9)
    site.until(site.holds_nothing, 60)
    resumed = site.json(*command)
    assert 2 <= resumed["resumed_from_epoch"] < resumed["best_epoch"]
    site.assert_trained_alike(resumed["run_id"], trained["run_id"])
    on_ray, here = (
        safetensors.torch.load_file(Path(run["model"], "generator.safetensors"))
        for run in (resumed, trained)
    )
    # Two workers add the same gradients in another order.
    torch.testing.assert_close(on_ray, here, rtol=0, atol=0 if workers == 1 else 1e-3)


def test_many_shards_get_the_same_features_from_ray_data(site, desk, eyes, trained):
    sharded = site.add("sharded", shard_rows=4)
    recipe = site.recipe("sharded", train={"epochs": 1})
    done = desk.run("train", recipe, "--data", "sharded")  # on a private cluster
    assert (done.returncode, "Ray Data worker" in done.stderr) == (0, True), done.stderr

    def features(dataset):
        [folder] = FeatureCache.folders_of(desk.settings.storage, dataset)
        cache = FeatureCache(Shards(folder, dataset.manifest.shard_rows))
        return [record.tobytes() for record in cache.take(range(45), cache.grid())]

    assert features(sharded) == features(eyes)
