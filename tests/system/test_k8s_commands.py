"""What the manifests would run, run here with only addresses, ports and folders changed."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import boto3
import pytest
import requests
import yaml
from ray.serve.schema import ServeDeploySchema

from eyescribe import Predictor
from harness import Clinician, as_passed
from pacs import CREDENTIALS, Study

BIN = Path(sys.executable).parent
EXPERIMENTS = "/api/2.0/mlflow/experiments/search?max_results=9"
# PostgreSQL refuses root.
NOT_ROOT = [] if os.getuid() else ["unshare", "--user", "--map-user=1000", "--map-group=1000"]


def until(condition):
    deadline = time.monotonic() + 180
    while True:
        with suppress(requests.ConnectionError, requests.Timeout):
            if condition():
                return
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.3)


def pod_of(item):
    return item["spec"]["template"]["spec"]


class Namespace:
    """Does a kubelet's part: it resolves a container's variables, files and command."""

    def __init__(self, objects, folder, program):
        self.objects, self.folder, self.program = objects, folder, program
        self.held = ExitStack()
        self.ports = {port: self.reserve_port() for port in (5000, 5432, 8333)}

    def reserve_port(self):
        """Bound but not listening: a server may take it, but the kernel hands it to no one."""
        held = self.held.enter_context(socket.socket())
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        return held.getsockname()[1]

    def find(self, kind, name=""):
        [found] = (
            each
            for each in self.objects
            if each["kind"] == kind and each["metadata"]["name"].startswith(name)
        )
        return found

    def localised(self, text):
        for service in (each for each in self.objects if each["kind"] == "Service"):
            name, port = service["metadata"]["name"], service["spec"]["ports"][0]["port"]
            text = re.sub(rf"(?<=[/@]){name}:{port}", f"127.0.0.1:{self.ports[port]}", text)
            text = text.replace(f"port={port}", f"port={self.ports[port]}")
        text = re.sub("(^|=)(/data|/etc/mlflow)", rf"\1{self.folder}\2", text)
        return text.replace("0.0.0.0", "127.0.0.1")

    def variables(self, container):
        found = {}
        for source in container.get("envFrom", []):
            if "configMapRef" in source:
                found |= self.find("ConfigMap", source["configMapRef"]["name"])["data"]
            else:
                keys = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"
                found |= {key: f"{source['secretRef']['name']}-{key}" for key in keys}
        for variable in container.get("env", []):
            match variable:
                case {"value": value}:
                    pass
                case {"valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}:
                    value = f"test-{secret}-{key}"
                case _:
                    assert variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.namespace"
                    value = self.find("Namespace")["metadata"]["name"]
            found[variable["name"]] = value
        return found

    def environment(self, container):
        path = [str(BIN), str(Path(self.program("weed")).parent), *os.get_exec_path()]
        own = {"PATH": os.pathsep.join(path), "HOME": str(self.folder)}
        own |= {"EYESCRIBE_HOME": str(self.folder / "home")}
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "PG"))}
        variables = {k: self.localised(v) for k, v in self.variables(container).items()}
        return inherited | {"AWS_EC2_METADATA_DISABLED": "true"} | own | variables

    def command(self, container):
        variables = self.variables(container)
        return [
            self.localised(re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], word))
            for word in container["command"] + container.get("args", [])
        ]

    def run(self, container, *command):
        done = subprocess.run(
            command or self.command(container),
            env=self.environment(container),
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    @contextmanager
    def started(self, container, command):
        """Until its readiness probe passes."""
        supervised = [sys.executable, "-m", "eyescribe.cluster.supervisor", *command]
        environment = self.environment(container)
        [declared] = container["ports"]
        port, probe = self.ports[declared["containerPort"]], container["readinessProbe"]

        def ready():
            assert process.poll() is None, f"{container['name']} stopped"
            if "exec" in probe:
                at_port = environment | {"PGPORT": str(port)}
                return subprocess.run(probe["exec"]["command"], env=at_port).returncode == 0
            assert probe["httpGet"]["port"] == declared["name"]
            as_kubelet = {"Host": f"10.244.0.7:{declared['containerPort']}"}
            address = f"http://127.0.0.1:{port}{probe['httpGet']['path']}"
            return requests.get(address, headers=as_kubelet, timeout=30).ok

        with subprocess.Popen(
            supervised, stdin=subprocess.PIPE, env=environment, cwd=self.folder
        ) as process:
            until(ready)
            yield f"http://127.0.0.1:{port}"

    def ray_containers(self):
        clusters = (
            self.find("RayCluster")["spec"],
            self.find("RayService")["spec"]["rayClusterConfig"],
        )
        return [
            group["template"]["spec"]["containers"][0]
            for cluster in clusters
            for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])
        ]


@pytest.fixture(scope="module")
def namespace(checkout, program, tmp_path_factory):
    built = subprocess.check_output([program("kustomize"), "build", checkout / "k8s/overlays/cpu"])
    made = Namespace(list(yaml.safe_load_all(built)), tmp_path_factory.mktemp("pods"), program)
    with made.held:
        yield made


@pytest.fixture(scope="module")
def s3(namespace):
    [container] = pod_of(namespace.find("StatefulSet", "s3"))["containers"]
    (namespace.folder / "data").mkdir()
    inner = [
        f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
    ]
    ports = [f"-{flag}={namespace.reserve_port()}" for flag in (*inner, "s3.port.grpc")]
    with namespace.started(container, namespace.command(container) + ports) as address:
        yield address


@pytest.fixture(scope="class")
def postgres(namespace, program):
    """The database that the image's entry script makes from the POSTGRES_ variables."""
    [container] = pod_of(namespace.find("StatefulSet", "postgres"))["containers"]
    given, port = namespace.variables(container), namespace.ports[5432]
    user, password = given["POSTGRES_USER"], given["POSTGRES_PASSWORD"]
    (namespace.folder / "password").write_text(password)
    flags = "--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--no-sync"
    namespace.run(container, *NOT_ROOT, program("initdb"), f"--username={user}", *flags, "pg")
    command = [*NOT_ROOT, program("postgres"), "-D", "pg", "-h", "127.0.0.1", "-p", str(port)]
    with namespace.started(container, [*command, "-k", ""]):
        server = f"postgresql://{user}:{password}@127.0.0.1:{port}/postgres"
        namespace.run(container, "createdb", f"--maintenance-db={server}", given["POSTGRES_DB"])
        yield


