import json
import signal
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from subprocess import PIPE

import pytest
import safetensors.torch
import torch

from eyescribe.data.features import FeatureCache
from eyescribe.inference.predictor import Model
from harness import shade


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
        [controller], worker = site.titled("ray::TrainController"), site.titled("ray::RayTrainW")[0]
        assert controller.nice() > worker.nice()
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


def test_many_images_get_the_same_features_from_ray_data(site, desk):
    drawn = [
        replace(record, images=[shade(n), shade(n + 600)])
        for n, record in enumerate(islice(cycle(site.add("few").records()), 600))
    ]
    records = [replace(record, id=str(n)) for n, record in enumerate(drawn)]
    dataset = site.store.add("many", records, language="zh")
    encoder = {"name": "test_resnet", "pretrained": False, "image_size": 32}
    recipe = site.recipe("many", train={"epochs": 1, "batch_size": 128}, encoder=encoder)
    done = site.run("train", recipe, "--data", "many", "--json")
    assert (done.returncode, "Ray Data worker" in done.stderr) == (0, True), done.stderr

    model, rows = Model(Path(json.loads(done.stdout)["model"]), "cpu"), range(0, 600, 37)
    cache = FeatureCache.of(desk.settings.storage, model.encoder.fingerprint())
    for row, cached in zip(rows, cache.view(dataset).read(rows), strict=True):
        torch.testing.assert_close(torch.tensor(cached), model.features([records[row].images])[0])
