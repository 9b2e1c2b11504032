"""A user's machine, and a client of the service, as the tests drive them."""

import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from subprocess import PIPE

import numpy as np
import psutil
import pytest
import requests
import yaml
from mlflow import MlflowClient
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from eyescribe.cluster.local import free_port
from eyescribe.settings import Settings
from eyescribe.tracking.client import open_client
from eyescribe_data import DatasetStore, phantoms
from eyescribe_data.images import decode, decoded, encode
from eyescribe_data.importers import tables
from eyescribe_data.imports import Import
from eyescribe_data.phantoms.reports import DICTIONARY
from eyescribe_data.preprocessing import prepare
from eyescribe_data.privacy.keys import Keyring
from eyescribe_data.storage import Location
from forked import Forked

BIN = Path(sys.executable).parent
SHARED = "the-token-that-programs-share"
SPLITS = ["train"] * 25 + ["val"] * 13 + ["test"] * 7
TINY = {
    "extends": "cmn-cpu",
    "model": {"width": 32, "feedforward": 32, "layers": 1, "memory_size": 16, "top_k": 4}
    | {"dropout": 0, "feature_dropout": 0},
    "encoder": {"image_size": 96},
    "text": {"min_count": 1, "max_length": 30, "cut": True},
    "optimizer": {"learning_rate": 0.005, "epsilon": 1e-4, "decay": 0.95},
    "train": {"epochs": 12, "batch_size": 6, "min_patients": 1},
    "decoding": {"beam_width": 2, "batch_size": 4},
}
SMALLER = ["model.width=32", "model.feedforward=32", "encoder.image_size=96", "text.min_count=1"]
SMALLER += ["text.max_length=30", "text.cut=true", "train.min_patients=1"]
SMALLER += ["train.batch_size=6", "optimizer.decay=1", "model.flow=true"]
"""Makes a preset small, with the encoder of `TINY`, whose features are cached."""
_SMALL = ["encoder={name: resnet18.a1_in1k, frozen: true, image_size: 96}", "model.feedforward=32"]
_SMALL += ["optimizer.learning_rate=0.01", "optimizer.averaging=0.7", "train.epochs=5"]
_SMALL += ["train.min_steps=4", "train.min_records=1", "train.batch_size=6", "train.min_patients=1"]
BEST = ["best-cpu", *(f"--set={setting}" for setting in (*_SMALL, "model.patch_dropout=0.1"))]
"""The arguments that train a small `best-cpu` on that encoder."""
_DECODER = ["model.patch_grid=2", "model.width=32", "model.layers=1", "text.min_count=1"]
_DECODER += ["decoding.samples=4", "predictor.feedforward=32", "predictor.epochs=5"]
_DECODER += ["predictor.min_records=1", "predictor.batch_size=6"]
FINDINGS_FIRST = ["findings-first-cpu", *(f"--set={setting}" for setting in (*_SMALL, *_DECODER))]


@cache
def _phantoms():
    return list(phantoms.generate(len(SPLITS), "zh"))


