"""Fixtures for every suite. One model is fitted per run, and tests get copies of its home."""

import shutil

import pytest
from hypothesis import settings

from tests.harness import RedisServer, run
from tests.synthetic import write_movies

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def movies(tmp_path_factory):
    return write_movies(tmp_path_factory.mktemp("movies"), users=240)


@pytest.fixture(scope="session")
def new_home(movies, tmp_path_factory):
    """Make a home of one's own, whose active version was fitted on `movies`."""
    fitted = tmp_path_factory.mktemp("fitted")
    run("reelrank-train", *movies.fit_arguments, home=fitted)
    return lambda: shutil.copytree(fitted, tmp_path_factory.mktemp("own") / "home")


@pytest.fixture
def home(new_home):
    return new_home()


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture(params=["embedded", "redis"])
def redis_url(request):
    """Runs a test on both stores: None stands for the embedded one."""
    return request.getfixturevalue("redis_server").url if request.param == "redis" else None
