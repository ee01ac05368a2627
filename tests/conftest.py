"""Fixtures for every suite. One model is fitted per run, and tests get copies of its home."""

import fcntl
import os
import pickle
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests.harness import RedisServer, run
from tests.synthetic import write_movies

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of `make check`")


def pytest_collection_modifyitems(items):
    """The longest files first, so that no process is left with one at the end."""
    items.sort(key=lambda item: not item.nodeid.startswith(("tests/training/retrain/", "tests/deploy/")))


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """`once(name, make)` gives `make(folder)`, which only one of the run's processes has to call."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def made(name, make):
        with (shared / f"{name}.pickle").open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not file.seek(0, os.SEEK_END):
                file.write(pickle.dumps(make(Path(tempfile.mkdtemp(prefix=name, dir=shared)))))
            file.seek(0)
            return pickle.load(file)

    return made


@pytest.fixture(scope="session")
def movies(once):
    return once("movies", lambda folder: write_movies(folder, users=240))


@pytest.fixture(scope="session")
def new_home(movies, once, tmp_path_factory):
    """Make a home of one's own, whose active version was fitted on `movies`."""

    def fit(folder):
        run("reelrank-train", *movies.fit_arguments, home=folder)
        return folder

    fitted = once("fitted", fit)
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