@pytest.fixture(scope="class")
def mlflow(namespace, s3, postgres):
    pod = pod_of(namespace.find("Deployment", "mlflow"))
    [container], [volume] = pod["containers"], pod["volumes"]
    mounted = Path(namespace.localised(container["volumeMounts"][0]["mountPath"]))
    mounted.mkdir(parents=True)
    for name, text in namespace.find("ConfigMap", volume["configMap"]["name"])["data"].items():
        (mounted / name).write_text(namespace.localised(text))
    for first in pod["initContainers"]:
        namespace.run(first)
    with namespace.started(container, namespace.command(container)) as address:
        yield address


def login(variables):
    return variables["MLFLOW_TRACKING_USERNAME"], variables["MLFLOW_TRACKING_PASSWORD"]


LOG_A_RUN = """
from eyescribe.settings import Settings
from eyescribe.tracking.client import open_client

settings = Settings.from_environment()
client = open_client(settings)
run_id = client.create_run(client.create_experiment("眼科")).info.run_id
client.log_text(run_id, "玻璃体混浊", "report.txt")
client.create_registered_model("ward")
version = client.create_model_version("ward", f"runs:/{run_id}/report.txt", run_id).version
client.set_registered_model_alias("ward", "champion", version)
(settings.storage / "marker").write(b"from a Ray pod")
print(run_id)
"""


class TestTheStoresAndMlflow:
    def test_mlflow_accepts_its_service_names_and_no_other(self, namespace, mlflow):
        pods = [namespace.variables(container) for container in namespace.ray_containers()]

        def status(host):
            headers = {"Host": host}
            return requests.get(
                mlflow + EXPERIMENTS, headers=headers, auth=login(pods[0])
            ).status_code

        hosts = {pod["MLFLOW_TRACKING_URI"].removeprefix("http://") for pod in pods}
        for suffix in ("", ".eyescribe", ".eyescribe.svc", ".eyescribe.svc.cluster.local"):
            hosts |= {f"mlflow{suffix}", f"mlflow{suffix}:5000"}
        hosts.add("localhost:5001")
        assert {host: status(host) for host in hosts} == dict.fromkeys(hosts, 200)
        assert (status("elsewhere.test"), status("mlflow.elsewhere.test:5000")) == (403, 403)

    def test_mlflow_needs_the_password_that_every_ray_pod_has(self, namespace, mlflow):
        [(user, password)] = {login(namespace.variables(c)) for c in namespace.ray_containers()}
        for route in (EXPERIMENTS, "/"):
            statuses = [
                requests.get(mlflow + route, auth=auth).status_code
                for auth in (None, (user, password[:-1]), (user, password))
            ]
            assert statuses == [401, 401, 200]

    def test_a_ray_pod_logs_a_run_whose_artifact_mlflow_reads_from_s3(self, namespace, mlflow, s3):
        head, *others = namespace.ray_containers()
        variables = namespace.variables(head)
        assert all(variables.items() <= namespace.variables(other).items() for other in others)
        run_id = namespace.run(head, "python", "-c", LOG_A_RUN).split()[-1]
        artifact = {"run_id": run_id, "path": "report.txt"}
        shown = requests.get(f"{mlflow}/get-artifact", artifact, auth=login(variables))
        assert shown.content.decode() == "玻璃体混浊"

        keys = variables["AWS_ACCESS_KEY_ID"], variables["AWS_SECRET_ACCESS_KEY"]
        store = boto3.Session(*keys, region_name="us-east-1").client("s3", endpoint_url=s3)
        bucket, prefix = variables["EYESCRIBE_STORAGE"].removeprefix("s3://").split("/")
        stored = [each["Key"] for each in store.list_objects_v2(Bucket=bucket)["Contents"]]
        assert any(re.fullmatch(f"{prefix}/artifacts/.*{run_id}.*/report.txt", k) for k in stored)
        assert f"{prefix}/marker" in stored
        assert requests.get(f"{s3}/{bucket}/{prefix}/marker").status_code == 403

    def test_mlflows_pod_can_start_again_on_the_same_stores(self, namespace, mlflow):
        for first in pod_of(namespace.find("Deployment", "mlflow"))["initContainers"]:
            namespace.run(first)
        auth = login(namespace.variables(namespace.ray_containers()[0]))
        assert requests.get(mlflow + EXPERIMENTS, auth=auth).json()["experiments"]


