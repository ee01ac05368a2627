import pytest

from tests.training.retrain.installation import Site


@pytest.fixture(scope="session")
def first_site(once):
    return once("retraining", Site.fitted)


@pytest.fixture
def site(first_site, tmp_path):
    return first_site.copy(tmp_path)


@pytest.fixture
def site_on_each_store(first_site, tmp_path, redis_url):
    return first_site.copy(tmp_path, redis_url)
