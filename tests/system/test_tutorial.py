"""The tutorial, word for word, from an installed wheel in an empty folder.

The wheel's `best-cpu` is replaced by a small one, so that it takes minutes and needs no download.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import yaml

from eyescribe.recipes.loading import load_recipe
from harness import BEST

SMALL = [setting.removeprefix("--set=") for setting in BEST[1:]]
SMALL += ["train.epochs=3", "train.batch_size=8"]


@pytest.fixture(scope="module")
def reader(checkout, site_at, tmp_path_factory):
    site, folder = site_at(tmp_path_factory.mktemp("reader")), tmp_path_factory.mktemp("wheel")
    pip = sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"
    # pip builds the wheel, and installs from that.
    subprocess.run([*pip, "--no-build-isolation", "--target", folder, checkout], check=True)
    small = load_recipe("best-cpu", SMALL).model_dump(mode="json")
    (folder / "eyescribe/recipes/presets/best-cpu.yaml").write_text(yaml.safe_dump(small))
    site.environment["PYTHONPATH"] = f"{folder}:{site.environment['PYTHONPATH']}"
    (folder / "bin/java").symlink_to(shutil.which("false"))  # so METEOR costs no time
    site.environment["PATH"] = f"{folder / 'bin'}:{site.environment['PATH']}"
    site.installed = folder
    return site


def blocks(checkout, kind):
    return re.findall(f"(?s)```{kind}\n(.*?)```", (checkout / "docs/tutorial.md").read_text())


def test_its_commands_lead_to_a_study_report_and_a_served_model(reader, checkout, program):
    (folder := reader.folder / "shell").mkdir()
    where = {"program": reader.installed / "bin/eyescribe", "cwd": folder}
    lines = [shlex.split(line) for line in "".join(blocks(checkout, "sh")).splitlines()]
    *steps, (_, *serve), (_, *curl) = (line for line in lines if line[0] in ("eyescribe", "curl"))
    for _, *words in steps:
        done = reader.run(*words, **where)
        assert done.returncode == 0, done.stderr
    assert "Subgroups by device" in (folder / "study/report.html").read_text()
    assert "date_of_birth" not in (folder / "clinic.html").read_text()
    with reader.background(*serve, **where) as service:
        url = json.loads(service.stdout.readline())["url"]
        assert url in curl[-1]
        reply = json.loads(subprocess.check_output([program("curl"), "-sS", *curl], cwd=folder))
    assert (reply["model"]["name"], reply["report"][:9]) == ("clinic-best", "Right eye")


def test_its_python_does_the_same(reader, checkout):
    (folder := reader.folder / "python").mkdir()
    reader.run("dataset", "example", folder)
    script = "".join(blocks(checkout, "python")) + "print(eyescribe.__file__)"
    done = reader.run("-c", script, program="python", cwd=folder)
    assert done.returncode == 0, done.stderr
    assert ("Right eye" in done.stdout, str(reader.installed) in done.stdout) == (True, True)
    assert (folder / "study/figures/roc.pdf").exists()
