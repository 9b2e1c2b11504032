"""One real `eyescribe up` for all system tests, driven as a user drives it."""

import pytest

from harness import Site


@pytest.fixture(scope="session")
def site(tmp_path_factory, checkout, desk):
    """It shares the desk's storage and MLflow store, and so has the models trained there."""
    site = Site(tmp_path_factory.mktemp("site"))
    site.store = desk.store
    site.environment |= desk.settings.to_environment() | {"EYESCRIBE_HOME": str(site.home)}
    with site.up(cwd=checkout):
        yield site
