"""A store and a registry belong together."""

import asyncio

import pytest

from reelrank.archive.log import archive_log
from reelrank.archive.ownership import claim_store
from reelrank.errors import ConfigError, RegistryError
from reelrank.store.base import Write
from reelrank.store.opening import open_store
from reelrank.store.records import Event

pytestmark = pytest.mark.anyio
CLICK = Write(Event("e", 1, "u", "a", "click", 1), repeatable=True)


async def test_another_deployment_is_refused_until_it_takes_over(store, new_registry):
    first, second = new_registry("first"), new_registry("second")
    await claim_store(store, first, serving=True)
    with pytest.raises(ConfigError, match=f"{first.place}.*{second.place}.*--take-over"):
        await claim_store(store, second, serving=True)
    await claim_store(store, second, take_over=True)
    assert await archive_log(store, second) == 0
    with pytest.raises(ConfigError, match=f"{second.place}.*{first.place}"):
        await archive_log(store, first)


async def test_replicas_that_start_together_agree(store, registry):
    owners = await asyncio.gather(*(claim_store(store, registry, serving=True) for _ in range(8)))
    assert set(owners) == {(await store.status([])).owner}


async def test_a_server_starts_on_a_registry_that_it_cannot_write(store, registry, monkeypatch):
    def refuse(*_):
        raise RegistryError("read-only")

    monkeypatch.setattr(registry, "create", refuse)
    assert await claim_store(store, registry, serving=True) is None


async def test_a_command_on_the_wrong_store_is_an_error(redis_server, registry, tmp_path):
    async with open_store(tmp_path, redis_server.url) as store:
        await claim_store(store, registry, serving=True)
    for wrong in [None, f"{redis_server.url}/1", f"{redis_server.url}?key_prefix=typo"]:
        async with open_store(tmp_path, wrong) as store:
            with pytest.raises(ConfigError, match=f"events are in Redis, at {redis_server.url},"):
                await archive_log(store, registry)
    async with open_store(tmp_path, redis_server.url.replace("127.0.0.1", "localhost")) as store:
        assert await archive_log(store, registry) == 0


async def test_two_deployments_share_a_redis_under_prefixes(redis_server, new_registry, tmp_path):
    for name in ["shop", "films"]:
        async with open_store(tmp_path, f"{redis_server.url}?key_prefix={name}") as store:
            await store.append([CLICK])
            assert await archive_log(store, new_registry(name)) == 1
    assert {key.split(b":")[0] for key in redis_server.command("KEYS", "*")} == {b"shop", b"films"}


@pytest.mark.parametrize("prefix", ["", "{a}", "a b"])
async def test_a_prefix_that_could_change_a_keys_slot_is_refused(tmp_path, prefix):
    with pytest.raises(ConfigError, match="key_prefix"):
        async with open_store(tmp_path, f"redis://127.0.0.1:1?key_prefix={prefix}"):
            pass
