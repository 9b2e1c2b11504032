"""One real `eyescribe up` for all system tests, driven as a user drives it."""

import shutil
import subprocess

import pytest
import yaml

from harness import Site


@pytest.fixture(scope="session")
def site(tmp_path_factory, checkout, desk):
    """It shares the desk's storage and MLflow store, and so has the models trained there."""
    site = Site(tmp_path_factory.mktemp("site"))
    site.store = desk.store
    site.environment |= desk.settings.to_environment() | {"EYESCRIBE_HOME": str(site.home)}
    with site.up(cwd=checkout):
        yield site


@pytest.fixture(scope="session")
def pilot_objects(checkout, program, tmp_path_factory):
    """The CPU overlay with the pilot's component, added as the manual says."""
    k8s = shutil.copytree(checkout / "k8s", tmp_path_factory.mktemp("pilot") / "k8s")
    file = k8s / "overlays/cpu/kustomization.yaml"
    overlay = yaml.safe_load(file.read_text())
    overlay["components"].append("../../components/pilot")
    file.write_text(yaml.safe_dump(overlay))
    built = subprocess.check_output([program("kustomize"), "build", file.parent])
    return list(yaml.safe_load_all(built))
