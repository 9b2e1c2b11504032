"""`make test-image` runs these, after build.sh has built the image."""

import os
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from engine import Engine


@pytest.fixture(scope="module")
def podman(unavailable):
    images = os.environ.get("EYESCRIBE_TEST_IMAGES") or unavailable("run `make test-image`")
    if os.geteuid() or any(s.isup for name, s in psutil.net_if_stats().items() if name != "lo"):
        unavailable("containers need root, in a network namespace that has only loopback")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # A short path, since it holds sockets.
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as folder:
        Path(folder).chmod(0o755)
        engine = Engine(Path(images), Path(folder))
        try:
            yield engine
        finally:
            engine.remove_everything()


@pytest.fixture(scope="session")
def photograph(public_data):
    return min((public_data / "csdi/original_images").iterdir()).read_bytes()
