"""The steps of docs/deploying.md, in order, with Docker's own Compose on Podman's engine."""

import json
import shutil
import subprocess

import pytest
import requests

from engine import BRIEF, IMAGE, make_champion, until
from harness import Endpoint

pytestmark = pytest.mark.timeout(1800)
MODEL = "csdi-cmn"


class Server:
    def __init__(self, podman, folder, socket):
        self.podman, self.folder = podman, folder
        self.program = podman.tools / "bin/docker-compose"
        self.variables = {"DOCKER_HOST": f"unix://{socket}"}
        lines = (folder / ".env").read_text().splitlines()
        self.secrets = dict(line.removeprefix("SECRET_").split("=", 1) for line in lines)

    def compose(self, *arguments):
        options = {"cwd": self.folder, "variables": self.variables, "stdin": subprocess.DEVNULL}
        return self.podman.run(self.program, *arguments, **options).stdout

    def up(self):
        self.compose("up", "--detach", "--no-build", "--pull=never")
        for service in ("mlflow", "ray"):  # without systemd, Podman runs no check by itself
            check = "healthcheck", "run", f"eyescribe-{service}-1"
            until(lambda check=check: not self.podman(*check, check=False).returncode)

    def json(self, *arguments):
        return json.loads(self.compose("exec", "-T", "ray", "eyescribe", *arguments, "--json"))

    def report(self, image):
        service = Endpoint("http://127.0.0.1:8000", self.secrets["SERVE_TOKEN"])
        return until(lambda: service.post([image], MODEL)).json()["report"]


@pytest.fixture(scope="module")
def server(podman, checkout, public_data):
    folder, socket = podman.folder / "compose", podman.folder / "engine.sock"
    shutil.copytree(checkout / "compose", folder, ignore=shutil.ignore_patterns(".env"))
    files = shutil.copytree(public_data / "csdi", podman.folder / "my $files/csdi").parent
    podman.run(folder / "setup.sh", files)
    service = ["podman", "system", "service", "--time=0", f"unix://{socket}"]
    with subprocess.Popen(service, env=podman.environment) as engine:
        try:
            until(socket.exists)
            made = Server(podman, folder, socket)
            made.up()
            yield made
        finally:
            engine.terminate()


def test_the_secrets_are_random_private_and_never_replaced(server, podman):
    file = server.folder / ".env"
    assert len(set(server.secrets.values())) == len(server.secrets) == 9
    assert file.stat().st_mode & 0o777 == 0o600
    before = file.read_text()
    assert podman.run(server.folder / "setup.sh", "/", check=False).returncode == 2
    assert file.read_text() == before


def test_only_this_server_reaches_its_ports_and_each_needs_its_secret(server):
    services = json.loads(server.compose("config", "--format=json"))["services"].values()
    ports = {(p["host_ip"], p["target"]) for s in services for p in s.get("ports", [])}
    assert ports == {("127.0.0.1", port) for port in (5000, 8000, 8265)}
    secrets = server.secrets
    for address, login in {
        "5000/": {"auth": ("eyescribe", secrets["MLFLOW_PASSWORD"])},
        "8000/v1/models": {"headers": {"Authorization": f"Bearer {secrets['SERVE_TOKEN']}"}},
        "8265/api/jobs/": {"headers": {"Authorization": f"Bearer {secrets['RAY_AUTH_TOKEN']}"}},
    }.items():
        url = f"http://127.0.0.1:{address}"
        assert [requests.get(url, **each).status_code for each in ({}, login)] == [401, 200]


def test_it_goes_from_files_to_a_report_and_keeps_them_in_volumes_and_a_backup(
    server, podman, photograph, tmp_path
):
    table, spec = "/files/csdi/CSDI_annotations.csv", "--spec=datasets/specs/csdi-en.yaml"
    assert server.json("import", table, spec, "--name=csdi")["records"] == 187
    job = "ray", "job", "submit", "--", "jobs/tune_cmn.py", "--data=csdi", *BRIEF
    assert f"Registered: {MODEL} version 1" in server.compose("exec", "-T", "ray", *job)
    promote = "eyescribe", "promote", MODEL, "--force"
    make_champion(podman("exec", "eyescribe-ray-1", *promote, check=False))
    report, datasets = server.report(photograph), server.json("dataset", "list")
    assert len(report.split()) > 5

    server.compose("down")
    server.up()
    assert (server.report(photograph), server.json("dataset", "list")) == (report, datasets)

    server.compose("down")
    volumes = [f"--volume=eyescribe_{name}:/v/{name}" for name in ("database", "storage")]
    tar = "--rm", "--user=0", *volumes, IMAGE, "tar", "-C", "/v"
    with (tmp_path / "backup.tar").open("wb") as file:
        podman("run", *tar, "-c", ".", stdout=file)
    podman("volume", "rm", "--all")
    with (tmp_path / "backup.tar").open("rb") as file:
        podman("run", "--interactive", *tar, "-x", stdin=file)
    server.up()
    assert (server.report(photograph), server.json("dataset", "list")) == (report, datasets)
