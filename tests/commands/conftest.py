import pytest

from eyescribe.serving.options import Service
from gateway import gateway


@pytest.fixture(scope="module")
def service(desk, trained, fused, remembering, decided, composed, endpoint_at):
    options = Service(upload_mib=2, queue=4, megapixels=4, corrections=str(desk.folder / "saved"))
    with gateway(desk.settings, options) as url:
        yield endpoint_at(url)


@pytest.fixture(scope="module")
def images(eyes):
    return next(eyes.records()).images