class Site:
    """A user's machine: a home of its own, and commands run in it."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "home"
        self.environment = os.environ | {"EYESCRIBE_HOME": str(self.home)}
        self.store = DatasetStore(self.home / "storage", Keyring(self.home))
        self.prefix = []
        self.settings = Settings(
            self.home, Location.of(self.home / "storage"), f"sqlite:///{self.home}/mlflow.db"
        )

    @cached_property
    def mlflow(self):
        return open_client(self.settings)

    def start(self, arguments, program=None, cwd=None, stderr=None, **variables):
        """`program` names an installed one. Without it, `eyescribe` is forked, which is quicker."""
        arguments, stderr = [*map(str, arguments)], {"stderr": stderr}
        where = {"env": self.environment | variables, "cwd": cwd or self.folder}
        if not (program or self.prefix):
            return Forked(arguments, **where, **stderr)
        command = [*self.prefix, BIN / (program or "eyescribe"), *arguments]
        return subprocess.Popen(command, stdout=PIPE, text=True, **where, **stderr)

    def run(self, *arguments, **options):
        process = self.start(arguments, stderr=PIPE, **options)
        try:
            output = process.communicate(timeout=540)
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, process.returncode, *output)

    def json(self, *arguments):
        done = self.run(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def champion(self, name, *arguments):
        """Trains a model and forces it past the gate, for which these datasets are too small."""
        result = self.json("train", *arguments, "--name", name)
        self.json("promote", name, "--force")
        return result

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
    def background(self, *arguments, **options):
        process = self.start([*arguments, "--json"], **options)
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
        with self.background("up", *ports, cwd=cwd, program="eyescribe") as self.process:
            self.addresses = json.loads(self.process.stdout.readline())
            self.mlflow = MlflowClient(self.addresses["mlflow"], self.addresses["mlflow"])
            yield self

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def listeners(self):
        """The addresses that its processes listen on, each with the process's name."""
        found = set()
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                sockets = (c for c in process.net_connections() if c.status == psutil.CONN_LISTEN)
                found |= {(c.laddr.ip.removeprefix("::ffff:"), process.name()) for c in sockets}
        return found

    def titled(self, title):
        found = []
        for process in self.family():
            try:
                found += [process] if title in " ".join(process.cmdline()) else []
            except psutil.NoSuchProcess:
                continue
        return found

    def add(self, name, change=lambda record: record, **options):
        """Synthetic Chinese records, of which every third has two images."""
        records = []
        for n, (record, split) in enumerate(zip(_phantoms(), SPLITS, strict=True)):
            images, patient = record.images * (1 + (n % 3 == 0)), f"{record.patient_id}-{split}"
            records.append(change(replace(record, split=split, images=images, patient_id=patient)))
        options = {"language": "zh", "dictionary": DICTIONARY["zh"], "synthetic": True} | options
        return self.store.add(name, records, **options)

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

    def interrupt(self, command, progress, number):
        """Sends the signal once the command has printed `progress`, and returns its exit status."""
        with self.background(*command, stderr=PIPE) as process:
            self.read_until(process, progress)
            process.send_signal(number)
            return process.wait(90)

    def samples(self, run_id):
        file = self.mlflow.download_artifacts(run_id, "samples.json", str(self.folder))
        return json.loads(Path(file).read_text(encoding="utf-8"))["data"]

    def assert_trained_alike(self, run_id, other):
        """Each validation record once, with the same reports, and the same curves."""
        samples = self.samples(run_id)
        assert [row[0] for row in samples] == [
            e.id for e in self.store.open("eyes").reported("val")
        ]
        assert len(samples) == 13
        assert len({generated for _, _, generated in samples}) > 1
        assert samples == self.samples(other)
        for metric in ("val_bleu4", "val_cider"):
            assert self.curve(run_id, metric) == self.curve(other, metric)
        loss = self.curve(other, "train_loss")
        assert self.curve(run_id, "train_loss") == pytest.approx(loss, rel=1e-3)

    def applications(self):
        """What `serve status` asks for, without a new process each time."""
        from ray.dashboard.modules.serve.sdk import ServeSubmissionClient

        return ServeSubmissionClient(self.addresses["dashboard"]).get_serve_details()[
            "applications"
        ]

    def holds_nothing(self):
        from ray.util.state import list_actors, list_placement_groups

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
            time.sleep(0.5)  # asking MLflow more often takes CPU from what is awaited
        return value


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


class Clinician:
    """A client of a pilot's routes."""

    def __init__(self, url, token, verify=True):
        self.url, self.token, self.verify = url, token, verify

    def ask(self, route, **form):
        send = requests.post if form or route.endswith("openings") else requests.get
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        return send(
            f"{self.url}/v1/{route}", data=form, headers=headers, verify=self.verify, timeout=60
        )

    def studies(self, count=None):
        def listed():
            studies = self.ask("worklist").json()["studies"]
            return [studies] if count in (None, len(studies)) else None

        return Site.until(listed, 60)[0]

    def open(self, study):
        return self.ask(f"worklist/{study['id']}/openings").json()

    def sign(self, study, **texts):
        return self.ask(f"worklist/{study['id']}/signatures", revision=study["revision"], **texts)


def log_in(page, url, token):
    page.goto(f"{url}/worklist")
    page.locator("#token").fill(token)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def assert_same(now, then, where, revised=()):
    """A later release may add keys, and another processor may round differently."""
    if isinstance(then, dict):
        for key, value in then.items():
            if key in revised:
                assert key in now
                continue
            assert_same(now[key], value, f"{where} > {key}", revised)
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for ours, theirs in zip(now, then, strict=True):
            assert_same(ours, theirs, where, revised)
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then), where


def as_passed(bundle, folder):
    """A copy that claims real patients and a passed gate, which no model of these tests has."""
    shutil.copytree(bundle, folder)
    metadata = json.loads((folder / "bundle.json").read_bytes())
    metadata["dataset"]["synthetic"] = False
    (folder / "bundle.json").write_text(json.dumps(metadata))
    (folder / "gate.json").write_text('{"overruled": []}')
    return str(folder)


def self_signed(folder):
    """A certificate for 127.0.0.1 that nobody else trusts, and its key."""
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=a"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"


def as_dicom(image):
    file, content = Dataset(), io.BytesIO()
    file.file_meta = FileMetaDataset()
    file.SOPClassUID, file.SOPInstanceUID = uid.UltrasoundImageStorage, uid.generate_uid()
    file.set_pixel_data(np.asarray(decode(image)), "RGB", 8)
    file.save_as(content, enforce_file_format=True)
    return content.getvalue()


def shade(number):
    """A small image of its own for each number."""
    return encode(Image.new("RGB", (8, 8), (number % 256, number // 256 * 40, 128)), "PNG")


def to_pixels(images, size, **limits):
    return prepare(((frame, None) for frame in decoded(images, **limits)), size, trim=False).pixels


def import_files(store, sources, name, encoding="utf-8", **options):
    return tables.import_files(Import(store, name, **options), sources, encoding)
