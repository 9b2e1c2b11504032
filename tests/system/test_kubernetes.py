"""The manifests, before a real API server and KubeRay's rules. No operator runs, and no pod."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from copy import deepcopy
from importlib.metadata import version
from ipaddress import ip_address, ip_network
from pathlib import Path

import pytest
import typer
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr as autoscaler_config,
)

from eyescribe.cli import app
from eyescribe.recipes.sweep import load_sweep

K8S = Path(__file__).parents[2] / "k8s"
OVERLAYS = sorted(folder.name for folder in (K8S / "overlays").iterdir())
CLUSTER_KEYS = {"RayJob": "rayClusterSpec", "RayService": "rayClusterConfig"}
APPLY = "kubectl", "apply", "--server-side", "--validate=strict", "-f", "-"
GIB = 1 << 30


@pytest.fixture(scope="module", params=OVERLAYS)
def overlay(request):
    return request.param


@pytest.fixture(scope="module")
def objects(overlay, program):
    built = subprocess.check_output([program("kustomize"), "build", K8S / "overlays" / overlay])
    return list(yaml.safe_load_all(built))


def of_kind(objects, *kinds):
    found = [each for each in objects if each["kind"] in kinds]
    assert found, kinds
    return found


def clusters(objects):
    return [
        each["spec"][CLUSTER_KEYS[each["kind"]]] if each["kind"] in CLUSTER_KEYS else each["spec"]
        for each in of_kind(objects, "RayCluster", *CLUSTER_KEYS)
    ]


def groups(cluster):
    return [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]


def pods(objects):
    """Every pod template, and in a head's the autoscaler that KubeRay would add."""
    found = [each["spec"]["template"] for each in of_kind(objects, "Deployment", "StatefulSet")]
    found += [job["spec"]["submitterPodTemplate"] for job in of_kind(objects, "RayJob")]
    for cluster in clusters(objects):
        head, *workers = (deepcopy(group["template"]) for group in groups(cluster))
        options = {k: cluster["autoscalerOptions"][k] for k in ("resources", "securityContext")}
        image = head["spec"]["containers"][0]["image"]
        head["spec"]["containers"].append({"name": "autoscaler", "image": image, **options})
        found += [head, *workers]
    return found


def containers(pod):
    return pod["spec"].get("initContainers", []) + pod["spec"]["containers"]


def memory(container):
    number, unit = re.fullmatch(
        r"(\d+)(Mi|Gi)", container["resources"]["limits"]["memory"]
    ).groups()
    return int(number) << {"Mi": 20, "Gi": 30}[unit]


def parse(entrypoint):
    """The sweep that `eyescribe tune` would run, and its parameters."""
    program, name, *arguments = shlex.split(entrypoint)
    assert (program, name) == ("eyescribe", "tune")
    given = typer.main.get_command(app).commands[name].make_context(name, arguments).params
    return load_sweep(given["sweep"], given["assignments"] or ()), given


class Kubernetes:
    def __init__(self, environment):
        self.environment = environment

    def run(self, *command, objects=()):
        return subprocess.run(
            command,
            input="\n".join(map(json.dumps, objects)),
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=180,
        )

    def must(self, *command, objects=()):
        done = self.run(*command, objects=objects)
        assert done.returncode == 0, done.stderr
        assert "Warning:" not in done.stderr
        return done.stdout

    def get(self, *what):
        return json.loads(self.must("kubectl", "-n", "eyescribe", "get", *what, "-o", "json"))

    def refusal(self, changed):
        done = self.run(*APPLY, "--dry-run=server", objects=[changed])
        assert done.returncode
        return done.stderr


