"""One real `eyescribe up` for all system tests, driven as a user drives it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import requests
import yaml
from mlflow import MlflowClient
from playwright.sync_api import sync_playwright
from prometheus_client.parser import text_string_to_metric_families
from ray.util.state import list_actors, list_placement_groups

from eyescribe.cluster.local import free_port
from eyescribe_data import DatasetStore, phantoms
from eyescribe_data.phantoms.reports import DICTIONARY
from eyescribe_data.reporting.pages import chinese_font

BIN = Path(sys.executable).parent
SPLITS = ["train"] * 25 + ["val"] * 13 + ["test"] * 7
TINY = {
    "extends": "cmn-cpu",
    "model": {"width": 32, "feedforward": 32, "layers": 1, "memory_size": 16, "top_k": 4}
    | {"dropout": 0, "feature_dropout": 0},
    "encoder": {"image_size": 96},
    "text": {"min_count": 1, "max_length": 30},
    "optimizer": {"learning_rate": 0.005, "epsilon": 1e-4, "decay": 0.95},
    "train": {"epochs": 12, "batch_size": 6},
    "decoding": {"beam_width": 2, "batch_size": 4},
}


class Site:
    """A user's machine: a home of its own, and commands run in it."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "home"
        self.environment = os.environ | {"EYESCRIBE_HOME": str(self.home)}
        self.store = DatasetStore(self.home / "storage")
        self.prefix = []

    def run(self, *arguments, program="eyescribe", cwd=None, **variables):
        return subprocess.run(
            [*self.prefix, BIN / program, *map(str, arguments)],
            capture_output=True,
            text=True,
            env=self.environment | variables,
            cwd=cwd or self.folder,
            timeout=540,
        )

    def json(self, *arguments):
        done = self.run(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def submit(self, job, checkout, *arguments, settings=(), **variables):
        """Its log."""
        done = self.run(
            "job", "submit", "--address", self.addresses["dashboard"], "--working-dir", ".",
            "--runtime-env-json", json.dumps({"env_vars": variables}), "--",
            f"jobs/{job}.py", *arguments, *(f"--set={setting}" for setting in settings),
            program="ray", cwd=checkout,
        )  # fmt: skip
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    @contextmanager
    def background(self, *arguments, cwd=None, stderr=None):
        process = subprocess.Popen(
            [*self.prefix, BIN / "eyescribe", *map(str, arguments), "--json"],
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            env=self.environment,
            cwd=cwd or self.folder,
        )
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.communicate(timeout=60)
            finally:
                process.kill()

    @contextmanager
    def up(self, cwd=None):
        ports = [f"--{name}-port={free_port()}" for name in ("mlflow", "ray", "dashboard")]
        with self.background("up", *ports, cwd=cwd) as self.process:
            self.addresses = json.loads(self.process.stdout.readline())
            self.mlflow = MlflowClient(self.addresses["mlflow"], self.addresses["mlflow"])
            yield self

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def titled(self, title):
        found = []
        for process in self.family():
            try:
                found += [process] if title in " ".join(process.cmdline()) else []
            except psutil.NoSuchProcess:
                continue
        return found

    def add(self, name, change=lambda record: record):
        """Synthetic Chinese records, of which every third has two images."""
        records = [
            change(replace(record, split=split, images=record.images * (1 + (n % 3 == 0))))
            for n, (record, split) in enumerate(
                zip(phantoms.generate(45, "zh"), SPLITS, strict=True)
            )
        ]
        return self.store.add(
            name, records, language="zh", dictionary=DICTIONARY["zh"], synthetic=True
        )

    def recipe(self, name, **sections):
        (self.folder / f"{name}.yaml").write_text(yaml.safe_dump(TINY | sections))
        return self.folder / f"{name}.yaml"

    def runs(self, dataset):
        experiment = self.mlflow.get_experiment_by_name(dataset)
        return self.mlflow.search_runs([experiment.experiment_id]) if experiment else []

    def curve(self, run_id, metric):
        history = sorted(self.mlflow.get_metric_history(run_id, metric), key=lambda m: m.step)
        assert [point.step for point in history] == list(range(1, len(history) + 1))
        return [point.value for point in history]

    def samples(self, run_id):
        file = self.mlflow.download_artifacts(run_id, "samples.json", str(self.folder))
        return json.loads(Path(file).read_text(encoding="utf-8"))["data"]

    def holds_nothing(self):
        address = self.addresses["dashboard"]
        groups = list_placement_groups(address, filters=[("state", "!=", "REMOVED")])
        actors = list_actors(address, filters=[("state", "=", "ALIVE")])
        return not groups and not any("Worker" in actor.class_name for actor in actors)

    @staticmethod
    def read_until(process, text):
        """Its progress, up to the line with `text`. Training waits while that line is written."""
        lines = []
        for line in process.stderr:
            lines.append(line)
            print(line, end="")
            if text in line:
                return "".join(lines)
        pytest.fail(f"it ended without saying {text!r}")

    @staticmethod
    def until(condition, seconds=240):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(1)  # asking MLflow more often takes CPU from what is awaited
        return value


@pytest.fixture(scope="module")
def page():
    if not (shutil.which("chromium") and chinese_font()):
        pytest.skip("there is no chromium on PATH, or no Chinese font")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()


class Endpoint:
    def __init__(self, url, token=None):
        self.url, self.headers = url, {"Authorization": f"Bearer {token}"} if token else {}

    def get(self, route):
        return requests.get(self.url + route, headers=self.headers, timeout=180)

    def post(self, images, model="tiny", route="reports", **form):
        files = [("image", ("scan.jpg", image)) for image in images]
        address = f"{self.url}/v1/models/{model}/{route}"
        return requests.post(address, files=files, data=form, headers=self.headers, timeout=180)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and s.labels.items() >= labels.items()
        )


