import pytest

from reelrank.registry import Registry
from reelrank.store.opening import open_store


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def new_registry(tmp_path):
    """Archiving needs no bundle, only the sign that the registry is there."""

    def make(name):
        registry = Registry(str(tmp_path / name))
        registry.write("state.json", f'{{"active": "{name}"}}'.encode())
        return registry

    return make


@pytest.fixture
def registry(new_registry):
    return new_registry("models")


@pytest.fixture
async def store(tmp_path, redis_url):
    async with open_store(tmp_path, redis_url, read_timeout=10) as opened:
        yield opened
