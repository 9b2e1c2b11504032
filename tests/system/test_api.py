import subprocess
import sys

import pytest

NOTEBOOK = """
import os, sys
import ray, eyescribe

assert ray._private.ray_constants.ENABLE_RAY_CLUSTER
for seed in (0, 1):
    overrides = {"train.epochs": 1, "train.seed": seed, "sweep.space.model.layers": [1]}
    result = eyescribe.tune(sys.argv[1], "eyes", overrides=overrides)
    assert not ray.is_initialized() and "RAY_ADDRESS" not in os.environ
print(result)
"""


@pytest.mark.slow
def test_a_notebook_that_has_imported_ray_can_sweep_twice(fresh_site):
    fresh_site.add("eyes")
    sweep = fresh_site.recipe("brief", sweep={"grid": True, "space": {}})
    # As on any Linux machine, Ray is imported without the setting that keeps it on loopback.
    environment = fresh_site.environment | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    done = subprocess.run(
        [sys.executable, "-c", NOTEBOOK, sweep], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Winner: trial-1" in done.stdout
    assert "Registered: eyes-brief version 2, as @candidate" in done.stdout