def test_the_ray_service_serves_a_champion_to_those_with_its_token(
    namespace, site, trained, eyes, endpoint_at
):
    service = namespace.find("RayService")["spec"]
    config = yaml.safe_load(service["serveConfigV2"])
    for container in namespace.ray_containers()[2:]:
        ports = {port["name"]: port["containerPort"] for port in container["ports"]}
        assert ports["serve"] == config["http_options"]["port"]
        token = namespace.variables(container)["EYESCRIBE_SERVE_TOKEN"]
    assert ServeDeploySchema.model_validate(config).http_options.host == "0.0.0.0"

    port = namespace.reserve_port()
    config["http_options"] |= {"host": "127.0.0.1", "port": port}
    [application] = config["applications"]
    application["runtime_env"] = {"env_vars": {"EYESCRIBE_SERVE_TOKEN": token}}  # the pods' part
    (site.folder / "ray-service.yaml").write_text(json.dumps(config))
    address, images = ("--address", site.addresses["dashboard"]), next(eyes.records()).images

    try:
        done = site.run("deploy", "ray-service.yaml", *address, program="serve")
        assert done.returncode == 0, done.stdout + done.stderr
        site.until(lambda: site.applications()[application["name"]]["status"] == "RUNNING")
        stranger, client = (endpoint_at(f"http://127.0.0.1:{port}", t) for t in (None, token))
        site.until(lambda: stranger.get("/healthz").ok)
        assert stranger.get("/-/healthz").text == "success"  # KubeRay's probe looks for this word
        assert stranger.post(images).status_code == 401
        answer = client.post(images).json()
    finally:
        site.json("deploy", "--stop")
    assert answer["report"] == Predictor(trained["model"]).predict(images).report


def test_a_pilot_on_s3_drafts_and_sends_with_the_pods_variables(
    namespace, s3, pilot_objects, site, orthanc, trained, eyes
):
    [service] = (each["spec"] for each in pilot_objects if each["kind"] == "RayService")
    config, port = yaml.safe_load(service["serveConfigV2"]), namespace.reserve_port()
    config["http_options"] |= {"host": "127.0.0.1", "port": port}
    [application] = config["applications"]
    model = as_passed(trained["model"], site.folder / "piloted")
    application["args"] |= {"models": [model], "archive": orthanc.url, "archive_seconds": 1}
    variables = namespace.variables(namespace.ray_containers()[2])
    variables = {k: namespace.localised(v) for k, v in variables.items() if "MLFLOW" not in k}
    application["runtime_env"] = {"env_vars": variables | CREDENTIALS}
    (site.folder / "pilot.yaml").write_text(json.dumps(config))

    def command(*words):
        return json.loads(site.run(*words, "--json", **variables).stdout)

    studies, scans = [Study(0), Study(1)], (record.images[0] for record in eyes.records())
    orthanc.add(*(study.image(next(scans)) for study in studies))
    ann = Clinician(f"http://127.0.0.1:{port}", command("user", "add", "Ann")["token"])
    try:
        done = site.run("deploy", "pilot.yaml", "-a", site.addresses["dashboard"], program="serve")
        assert done.returncode == 0, done.stdout + done.stderr
        site.until(lambda: site.applications()[application["name"]]["status"] == "RUNNING")
        first, second = map(ann.open, ann.studies(2))
        with ThreadPoolExecutor(6) as pool:
            answers = pool.map(lambda n: ann.sign(first, left=f"第{n}稿"), range(6))
            assert sorted(answer.status_code for answer in answers) == [201] + [409] * 5
        site.until(lambda: ann.studies()[-1]["status"] == "sent", 60)
        assert sum(len(orthanc.files(study, "SR")) for study in studies) == 1
        assert command("pilot", "withdraw", "--patient", second["patient"]["id"])["erased"] == 1
        assert len(ann.studies()) == 1
        command("user", "revoke", "Ann")
        assert ann.ask("worklist").status_code == 401
    finally:
        site.json("deploy", "--stop")
    assert [week["compared"] for week in command("pilot", "summary")["weeks"]] == [1]
    imported = command("pilot", "import", "--name", "signed")
    assert (imported["records"], imported["path"][:5]) == (1, "s3://")