@pytest.fixture(scope="session")
def endpoint_at():
    return Endpoint


@pytest.fixture(scope="session")
def site_at():
    return Site


@pytest.fixture
def fresh_site(tmp_path):
    return Site(tmp_path)


@pytest.fixture(scope="session")
def site(tmp_path_factory, checkout):
    with Site(tmp_path_factory.mktemp("site")).up(cwd=checkout) as running:
        yield running


@pytest.fixture(scope="session")
def eyes(site):
    return site.add("eyes")


@pytest.fixture(scope="session")
def trained(site, eyes):
    """A plain run on one worker, registered as `tiny`."""
    return site.json("train", site.recipe("tiny"), "--data", "eyes", "--name", "tiny")


def submit_tiny(site, checkout, job, name, settings):
    """On `eyes`, whose features are cached. Returns the job's JSON."""
    tiny = ["model.width=32", "model.feedforward=32", "encoder.image_size=96", "text.min_count=1"]
    tiny += ["text.max_length=30", "train.batch_size=6", "optimizer.decay=1", "model.flow=true"]
    flags = "--data", "eyes", "--name", name, "--json"
    log = site.submit(job, checkout, *flags, settings=tiny + settings)
    [result] = (line for line in log.splitlines() if line.startswith('{"run_id"'))
    return json.loads(result)


@pytest.fixture(scope="session")
def fused(site, eyes, trained, checkout):
    """Two keyword-fusion trials with flow, noisy keywords and one word vector."""
    (site.folder / "vectors.txt").write_text("玻璃体" + " 3" * 64, encoding="utf-8")
    settings = ["sweep.space.model.layers=[1,2]", "keywords.thresholds=[0.05,0.3,0.9]"]
    settings += ["predictor.epochs=4", "predictor.batch_size=6", "keywords.swap=0.1"]
    settings += ["model.embedding_width=64", f"text.vectors={site.folder / 'vectors.txt'}"]
    settings += ["optimizer.learning_rate=0.004", "train.epochs=30"]  # or it ignores keywords
    return submit_tiny(site, checkout, "tune_keyword_fusion", "fused", settings)


@pytest.fixture(scope="session")
def remembering(site, eyes, trained, checkout):
    """One R2Gen trial."""
    return submit_tiny(
        site, checkout, "tune_r2gen", "remembering", ["sweep.trials=1", "train.epochs=3"]
    )


@pytest.fixture(scope="session")
def battered(site):
    """Four trials of two workers, one at a time. A worker is killed, and later the command."""
    site.add("battered")
    rates = [0.005, 1e-6, 1e-7, 1e30]  # one learns, two lag, and one diverges
    search = {"grid": True, "grace_epochs": 4, "reduction_factor": 4, "max_concurrent": 1}
    search["space"] = {"optimizer.learning_rate": rates}
    command = (
        "tune",
        site.recipe("grid", sweep=search, scaling={"workers": 2}),
        "--data",
        "battered",
    )

    def runs_with(metric):
        return sum(metric in run.data.metrics for run in site.runs("battered"))

    with site.background(*command) as process:
        site.until(lambda: runs_with("train_loss"))
        site.titled("ray::RayTrainWorker")[0].kill()
        site.until(lambda: len(site.runs("battered")) == 4)  # trial 2 was stopped, and 3 starts
        process.kill()
    site.until(site.holds_nothing, 60)
    return site.json(*command)