@pytest.fixture(scope="module")
def kubernetes(program, unavailable, tmp_path_factory):
    """An API server with KubeRay's definitions, the namespace and its Secrets."""
    definitions = os.environ.get("EYESCRIBE_KUBERAY_CRDS")
    if not definitions:
        unavailable("EYESCRIBE_KUBERAY_CRDS does not name the folder of KubeRay's definitions")
    folder = tmp_path_factory.mktemp("kubernetes")
    path = os.pathsep.join([str(Path(program("kubectl")).parent), *os.get_exec_path()])
    api = Kubernetes(os.environ | {"PATH": path, "KUBECONFIG": str(folder / "config")})
    api.environment["KUBECACHEDIR"] = str(folder / "cache")
    (folder / "tokens").write_text("a-test-token,admin,1,system:masters\n")
    subprocess.run([program("openssl"), "genrsa", "-out", folder / "key", "2048"], check=True)
    with ExitStack() as stack:
        # Bound but not listening, so that the kernel hands the port to no one else meanwhile.
        reserved = stack.enter_context(socket.socket())
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        etcd = "unix://etcd:0"  # a socket in the folder
        commands = {
            "etcd": [
                f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}",
                "--listen-peer-urls=unix://peer:0",
            ],
            "kube-apiserver": [
                f"--etcd-servers={etcd}", "--bind-address=127.0.0.1", f"--secure-port={port}",
                "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
                "--cert-dir=.", "--token-auth-file=tokens", "--authorization-mode=RBAC",
                "--service-account-key-file=key", "--service-account-signing-key-file=key",
                "--service-account-issuer=test", "--service-cluster-ip-range=10.96.0.0/24",
                "--permit-address-sharing",
                "--disable-admission-plugins=ServiceAccount",  # no controller creates any
            ],
        }  # fmt: skip
        supervised = [sys.executable, "-m", "eyescribe.cluster.supervisor"]
        for name, flags in commands.items():
            command = [*supervised, program(name), *flags]
            stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, cwd=folder))
        server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "apiserver.crt"}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": "a-test-token"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (folder / "config").write_text(yaml.safe_dump(config))
        until(lambda: api.run("kubectl", "get", "--raw=/readyz").returncode == 0)
        created = api.run("kubectl", "create", "-f", definitions)
        assert created.returncode == 0, created.stderr
        until(lambda: api.run("kubectl", "get", "rayclusters,rayjobs,rayservices").returncode == 0)
        api.must(*APPLY[:-1], K8S / "base/namespace.yaml")
        api.must(K8S / "create-secrets.sh")
        yield api


def until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.5)


@pytest.fixture(scope="module")
def applied(kubernetes, objects):
    kubernetes.must(*APPLY, objects=objects)
    return kubernetes


def test_the_api_server_stores_every_object_under_strict_validation(applied, objects):
    stored = applied.must("kubectl", "get", "-f", "-", "-o", "name", objects=objects)
    assert len(stored.split()) == len(objects)


@pytest.mark.parametrize("kind", ["RayCluster", "RayJob", "RayService"])
def test_a_misspelt_field_is_refused(applied, objects, kind):
    text = json.dumps(of_kind(objects, kind)[0]).replace('"envFrom"', '"envForm"')
    assert "envForm" in applied.refusal(json.loads(text))


def test_every_pod_meets_the_restricted_security_level(applied, objects):
    """Nothing checks the templates inside KubeRay's objects until they become pods."""
    made = [
        {"apiVersion": "v1", "kind": "Pod", "spec": deepcopy(pod["spec"])}
        | {"metadata": pod["metadata"] | {"name": f"pod-{n}", "namespace": "eyescribe"}}
        for n, pod in enumerate(pods(objects))
    ]
    for pod in made:
        if pod["metadata"]["labels"]["eyescribe/role"] in ("postgres", "s3"):
            claim = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
            pod["spec"]["volumes"] = [claim]  # as their StatefulSets would
    applied.must(*APPLY, "--dry-run=server", objects=made)
    del made[-1]["spec"]["securityContext"]
    assert "violates PodSecurity" in applied.refusal(made[-1])


