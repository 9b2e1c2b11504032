"""A small hospital: S3, PostgreSQL and MLflow, and machines that share only a network.

Each machine has its own network, process and mount namespaces. Its home and Ray's files are on a
disk that no other sees.
"""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import boto3
import psutil
import pytest
import requests
from mlflow import MlflowClient

from eyescribe.cluster.local import free_port
from eyescribe.settings import listening

BIN = Path(sys.executable).parent
BRIDGE, SUBNET = "eyescribe0", "10.77.0"
SERVERS = f"{SUBNET}.1"
NUMBERS = count(2)


def sh(*command, **options):
    subprocess.run([*map(str, command)], check=True, timeout=180, **options)


@contextmanager
def running(command, log, **options):
    with log.open("a") as file:
        process = subprocess.Popen(
            [*map(str, command)], stdout=file, stderr=file, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


@pytest.fixture(scope="session")
def seaweed(program, site_at):
    """Runs an S3 store with one bucket, and gives the variables that reach it."""

    @contextmanager
    def serve(host, folder, bucket, *flags):
        port = free_port()
        keys = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
        command = [program("weed"), "server", "-s3", "-ip=127.0.0.1", f"-dir={folder}"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=40"]
        command += [f"-s3.ip.bind={host}", f"-s3.port={port}", "-s3.port.iceberg=0"]
        for part in ("master", "volume", "filer"):
            command += [f"-{part}.port={free_port()}", f"-{part}.port.grpc={free_port()}"]
        command += [f"-s3.port.grpc={free_port()}", *flags]
        address = f"http://{host}:{port}"
        with running(command, folder / "weed.log", env=os.environ | keys, cwd=folder):
            site_at.until(lambda: listening(host, port), 90)
            client = boto3.client(
                "s3", "us-east-1", endpoint_url=address, **{k.lower(): v for k, v in keys.items()}
            )
            client.create_bucket(Bucket=bucket)
            client.put_object(Bucket=bucket, Key="ready", Body=b"ready")
            yield keys | {"AWS_ENDPOINT_URL": address, "AWS_DEFAULT_REGION": "us-east-1"}

    return serve


@contextmanager
def postgres(program, folder, until):
    # It refuses root, which is someone else in a user namespace.
    user = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
    data, port = folder / "database", free_port()
    options = "--username=mlflow", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"
    sh(*user, program("initdb"), *options, data, stdout=subprocess.DEVNULL)
    command = [*user, program("postgres"), "-D", data, "-h", "127.0.0.1", "-p", port, "-k", ""]
    with running(command, log := folder / "postgres.log"):
        until(lambda: "ready to accept connections" in log.read_text(), 60)
        yield f"postgresql+psycopg://mlflow@127.0.0.1:{port}/postgres"


class Mlflow:
    def __init__(self, database, variables, folder, until):
        port = free_port()
        self.url, self.until, self.stack = f"http://{SERVERS}:{port}", until, ExitStack()
        self.command = [BIN / "mlflow", "server", f"--host={SERVERS}", f"--port={port}"]
        self.command += ["--workers=1", f"--backend-store-uri={database}"]
        self.command += ["--artifacts-destination=s3://hospital/artifacts"]
        self.environment = os.environ | variables | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        self.folder = folder

    def start(self):
        log = self.folder / "mlflow.log"
        self.stack.enter_context(running(self.command, log, env=self.environment, cwd=self.folder))
        self.until(self.answers)

    def answers(self):
        with suppress(requests.RequestException):
            return requests.get(f"{self.url}/health", timeout=5).ok

    def kill(self):
        self.stack.close()


class Machine:
    """`site` runs commands on it. All machines have their private disk at the same path."""

    def __init__(self, site, disk, variables):
        number = next(NUMBERS)
        self.site, self.disk = site, Path(disk)
        self.address, self.cable = f"{SUBNET}.{number}", f"eyescribe{number}"
        boot = f"mount -t tmpfs none {disk} && mount -t tmpfs none /dev/shm && echo && sleep 1d"
        namespaces = ["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        self.power = subprocess.Popen(
            ["unshare", *namespaces, "bash", "-c", f"{boot}; true"], stdout=subprocess.PIPE
        )
        assert self.power.stdout.readline()
        [self.init] = psutil.Process(self.power.pid).children()
        site.prefix = [
            "nsenter",
            f"--target={self.init.pid}",
            "--net",
            "--mount",
            "--pid",
            "--wd=.",
        ]
        sh("ip", "link", "add", self.cable, "type", "veth", "peer", "eth0", "netns", self.init.pid)
        sh("ip", "link", "set", self.cable, "master", BRIDGE, "up")
        self.sh(
            f"ip link set lo up && ip link set eth0 up && ip addr add {self.address}/24 dev eth0"
        )
        # Without this file in its home, a Ray head asks cloud metadata addresses.
        self.path("ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        site.environment |= variables | {
            "HOME": disk,
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
            "EYESCRIBE_HOME": f"{disk}/home",
            "RAY_TMPDIR": disk,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": "a-token-for-tests",
            "GLOO_SOCKET_IFNAME": "eth0",
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        }

    def sh(self, script):
        sh(*self.site.prefix, "bash", "-c", script)

    def path(self, name):
        """A file of its disk, as the tests see it."""
        return Path(f"/proc/{self.init.pid}/root", self.disk.relative_to("/"), name)

    def start_ray(self, head, *flags):
        role = ["--head", "--dashboard-host=0.0.0.0"] if head is self else [f"--address={head.gcs}"]
        command = [BIN / "ray", "start", *role, f"--node-ip-address={self.address}", *flags]
        command += ["--object-store-memory=400000000", "--disable-usage-stats"]
        command += ["--include-log-monitor=false"]
        with (self.site.folder / "ray.log").open("w") as log:
            sh(*self.site.prefix, *command, env=self.site.environment, stdout=log, stderr=log)
        self.site.environment["RAY_ADDRESS"] = head.gcs
        self.site.addresses = {"dashboard": f"http://{head.address}:8265"}

    @property
    def gcs(self):
        return f"{self.address}:6379"

    def kill(self, process):
        """A command of `site.background`, which is the child of what entered the machine."""
        psutil.Process(process.pid).children()[0].kill()
        process.wait(30)

    def pull_the_plug(self):
        """The cable goes first, so that no peer is told."""
        if self.power.poll() is None:
            sh("ip", "link", "delete", self.cable)
            self.init.send_signal(signal.SIGKILL)
            self.power.communicate(timeout=60)


@pytest.fixture(scope="module")
def machines(tmp_path_factory, site_at, unavailable):
    """Boots machines on a bridge of their own."""
    cabled = [
        name for name, metadata in psutil.net_if_stats().items() if metadata.isup and name != "lo"
    ]
    if sys.platform != "linux" or os.geteuid() or cabled:
        unavailable("several nodes need root, in a network namespace that has only loopback")
    with ExitStack() as stack:
        sh("ip", "link", "add", BRIDGE, "address", "02:00:00:00:77:01", "type", "bridge")
        stack.callback(sh, "ip", "link", "delete", BRIDGE)
        sh("ip", "addr", "add", f"{SERVERS}/24", "dev", BRIDGE)
        sh("ip", "link", "set", BRIDGE, "up")
        disk = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))  # short, for sockets

        def boot(**variables):
            machine = Machine(site_at(tmp_path_factory.mktemp("machine")), disk, variables)
            stack.callback(machine.pull_the_plug)
            return machine

        yield boot


class Hospital:
    def __init__(self, boot, variables, mlflow):
        self.boot, self.variables, self.mlflow = boot, variables, mlflow
        self.head = None
        self.head = self.add_node()
        self.worker = self.add_node()

    def add_node(self):
        node = self.boot(**self.variables)
        node.start_ray(self.head or node, "--num-cpus=1")
        node.site.mlflow = MlflowClient(self.mlflow.url, self.mlflow.url)
        return node


@pytest.fixture(scope="module")
def hospital(machines, seaweed, program, site_at, tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    with (
        seaweed(SERVERS, folder, "hospital") as s3,
        postgres(program, folder, site_at.until) as database,
    ):
        mlflow = Mlflow(database, s3, folder, site_at.until)
        with mlflow.stack:
            mlflow.start()
            variables = {
                "EYESCRIBE_STORAGE": "s3://hospital/eyescribe",
                "MLFLOW_TRACKING_URI": mlflow.url,
                "EYESCRIBE_SERVE_TOKEN": "a-token-for-the-page-and-the-api",
            }
            yield Hospital(machines, s3 | variables, mlflow)
