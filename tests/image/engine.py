"""Podman, with a scratch store of containers over the images that build.sh made."""

import json
import os
import subprocess
import time
from contextlib import suppress

import psutil
import requests

STORAGE = """
[storage]
driver = "overlay"
graphroot = "{folder}/graph"
runroot = "{folder}/run"
[storage.options]
additionalimagestores = ["{images}/images"]
"""
CONTAINERS = """
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
tmp_dir = "{folder}/tmp"
[containers]
log_driver = "k8s-file"
[network]
network_backend = "netavark"
network_config_dir = "{folder}/networks"
"""
IMAGE = "docker.io/library/eyescribe:0.1.0-cpu"
BRIEF = "--set=sweep.trials=2", "--set=train.epochs=8", "--set=sweep.early_stopping=false"
BRIEF += ("--set=scaling.cpus_per_worker=0.85",)  # the pods may be given more than the machine has


def make_champion(done):
    """From `promote --force`. So brief a sweep may or may not have passed the gate by itself."""
    assert done.returncode == 0 or "is its champion already" in done.stderr, done.stderr


def until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(requests.ConnectionError, requests.Timeout):
            if value := condition():
                return value
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(1)


class Engine:
    def __init__(self, images, folder):
        self.folder, self.tools = folder, images / "tools"
        self.environment = dict(os.environ)
        for variable, text in {"STORAGE_CONF": STORAGE, "CONF": CONTAINERS}.items():
            file = folder / variable.lower()
            file.write_text(text.format(folder=folder, images=images))
            self.environment[f"CONTAINERS_{variable}"] = str(file)

    def run(self, *command, check=True, variables=None, **options):
        """Any program, with this engine's settings."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        environment = self.environment | (variables or {})
        done = subprocess.run([*map(str, command)], env=environment, timeout=900, **options)
        assert not (check and done.returncode), (command, done.stdout, done.stderr)
        return done

    def __call__(self, *arguments, **options):
        return self.run("podman", *arguments, **options)

    def inspect(self, container):
        return json.loads(self("container", "inspect", container).stdout)[0]

    def logs(self, container):
        return self("logs", container, stderr=subprocess.STDOUT).stdout

    def remove_everything(self):
        for name in self("ps", "--all", "--format={{.Names}}").stdout.split():
            if not name.endswith("-infra"):
                print(f"--- {name}\n{self.logs(name)[-1500:]}")
        self("pod", "rm", "--all", "--force", "--time=0")
        self("rm", "--all", "--force", "--time=0")
        self("volume", "rm", "--all", "--force")
        self("network", "prune", "--force")
        for mount in psutil.disk_partitions(all=True)[::-1]:
            if mount.mountpoint.startswith(f"{self.folder}/"):
                self.run("umount", mount.mountpoint)
