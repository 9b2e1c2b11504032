"""What can be known of the image without building it."""

import re
import shlex
import subprocess
import sys
import tomllib
from importlib.metadata import requires

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from eyescribe.cluster.local import head_environment
from eyescribe.recipes.loading import RECIPES, load_recipe, preset_names
from eyescribe.settings import NO_TELEMETRY, Settings


@pytest.fixture(scope="module")
def instructions(checkout):
    """The arguments of each instruction of one kind."""
    lines = (checkout / "k8s/Dockerfile").read_text().replace("\\\n", " ").splitlines()
    return lambda kind: [line.split(" ", 1)[1] for line in lines if line.startswith(f"{kind} ")]


def assigned(arguments):
    return dict(word.split("=", 1) for a in arguments for word in shlex.split(a) if "=" in word)


def test_it_is_sent_what_it_copies_and_copies_the_whole_package(instructions, checkout):
    ignored = (checkout / ".dockerignore").read_text().splitlines()
    sent = [checkout / line[1:] for line in ignored if line.startswith("!")]
    copied = [checkout / path for each in instructions("COPY") for path in each.split()[:-1]]
    assert "*" in ignored
    assert [path for path in sent if not path.exists()] == []
    assert [path for path in copied if not any(s.is_relative_to(path) for s in sent)] == []
    project = tomllib.loads((checkout / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    for needed in (
        checkout / path for path in (*packages, project["project"]["readme"], "LICENSE")
    ):
        assert needed in sent
        assert any(needed.is_relative_to(path) for path in copied)


def test_every_package_that_it_installs_is_pinned(instructions, checkout):
    installs = [run for run in instructions("RUN") if "pip install" in run]
    assert all("--constraint constraints.txt" in r or r.endswith("--no-deps .") for r in installs)
    constraints = (checkout / "constraints.txt").read_text()
    [python] = re.findall(r"on Python (3\.\d+)", constraints)
    assert assigned(instructions("ARG"))["PYTHON_IMAGE"].startswith(f"python:{python}-")

    listed = subprocess.check_output(
        [sys.executable, "k8s/requirements.py"], cwd=checkout, text=True
    )
    waiting, seen = list(map(Requirement, listed.splitlines())), set()
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        for extra in {"", *requirement.extras} - {e for n, e in seen if n == name}:
            seen.add((name, extra))
            further = map(Requirement, requires(name) or [])
            waiting += [r for r in further if not r.marker or r.marker.evaluate({"extra": extra})]
    names = {name for name, _ in seen}
    pinned = map(canonicalize_name, re.findall("^(.+)==", constraints, re.MULTILINE))
    assert names >= {"ray", "psycopg", "flask-wtf"}
    assert names - {*pinned, "setuptools"} == set()  # the base image brings setuptools


def test_it_stops_the_same_calls_to_the_outside_as_a_local_head(
    instructions, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("EYESCRIBE_HOME", str(tmp_path))
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    local, image = tmp_path / "local", tmp_path / "image"
    local.mkdir()
    image.mkdir()
    head, variables = (
        head_environment(Settings.from_environment(), local),
        assigned(instructions("ENV")),
    )
    for name in (*NO_TELEMETRY, "AWS_EC2_METADATA_DISABLED", "RAY_worker_niceness"):
        assert variables[name] == head[name]
    [step] = (run for run in instructions("RUN") if "ray_bootstrap_config" in run)
    subprocess.run(step, shell=True, env={"HOME": str(image)}, check=True)
    [ours], [its] = local.iterdir(), image.iterdir()
    assert (its.name, yaml.safe_load(its.read_text())) == (
        ours.name,
        yaml.safe_load(ours.read_text()),
    )


def test_it_has_the_programs_of_kuberays_probes_and_a_named_user(instructions):
    [packages] = (run for run in instructions("RUN") if "apt-get install" in run)
    assert {"bash", "wget", "default-jre-headless", "fonts-wqy-microhei"} <= set(packages.split())
    [(uid, name)] = re.findall(r"useradd .*--uid (\d+) .* (\w+)", "\n".join(instructions("RUN")))
    assert int(uid) > 0
    assert instructions("USER") == [f"{uid}:{uid}"]
    assert assigned(instructions("ENV"))["HOME"] == f"/home/{name}"


def test_it_holds_the_encoder_of_every_preset(instructions):
    used = {load_recipe(name).encoder.name for name in preset_names(RECIPES)}
    assert set(assigned(instructions("ARG"))["ENCODERS"].split()) == used
