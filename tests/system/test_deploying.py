"""A service that `jobs/deploy.py` left running: releases and faults, under load."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
import yaml
from playwright.sync_api import expect

from eyescribe import Predictor
from eyescribe.cluster.local import free_port, mlflow_server
from eyescribe.inference.bundle import GENERATOR
from eyescribe.registry.models import Registry

TOKEN = "a-token-for-this-test"
CLIENTS, MOST_EACH = 6, 3000
GATEWAY, REPLICA = "ray::ServeReplica:eyescribe:gateway", "ray::ServeReplica:eyescribe:models"


@pytest.fixture(scope="class")
def registry(site, desk, trained, remembering, fused):
    """`ward` has a barely trained champion and a better candidate."""
    registry = Registry(desk.settings)
    registry.register("ward", remembering["run_id"], [])
    desk.json("promote", "ward", "--force")
    registry.register("ward", fused["run_id"], [])
    yield registry
    registry.client.delete_registered_model("ward")


@pytest.fixture(scope="class")
def own_mlflow(registry):
    """A second server on the site's store, which a test may stop."""
    port = free_port()
    with ExitStack() as running:
        running.enter_context(mlflow_server(registry.settings, port)).wait_until_ready()
        yield f"http://127.0.0.1:{port}", running.close


@pytest.fixture(scope="class")
def service(site, checkout, own_mlflow, endpoint_at):
    port = free_port()
    site.submit(
        "deploy", checkout, "ward@champion", f"--port={port}",
        settings=["batch_size=2", "poll_seconds=1"],
        EYESCRIBE_SERVE_TOKEN=TOKEN, MLFLOW_TRACKING_URI=own_mlflow[0],
    )  # fmt: skip
    yield endpoint_at(f"http://127.0.0.1:{port}", TOKEN)
    assert site.json("deploy", "--stop") == {"stopped": True}


@pytest.fixture(scope="module")
def images(eyes):
    return next(eyes.records()).images


@contextmanager
def under_load(service, images):
    """Yields the answers as they come. Each request must get one."""
    responses, enough = [], threading.Event()

    def client():
        for _ in range(MOST_EACH):
            responses.append(service.post(images, "ward"))
            if enough.is_set():
                return
        pytest.fail("the load ended before the test")

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client) for _ in range(CLIENTS)]
        try:
            yield responses
        finally:
            enough.set()
    for each in clients:
        each.result()
    assert {response.status_code for response in responses} == {200}


def warnings(service):
    return " ".join(service.get("/v1/models").json()["warnings"])


class TestADeployedService:
    def test_it_needs_its_token(self, service, endpoint_at, images, page):
        for stranger in (endpoint_at(service.url), endpoint_at(service.url, TOKEN[:-1])):
            refused = stranger.post(images, "ward"), *map(stranger.get, ["/v1/models", "/metrics"])
            assert [response.status_code for response in refused] == [401] * 3
            assert stranger.get("/healthz").status_code == 200
        assert service.post(images, "ward", "corrections", report="a").status_code == 404
        page.goto(service.url)
        for token, shown in (("wrong", "That token is wrong."), (TOKEN, "Drop images here")):
            page.get_by_label("Access token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text(shown)).to_be_visible(timeout=60_000)

    def test_promotion_scaling_and_rollback_lose_no_request(
        self, site, service, images, remembering, fused
    ):
        bundles = {"1": remembering["model"], "2": fused["model"]}
        texts = {version: Predictor(b).predict(images).report for version, b in bundles.items()}
        assert texts["1"] != texts["2"]
        with under_load(service, images) as responses:

            def serves(version):
                return responses and responses[-1].json()["model"]["version"] == version

            site.until(lambda: serves("1"))
            result = site.json("promote", "ward", "--force")  # there are too few patients
            assert (result["version"], result["previous"]) == ("2", "1")
            assert result["scores"]["candidate"] == pytest.approx(fused["val"]["bleu4"], abs=0.02)
            site.until(lambda: serves("2"))
            site.until(lambda: len(site.titled(REPLICA)) == 2)
            assert site.json("rollback", "ward")["version"] == "1"
            site.until(lambda: serves("1"))
        answers = [response.json() for response in responses]
        assert {(a["model"]["version"], a["report"]) for a in answers} == set(texts.items())

    def test_killed_replicas_are_replaced_and_their_requests_answered(self, site, service, images):
        with under_load(service, images) as responses:
            site.until(lambda: responses)
            for process in site.titled(REPLICA):
                process.kill()
            answered = len(responses)
            site.until(lambda: len(responses) > answered + 5 * CLIENTS)

    def test_it_outlasts_a_broken_champion_mlflow_and_its_own_gateway(
        self, site, service, registry, own_mlflow, images, trained, tmp_path
    ):
        def version():
            response = service.post(images, "ward")
            return response.ok and response.json()["model"]["version"]

        bundle = shutil.copytree(trained["model"], tmp_path / "model")
        (bundle / GENERATOR).write_bytes(b"cut short")
        experiment = registry.client.create_experiment("broken", tmp_path.as_uri())
        run_id = registry.client.create_run(experiment).info.run_id
        registry.client.log_artifacts(run_id, str(bundle), "model")
        broken = registry.register("ward", run_id, [])
        registry.client.set_registered_model_alias("ward", "champion", broken)
        site.until(lambda: "ward@3 is not served" in warnings(service))
        assert (version(), service.metric("eyescribe_release_problems")) == ("1", 1)

        own_mlflow[1]()
        site.until(lambda: "No MLflow server answers" in warnings(service))
        assert version() == "1"
        [gateway] = site.titled(GATEWAY)
        gateway.kill()
        assert site.until(version) == "1"


@contextmanager
def from_config(site, checkout, **http_options):
    config = yaml.safe_load((checkout / "jobs" / "serve.yaml").read_text())
    config["http_options"] |= http_options
    (site.folder / "serve.yaml").write_text(yaml.safe_dump(config))
    address = "--address", site.addresses["dashboard"]
    done = site.run("deploy", "serve.yaml", *address, program="serve")
    assert done.returncode == 0, done.stdout + done.stderr

    try:
        yield lambda: site.applications()["eyescribe"]
    finally:
        site.json("deploy", "--stop")


def test_the_config_file_serves_every_champion(site, checkout, trained, images, endpoint_at):
    port = free_port()
    with from_config(site, checkout, port=port) as application:
        site.until(lambda: application()["status"] == "RUNNING")
        answer = endpoint_at(f"http://127.0.0.1:{port}").post(images).json()
    assert answer["report"] == Predictor(trained["model"]).predict(images).report


def test_a_config_file_cannot_open_the_service_without_a_token(site, checkout):
    with from_config(site, checkout, host="0.0.0.0", port=free_port()) as application:
        site.until(lambda: "0.0.0.0 needs a token" in json.dumps(application()))
        assert application()["status"] != "RUNNING"


def test_a_gpu_that_the_cluster_lacks_is_refused(site, trained):
    done = site.run(
        "deploy", "--set", "gpus=0.25", "--set", "min_replicas=99", "--set", "max_replicas=99"
    )
    assert (done.returncode, "of 0.25 GPUs do not fit" in done.stderr) == (2, True)
