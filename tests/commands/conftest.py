from contextlib import contextmanager
from pathlib import Path

import pytest

from eyescribe.serving.options import Service
from eyescribe.serving.users import Users
from gateway import gateway
from harness import SHARED, as_passed


@pytest.fixture(scope="module")
def service(desk, trained, fused, remembering, decided, composed, endpoint_at):
    options = Service(upload_mib=2, queue=4, megapixels=4, corrections=str(desk.folder / "saved"))
    with gateway(desk.settings, options) as url:
        yield endpoint_at(url)


@pytest.fixture(scope="module")
def images(eyes):
    return next(eyes.records()).images


@pytest.fixture
def hospital(orthanc, fresh_site, monkeypatch):
    monkeypatch.setenv("EYESCRIBE_SERVE_TOKEN", SHARED)
    fresh_site.home.mkdir()
    (fresh_site.home / "pseudonym.key").write_text("a fixed key gives the same splits")
    return fresh_site


@pytest.fixture
def piloting(hospital, orthanc, request):
    """Runs a pilot of a model, by default of `decided`, and gives its address."""

    @contextmanager
    def piloting(model="decided", **options):
        if "@" not in model:
            bundle, model = request.getfixturevalue(model)["model"], str(hospital.folder / model)
            Path(model).exists() or as_passed(bundle, Path(model))
        service = Service(
            **{"models": [model], "archive": orthanc.url, "archive_seconds": 0.3} | options
        )
        with gateway(hospital.settings, service) as url:
            yield url

    return piloting


@pytest.fixture
def tokens(hospital):
    return [Users(hospital.settings.storage).add(name)[1] for name in ("Ann Ledbury", "赵岚")]


@pytest.fixture(scope="module")
def scans(eyes):
    return [record.images[0] for record in eyes.records() if record.split == "train"]