def test_secrets_are_only_referred_to_and_the_script_makes_each(kubernetes, objects):
    def stored():
        return {s["metadata"]["name"]: s["data"] for s in kubernetes.get("secrets")["items"]}

    secrets = stored()
    assert "Secret" not in {each["kind"] for each in objects}
    wanted = {(c["authOptions"]["secretName"], "auth_token") for c in clusters(objects)}
    for container in (c for pod in pods(objects) for c in containers(pod)):
        for variable in container.get("env", []):
            if re.search("PASSWORD|TOKEN|SECRET|_KEY", variable["name"]):
                source = variable["valueFrom"]["secretKeyRef"]
                wanted.add((source["name"], source["key"]))
        for source in container.get("envFrom", []):
            if "secretRef" in source:
                keys = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"
                wanted |= {(source["secretRef"]["name"], key) for key in keys}
    assert wanted == {(name, key) for name, data in secrets.items() for key in data}
    assert len({secrets[name][key] for name, key in wanted}) == len(wanted)
    kubernetes.must(K8S / "create-secrets.sh")
    assert stored() == secrets


def test_a_sweep_starts_as_a_copy_with_the_users_flags_and_only_once(applied):
    flags = "--data", "ward", "--set", "sweep.space.model.layers=[1, 2]", "--name", """a'"\\$b&"""
    name = applied.must(K8S / "start-sweep.sh", "cmn", *flags).strip()
    template, copy = (applied.get("rayjob", each)["spec"] for each in ("tune-cmn", name))
    assert shlex.split(copy["entrypoint"]) == [*template["entrypoint"].split(), *flags]
    assert parse(copy["entrypoint"])[1]["data"] == ["ward"]
    assert template["suspend"]
    assert copy == template | {"suspend": False, "entrypoint": copy["entrypoint"]}
    assert "already exists" in applied.run(K8S / "start-sweep.sh", "cmn", *flags).stderr
    assert "not found" in applied.run(K8S / "start-sweep.sh", "cnm").stderr


HEAD = """
import json, os, pathlib
from ray.autoscaler._private.kuberay import node_provider
from eyescribe.cluster import placement
from eyescribe.recipes.schema import Scaling

# In place of the files that Kubernetes mounts in a pod.
node_provider.IN_CLUSTER_TOKEN_PATH, placement.POD_NAMESPACE = "token", pathlib.Path("namespace")
for os.environ["RAY_CLUSTER_NAME"] in ("eyescribe", "absent"):
    print(json.dumps(placement.nodes_at_most(Scaling())))
"""


