"""The part of Kubernetes and of KubeRay's operator, played for the rendered manifests.

`podman kube play` runs each pod with its own commands, variables, secrets, users, limits and
mounts. This adds what it lacks: the controllers that make pods, `$(NAME)` and the probes. A pod is
named after its Service, so that the manifests' addresses resolve.
"""

import base64
import json
import re
import secrets
import subprocess
import tempfile
from copy import deepcopy

import requests
import yaml

from engine import until

NETWORK = "eyescribe"
AUTOSCALER = "ray kuberay-autoscaler --cluster-name eyescribe --cluster-namespace eyescribe"


def random_secrets(script):
    """Those of create-secrets.sh, which itself needs an API server."""
    lines = re.findall(r"^create (\w+) (.+)$", script.read_text(), re.MULTILINE)
    return {name: {key: secrets.token_hex(20) for key in keys.split()} for name, keys in lines}


class Cluster:
    def __init__(self, podman, objects, secrets):
        self.podman, self.objects, self.secrets = podman, objects, secrets
        podman("network", "create", NETWORK)
        for name, values in secrets.items():
            data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
            podman("secret", "create", name, "-", input=json.dumps(data))

    def find(self, kind, name):
        [found] = (o for o in self.objects if (o["kind"], o["metadata"]["name"]) == (kind, name))
        return deepcopy(found)

    def _play(self, *objects):
        text = yaml.safe_dump_all({"apiVersion": "v1"} | each for each in objects)
        self.podman("kube", "play", f"--network={NETWORK}", "-", input=text)

    def _start(self, name, pod):
        pod = deepcopy(pod)
        maps = [each for each in self.objects if each["kind"] == "ConfigMap"]
        for container in pod.get("initContainers", []) + pod["containers"]:
            self._expand(container, maps)
            container["imagePullPolicy"] = "Never"
            # Podman would run this with curl, which the images lack. `ready` asks in its place.
            container.pop("livenessProbe", None)
            container.pop("ports", None)  # Podman would open them on the host
        metadata = {"name": name, "namespace": "eyescribe"}
        spec = pod | {"restartPolicy": "Never"}  # so that no crash goes unseen
        self._play(*maps, {"kind": "Pod", "metadata": metadata, "spec": spec})

    def _expand(self, container, maps):
        known = {k: v for each in maps for k, v in each["data"].items()}
        for variable in container.get("env", []):
            if variable.get("valueFrom") == {"fieldRef": {"fieldPath": "metadata.namespace"}}:
                del variable["valueFrom"]
                variable["value"] = "eyescribe"
            known[variable["name"]] = variable.get("value")
        for key in {"command", "args"} & container.keys():
            container[key] = [
                re.sub(r"\$\((\w+)\)", lambda name: known[name[1]], word) for word in container[key]
            ]

    def start(self, kind, name):
        """A Deployment's or StatefulSet's pod, until it is ready."""
        spec = self.find(kind, name)["spec"]
        pod = spec["template"]["spec"]
        for claim in (each["metadata"]["name"] for each in spec.get("volumeClaimTemplates", [])):
            volume, group = f"{claim}-{name}", pod["securityContext"]["fsGroup"]
            if self.podman("volume", "exists", volume, check=False).returncode:
                self.podman("volume", "create", f"--opt=o=gid={group}", volume)
                self.volume(volume).chmod(0o2775)
            pod["volumes"] = [{"name": claim, "persistentVolumeClaim": {"claimName": volume}}]
        self._start(name, pod)
        [container] = pod["containers"]
        until(lambda: self._ready(name, container))

    def volume(self, name):
        return self.podman.folder / "graph/volumes" / name / "_data"

    def _ready(self, pod, container):
        name, probe = f"{pod}-{container['name']}", container["readinessProbe"]
        assert self.podman.inspect(name)["State"]["Running"], self.podman.logs(name)
        if "exec" in probe:
            return not self.podman("exec", name, *probe["exec"]["command"], check=False).returncode
        [port] = (p for p in container["ports"] if p["name"] == probe["httpGet"]["port"])
        url = self.url(pod, port["containerPort"]) + probe["httpGet"]["path"]
        return requests.get(url, timeout=probe["timeoutSeconds"]).ok

    def url(self, pod, port):
        infra = json.loads(self.podman("pod", "inspect", pod).stdout)["InfraContainerID"]
        address = self.podman.inspect(infra)["NetworkSettings"]["Networks"][NETWORK]["IPAddress"]
        return f"http://{address}:{port}"

    def delete(self, *pods, grace=0):
        self.podman("pod", "rm", "--force", f"--time={grace}", *pods)

    def start_ray(self, name, spec, sidecar=False):
        """A head, NAME-head, and one worker, NAME-worker."""
        head, role = f"{name}-head", {"head": None, "no-monitor": None}
        pod = self._ray_pod(spec, spec["headGroupSpec"], role, "127.0.0.1")
        pod["containers"] += [self._autoscaler(spec, pod)] if sidecar else []
        self._start(head, pod)
        until(lambda: self._answers(head, 8265, "/api/gcs_healthz"))
        until(lambda: self._answers(head, 52365, "/api/local_raylet_healthz"))
        self.start_worker(name, spec)

    def start_worker(self, name, spec):
        head, worker, [group] = f"{name}-head", f"{name}-worker", spec["workerGroupSpecs"]
        self._start(worker, self._ray_pod(spec, group, {"address": f"{head}:6379"}, head))
        until(lambda: self._answers(worker, 52365, "/api/local_raylet_healthz"))

    def _answers(self, pod, port, route):
        """As the operator's probes ask."""
        assert self.podman.inspect(f"{pod}-ray")["State"]["Running"], self.podman.logs(f"{pod}-ray")
        probe = f"wget --tries 1 -T 5 -q -O- http://localhost:{port}{route} | grep success"
        return not self.podman("exec", f"{pod}-ray", "bash", "-c", probe, check=False).returncode

    def _ray_pod(self, spec, group, role, head):
        pod = deepcopy(group["template"]["spec"])
        [container] = pod["containers"]
        limits = container["resources"]["limits"]
        flags = {"num-cpus": limits["cpu"], "memory": int(limits["memory"][:-2]) << 30}
        flags |= {"metrics-export-port": 8080, "dashboard-agent-listen-port": 52365, "block": None}
        flags |= role | group["rayStartParams"]
        start = " ".join(f"--{k}" if v is None else f"--{k}={v}" for k, v in flags.items())
        container["command"] = ["/bin/bash", "-c", "--"]
        container["args"] = [f"ulimit -n 65536; ray start {start}"]
        given = {"RAY_CLUSTER_NAME": "eyescribe", "RAY_ADDRESS": f"{head}:6379"}
        given |= {"RAY_enable_autoscaler_v2": "true", "RAY_CLOUD_INSTANCE_ID": secrets.token_hex(4)}
        container["env"] = [*container["env"], *self._variables(spec, given)]
        container.setdefault("volumeMounts", []).append({"name": "shm", "mountPath": "/dev/shm"})
        shm = tempfile.mkdtemp(dir=self.podman.folder)  # Podman's emptyDir is always on disk
        self.podman.run("mount", "-t", "tmpfs", "-o", f"size={flags['memory']}", "none", shm)
        pod.setdefault("volumes", []).append({"name": "shm", "hostPath": {"path": shm}})
        return pod

    def _variables(self, spec, given):
        token = {"secretKeyRef": {"name": spec["authOptions"]["secretName"], "key": "auth_token"}}
        given = given | {"RAY_AUTH_MODE": "token"}
        plain = [{"name": name, "value": value} for name, value in given.items()]
        return [*plain, {"name": "RAY_AUTH_TOKEN", "valueFrom": token}]

    def _autoscaler(self, spec, pod):
        """Its API server is a closed port of its own pod."""
        given = {"KUBERAY_GEN_AUTOSCALER_START_CMD": AUTOSCALER}
        given |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT_HTTPS": "8443"}
        [ray] = pod["containers"]
        own = {
            key: spec["autoscalerOptions"][key] for key in ("args", "resources", "securityContext")
        }
        return own | {
            "name": "autoscaler",
            "image": ray["image"],
            "command": ["/bin/bash", "-c", "--"],
            "env": self._variables(spec, given),
        }

    def exec(self, container, *command, **options):
        return self.podman(
            "exec", *["--interactive"] * ("stdin" in options), container, *command, **options
        )

    def background(self, container, *command):
        process = subprocess.Popen(
            ["podman", "exec", container, *command],
            env=self.podman.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        process.stderr = process.stdout  # where `Site.read_until` reads
        return process
