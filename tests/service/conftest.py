import pytest

from reelrank.engine.engine import Engine
from reelrank.registry import Registry
from tests.harness import RedisServer, Server


@pytest.fixture(scope="module", params=["embedded", "redis"])
def server(request, new_home):
    """Shared by a module's tests, on each store. A test that writes uses ids of its own."""
    home = new_home()
    with RedisServer(home.parent / "redis") as redis:
        url = redis.url if request.param == "redis" else None
        with Server(home, redis_url=url) as running:
            yield running


@pytest.fixture(scope="module")
def engine(new_home):
    registry = Registry.at(new_home())
    with registry.fetched(registry.active()) as directory:
        return Engine(directory)
