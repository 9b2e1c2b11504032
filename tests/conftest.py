import json
import os
import shutil
import tarfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import torch
from filelock import FileLock
from hypothesis import settings
from playwright.sync_api import expect, sync_playwright

import pacs
from eyescribe.settings import guard_this_process, tune_process
from eyescribe_data.summaries.pages import chinese_font
from harness import BEST, FINDINGS_FIRST, SMALLER, Endpoint, Site

guard_this_process()
tune_process()
for users_own in (
    "EYESCRIBE_STORAGE",
    "MLFLOW_TRACKING_URI",
    "RAY_ADDRESS",
    "EYESCRIBE_SERVE_TOKEN",
    "EYESCRIBE_ARCHIVE_TOKEN",
):
    os.environ.pop(users_own, None)
# Idle threads would otherwise spin, and take the other lane's core.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
os.environ["REPORTER_UPDATE_INTERVAL_MS"] = "60000"  # no test looks at Ray's charts of CPU use
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).parent / "startup"), os.environ.get("PYTHONPATH")])
)
expect.set_options(timeout=60_000)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` has a lane for each kind of cluster, one for commands, and a spare one.

    Clusters spend much of their time waiting, which the other lanes use.
    """
    lanes = {"system": "one-node", "nodes": "several-nodes", "commands": "commands"}
    for item in items:
        item.add_marker(pytest.mark.xdist_group(lanes.get(item.path.parent.name, "spare")))


def pytest_runtest_setup(item):
    """The spare lane has no deadlines, so it gives way to the others."""
    if item.nodeid.endswith("@spare"):
        os.setpriority(os.PRIO_PROCESS, 0, 10)


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).parent.parent


@pytest.fixture(scope="session")
def public_data(unavailable):
    folder = os.environ.get("EYESCRIBE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        unavailable("EYESCRIBE_TEST_DATA does not name the folder of public data sets")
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


@pytest.fixture(scope="session")
def font(unavailable):
    return chinese_font() or unavailable("there is no Chinese font")


@pytest.fixture(scope="session")
def java(unavailable):
    return shutil.which("java") or unavailable("there is no java on PATH")


@pytest.fixture(scope="session")
def orthanc_at(unavailable):
    if not (pacs.PROGRAM.exists() and pacs.PLUGIN.exists()):
        unavailable("Debian's orthanc and orthanc-dicomweb are not installed")
    # This version cannot be told which address to listen on.
    if any(
        status.isup
        for name, status in psutil.net_if_stats().items()
        if name[:2] != "lo" and not name.startswith("eyescribe")
    ):
        unavailable("Orthanc needs a network namespace that has only loopback")
    return pacs.Orthanc


@pytest.fixture
def orthanc(orthanc_at, tmp_path, monkeypatch):
    for name, value in pacs.CREDENTIALS.items():
        monkeypatch.setenv(name, value)
    with orthanc_at(tmp_path / "orthanc") as archive:
        yield archive


@pytest.fixture(scope="module")
def browser(unavailable, font):
    chromium = shutil.which("chromium") or unavailable("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture(scope="session")
def endpoint_at():
    return Endpoint


@pytest.fixture(scope="session")
def site_at():
    return Site


@pytest.fixture
def fresh_site(tmp_path):
    return Site(tmp_path)


@pytest.fixture(scope="session")
def desk(tmp_path_factory):
    """A machine with no cluster. The models below are trained on it, once for all tests."""
    return Site(tmp_path_factory.mktemp("desk"))


@pytest.fixture(scope="session")
def eyes(desk):
    return desk.add("eyes")


@pytest.fixture(scope="session")
def trained(desk, eyes):
    """A plain run, registered as `tiny`."""
    return desk.champion("tiny", desk.recipe("tiny"), "--data", "eyes")


@pytest.fixture(scope="session")
def fusion_settings(desk):
    """Keyword fusion with flow, noisy keywords and one word vector."""
    (desk.folder / "vectors.txt").write_text("玻璃体" + " 3" * 64, encoding="utf-8")
    settings = [*SMALLER, "keywords.thresholds=[0.05,0.3,0.9]", "keywords.swap=0.1"]
    settings += ["predictor.epochs=4", "predictor.batch_size=6"]
    settings += ["model.embedding_width=64", f"text.vectors={desk.folder / 'vectors.txt'}"]
    return [*settings, "optimizer.learning_rate=0.004", "train.epochs=30"]  # or it ignores keywords


@pytest.fixture(scope="session")
def fused(desk, eyes, fusion_settings):
    flags = "--data", "eyes", *(f"--set={s}" for s in fusion_settings)
    return desk.champion("fused", "keyword-fusion-cpu", *flags, "--set=model.layers=1")


@pytest.fixture(scope="session")
def composed(desk, eyes):
    """`best-cpu`, made small."""
    return desk.champion("composed", *BEST, "--data", "eyes")


@pytest.fixture(scope="session")
def decided(desk, eyes):
    """`findings-first-cpu`, made small."""
    return desk.champion("decided", *FINDINGS_FIRST, "--data", "eyes")


@pytest.fixture(scope="session")
def remembering(desk, eyes):
    """A barely trained R2Gen."""
    settings = (f"--set={setting}" for setting in (*SMALLER, "train.epochs=3"))
    return desk.champion("remembering", "r2gen-cpu", "--data", "eyes", *settings)


@contextmanager
def _specimen(archive, monkeypatch):
    """A machine with all that a release stored, in the folder that its files name."""
    folder = Path("/tmp/eyescribe-specimen")
    with FileLock(f"{folder}.lock"):
        shutil.rmtree(folder, ignore_errors=True)
        with tarfile.open(Path(__file__).parent / "specimens" / archive) as files:
            files.extractall(folder, filter="data")
        site = Site(folder)
        monkeypatch.setenv("EYESCRIBE_HOME", str(site.home))  # where its key is made
        # Or MLflow in this process would keep the last test's deleted database open.
        monkeypatch.setenv("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")
        site.expected = json.loads((folder / "expected.json").read_text())
        yield site
        shutil.rmtree(folder)


@pytest.fixture
def specimen(monkeypatch):
    with _specimen("format-1.tar.xz", monkeypatch) as site:
        yield site


@pytest.fixture
def pilot_specimen(monkeypatch):
    with _specimen("pilot-release.tar.xz", monkeypatch) as site:
        yield site