def test_a_head_learns_from_the_api_server_how_far_it_can_grow(applied, overlay, tmp_path):
    config = Path(applied.environment["KUBECONFIG"])
    server = yaml.safe_load(config.read_text())["clusters"][0]["cluster"]["server"]
    (tmp_path / "token").write_text("a-test-token")
    (tmp_path / "namespace").write_text("eyescribe")
    pod = {
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT_HTTPS": server.rpartition(":")[2],
        "RAY_KUBERAY_CA_CERT_PATH": str(config.with_name("apiserver.crt")),
    }
    done = subprocess.run(
        [sys.executable, "-c", HEAD], env=os.environ | pod, cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    known, unknown = map(json.loads, done.stdout.splitlines())
    worker = {"cpu": (4, 0), "gpu": (6, 1)}[overlay]
    assert sorted((node["CPU"], node.get("GPU", 0)) for node in known) == [(0, 0), *[worker] * 4]
    assert unknown is None
    assert b"scaling.capacity" in done.stderr


def test_the_rules_of_kuberays_operator_hold(objects):
    """Those that its definitions lack, for the fields in use."""
    for each in of_kind(objects, "RayCluster", *CLUSTER_KEYS):
        name, copy_suffix = each["metadata"]["name"], len(f"-{2**32}")
        assert re.fullmatch("[a-z]([-a-z0-9]*[a-z0-9])?", name)
        assert len(name) + copy_suffix <= 47
    for job in (each["spec"] for each in of_kind(objects, "RayJob")):
        assert job["backoffLimit"] > 0
        assert job["shutdownAfterJobFinishes"]
        assert not job.keys() & {"clusterSelector", "deletionStrategy"}
    for cluster in clusters(objects):
        assert cluster["enableInTreeAutoscaling"]
        assert cluster["autoscalerOptions"]["version"] == "v2"
        assert cluster["authOptions"] == {"mode": "token", "secretName": "ray"}
        assert not cluster.keys() & {"networkPolicy", "tlsOptions", "historyServerOptions"}
        for pod in (group["template"]["spec"] for group in groups(cluster)):
            assert pod.get("restartPolicy", "Never") == "Never"
            assert "RAY_enable_autoscaler_v2" not in json.dumps(pod)


def test_ray_version_is_the_pinned_one(objects, checkout):
    [pinned] = re.findall("^ray==(.+)", (checkout / "constraints.txt").read_text(), re.MULTILINE)
    assert {cluster["rayVersion"] for cluster in clusters(objects)} == {pinned}


def test_every_container_has_limits_and_room_for_its_object_store(objects):
    for container in (c for pod in pods(objects) for c in containers(pod)):
        assert container["resources"]["limits"].keys() >= {"cpu", "memory"}
    for group in (group for cluster in clusters(objects) for group in groups(cluster)):
        # KubeRay sizes /dev/shm from the limit, unless it is given another folder.
        assert "plasma-directory" not in group["rayStartParams"]
        store = int(group["rayStartParams"]["object-store-memory"])
        assert memory(group["template"]["spec"]["containers"][0]) >= store + 2 * GIB


def test_each_sweep_parses_and_gets_workers_that_suit_it(objects, overlay):
    jobs, gpus = of_kind(objects, "RayJob"), int(overlay == "gpu")
    assert {job["metadata"]["name"] for job in jobs} == {
        script.stem.replace("_", "-") for script in (K8S.parent / "jobs").glob("tune_*.py")
    }
    for job in jobs:
        sweep, given = parse(job["spec"]["entrypoint"])
        assert f"tune-{given['sweep']}" == job["metadata"]["name"] + "-gpu" * gpus
        assert job["metadata"]["name"] == f"tune-{sweep.recipe.model.name}"
        cluster = job["spec"]["rayClusterSpec"]
        assert cluster == of_kind(objects, "RayCluster")[0]["spec"]
        nodes = autoscaler_config(job | {"spec": cluster})["available_node_types"]
        assert nodes["headgroup"]["resources"]["CPU"] == 0
        assert nodes["workers"]["resources"].get("GPU", 0) == gpus
        assert nodes["workers"]["min_workers"] == 0 < nodes["workers"]["max_workers"]


def test_all_of_our_containers_run_one_image_of_this_release(objects, overlay):
    images = {c["image"] for pod in pods(objects) for c in containers(pod)}
    device = "cuda" if overlay == "gpu" else "cpu"
    ours = {image for image in images if "eyescribe" in image}
    assert ours == {f"eyescribe:{version('eyescribe')}-{device}"}


def selects(selector, labels):
    assert all(rule["operator"] == "In" for rule in selector.get("matchExpressions", []))
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(rule["key"]) in rule["values"] for rule in selector.get("matchExpressions", [])
    )


def admits(objects, pod, direction, peer, port):
    """By NetworkPolicy's rules. `peer` has `pod` labels here, `namespace` labels, or an `ip`."""

    def is_peer(entry):
        [(kind, selector)] = entry.items()
        if kind == "ipBlock":
            return "ip" in peer and ip_address(peer["ip"]) in ip_network(selector["cidr"])
        labels = peer.get(kind.removesuffix("Selector"))
        return labels is not None and selects(selector, labels)

    policies = [
        policy
        for policy in (each["spec"] for each in of_kind(objects, "NetworkPolicy"))
        if direction.title() in policy["policyTypes"] and selects(policy["podSelector"], pod)
    ]
    side = "from" if direction == "ingress" else "to"
    return not policies or any(
        (not rule.get(side) or any(map(is_peer, rule[side])))
        and (not rule.get("ports") or port in [each["port"] for each in rule["ports"]])
        for policy in policies
        for rule in policy.get(direction, [])
    )


