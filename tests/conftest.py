import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from eyescribe.settings import guard_this_process, tune_gc

guard_this_process()
tune_gc()
for users_own in (
    "EYESCRIBE_STORAGE",
    "MLFLOW_TRACKING_URI",
    "RAY_ADDRESS",
    "EYESCRIBE_SERVE_TOKEN",
):
    os.environ.pop(users_own, None)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).parent.parent


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("EYESCRIBE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("EYESCRIBE_TEST_DATA does not name the folder of public data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def unavailable():
    """Skips for want of something that CI has, and so fails there."""
    return pytest.fail if os.environ.get("EYESCRIBE_TEST_EVERYTHING") else pytest.skip


@pytest.fixture(scope="session")
def program(checkout, unavailable):
    """Finds one of the programs of `make servers`."""
    path = os.pathsep.join([str(checkout / ".servers/bin"), *os.get_exec_path()])
    return lambda name: (
        shutil.which(name, path=path) or unavailable(f"there is no {name}: run `make servers`")
    )


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """On tensors as small as the tests', a second thread only makes the first wait."""
    torch.set_num_threads(1)