def test_the_network_policies_admit_what_is_needed_and_nothing_else(objects):
    labels = {
        p["metadata"]["labels"]["eyescribe/role"]: p["metadata"]["labels"] for p in pods(objects)
    }
    for role in ("training", "serving"):
        labels[role] = labels[role] | {"ray.io/node-type": "head"}  # KubeRay's label
    peers = {role: {"pod": each} for role, each in labels.items()} | {
        "operator": {"namespace": {"kubernetes.io/metadata.name": "ray-system"}},
        "client": {"namespace": {"eyescribe/client": "true"}},
        "stranger": {"namespace": {}},
        "unlabelled": {"pod": {}},
    }
    listening = {"mlflow": [5000], "postgres": [5432], "s3": [8333, 18333]}
    listening |= {"training": [8265, 29500], "serving": [8000, 8265]}
    admitted = {
        (role, port): {
            name
            for name, peer in peers.items()
            if admits(objects, labels[role], "ingress", peer, port)
            and ("pod" not in peer or admits(objects, peer["pod"], "egress", peers[role], port))
        }
        for role, ports in listening.items()
        for port in ports
    }
    assert admitted == {
        ("mlflow", 5000): {"training", "serving"},
        ("postgres", 5432): {"mlflow"},
        ("s3", 8333): {"training", "serving", "mlflow"},
        ("s3", 18333): set(),
        ("training", 8265): {"training", "submitter", "operator"},
        ("training", 29500): {"training"},
        ("serving", 8000): {"serving", "client", "operator"},
        ("serving", 8265): {"serving", "operator"},
    }
    dns = {"namespace": {"kubernetes.io/metadata.name": "kube-system"}}
    for role, pod in labels.items():
        assert admits(objects, pod, "egress", dns, 53)
        assert not admits(objects, pod, "egress", {"ip": "203.0.113.1"}, 443)
        for address, port in [("10.96.0.1", 443), ("172.18.0.2", 6443), ("192.168.49.2", 8443)]:
            to_api_server = admits(objects, pod, "egress", {"ip": address}, port)
            assert to_api_server == (role in ("training", "serving"))


def test_each_service_leads_to_its_pods_port_and_stays_inside_the_cluster(objects):
    for service in (each["spec"] for each in of_kind(objects, "Service")):
        selector = {"matchLabels": service["selector"]}
        [pod] = (pod for pod in pods(objects) if selects(selector, pod["metadata"]["labels"]))
        [container] = pod["spec"]["containers"]
        assert [p["port"] for p in service["ports"]] == [
            p["containerPort"] for p in container["ports"]
        ]
        assert container.keys() >= {"startupProbe", "readinessProbe", "livenessProbe"}
        assert service.get("type", "ClusterIP") == "ClusterIP"


def test_the_pilot_lets_serving_pods_alone_reach_the_archive_alone(kubernetes, pilot_objects):
    kubernetes.must(*APPLY, "--dry-run=server", objects=pilot_objects)
    for pod in pods(pilot_objects):
        labels = pod["metadata"]["labels"]
        reached = [
            admits(pilot_objects, labels, "egress", {"ip": f"192.0.2.{n}"}, 443) for n in (10, 11)
        ]
        secrets = (
            pod["spec"]["containers"][0]
            .get("envFrom", [])
            .count({"secretRef": {"name": "archive"}})
        )
        is_serving = labels["eyescribe/role"] == "serving"
        assert (reached, secrets) == ([is_serving, False], int(is_serving))
