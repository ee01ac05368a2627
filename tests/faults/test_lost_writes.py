"""Redis comes back without writes that it acknowledged, or without some of its keys."""

import asyncio

import pytest

from reelrank.api.requests import ItemsPatch
from reelrank.archive.log import archive_log
from reelrank.archive.receipts import read_counts
from reelrank.errors import ConfigError
from reelrank.serving.users import UserLoader
from reelrank.store import redis_receipts
from reelrank.store.base import IMPRESSION, Write
from reelrank.store.opening import open_store
from reelrank.store.records import Event, digest
from tests.harness import RedisServer, event, wait_until
from tests.topologies import ShardedBehindOneAddress
from tests.workers import items_of, send, serving, settled, until

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def crash(redis):
    await asyncio.to_thread(redis.kill)
    await asyncio.to_thread(redis.start)


def click(number):
    entry = Event(str(number), number, f"u{number % 20}", str(number), "click", number, request_id="r")
    return Write(entry, number % 2 == 0, ("v", IMPRESSION), True, {"clicks": 1})


async def recovered(store):
    while (recovery := await store.recover(lambda: None)).waiting:
        pass
    return recovery


async def numbers_in(store):
    return sorted(int(entry.item_id) for entry in (await store.oldest_logged(10**6)).entries)


def is_offered(worker, item_id):
    return worker.versions.deployment.active.catalogue.offered(item_id) is not None


async def withdrawn_in(store):
    return {state.item_id for state in (await store.changed_items(0, 100))[0] if state.withdrawn}


async def test_lost_writes_return_once_though_newer_ones_came_first(redis_server, tmp_path):
    async with open_store(tmp_path, redis_server.url) as one, open_store(tmp_path, redis_server.url) as other:
        for start in (0, 300):
            await one.append([click(start + n) for n in range(10)])
            redis_server.command("SAVE")
            for number in range(start + 10, start + 30):
                await (one if number % 3 else other).append([click(number)])
            await crash(redis_server)
            # A client repeats one of the lost, and more come than were lost.
            await one.append([click(start + 12), *(click(start + n) for n in range(30, 300))])
            for store in (one, other):
                await store.recover(lambda: None)
            assert [await recovered(one), await recovered(other)] == [(False, 0)] * 2
            assert await numbers_in(one) == list(range(start + 300))
        assert await one.tallies() == {"clicks": 600}
        assert await one.outcomes() == {"v": {"shown": 600, IMPRESSION: 600}}


async def test_each_shard_of_a_sharded_redis_gets_its_own_back(tmp_path):
    with ShardedBehindOneAddress(tmp_path, tls=False) as redis:
        async with open_store(tmp_path, redis.url) as store:
            await store.append([click(n) for n in range(100)])
            for key in redis.masters[0].command("KEYS", f"*{{{digest('u1')[0]}}}*"):
                redis.masters[0].command("DEL", key)
            assert (await recovered(store)).lost == 0
            assert await numbers_in(store) == list(range(100))


async def test_what_is_archived_is_not_sent_again(redis_server, tmp_path):
    async with open_store(tmp_path, redis_server.url) as store:
        await store.append([click(1)])
        async with store.archiving():
            logged = await store.oldest_logged(100)
            await store.append([click(2)])
            await store.trim(logged.places)
        await recovered(store)
        redis_server.command("FLUSHALL")
        assert (await recovered(store)).lost == 0
        assert await numbers_in(store) == [2]


async def test_memory_is_bounded_and_what_did_not_fit_is_counted(redis_server, tmp_path, monkeypatch):
    monkeypatch.setattr(redis_receipts, "KEPT_BYTES", 10_000)
    async with open_store(tmp_path, redis_server.url) as store:
        for number in range(100):
            await store.append([click(number)])
        redis_server.command("FLUSHALL")
        lost = (await recovered(store)).lost
        assert 50 < lost < 90 and await numbers_in(store) == list(range(lost, 100))


async def test_a_worker_makes_good_a_crash_and_reports_what_died_with_another(
    home, redis_server, monkeypatch
):
    monkeypatch.setattr(redis_receipts, "GRACE_SECONDS", 0.3)
    async with serving(home, redis_server.url) as worker:
        await send(worker, [event("ann", "1"), event("gone", "1")])
        redis_server.command("SAVE")
        await send(worker, [event("ann", "2"), event("gone", "2")])
        await worker.writer.erase_user("gone")
        await worker.items.withdraw("9")
        await crash(redis_server)
        await settled(worker)
        assert [await items_of(worker, "ann"), await items_of(worker, "gone")] == [["1", "2"], None]
        assert "gone" not in str((await worker.store.oldest_logged(100)).entries)
        assert await withdrawn_in(worker.store) == {"9"}
        assert (worker.sync.status.lost, worker.sync.error) == (0, None)

        redis_server.command("SAVE")
        async with open_store(home, redis_server.url) as dying:
            await dying.append([click(n) for n in range(7)])
        await worker.sync.watch()
        await crash(redis_server)
        await settled(worker)
        assert worker.sync.status.lost == 7 and "lost 7 acknowledged writes" in worker.sync.error


@pytest.mark.parametrize("archived", [False, True])
async def test_a_new_worker_reports_what_died_with_all_the_others(home, redis_server, monkeypatch, archived):
    monkeypatch.setattr(redis_receipts, "GRACE_SECONDS", 0.3)
    async with serving(home, redis_server.url) as worker:
        await send(worker, [event("ann", "1"), event("bob", "2")])
        await until(lambda: read_counts(worker.registry))
    if archived:
        async with open_store(home, redis_server.url) as store:
            await archive_log(store, worker.registry)
    await crash(redis_server)
    async with serving(home, redis_server.url) as worker:
        await settled(worker)
        assert worker.sync.status.lost == (0 if archived else 2)


async def test_a_process_that_stops_has_redis_save_its_writes(tmp_path):
    with RedisServer(tmp_path, "--save", "3600 1") as redis:
        async with open_store(tmp_path, redis.url) as store:
            await store.append([click(1)])
        wait_until((tmp_path / "dump.rdb").exists)
        await crash(redis)
        async with open_store(tmp_path, redis.url) as store:
            assert await numbers_in(store) == [1]


async def test_a_change_that_is_sent_again_is_stored_though_the_worker_remembers_it(home, redis_server):
    async def change(worker):
        await worker.items.withdraw("9")
        await worker.items.patch(ItemsPatch(items=[{"item_id": "8", "withdrawn": True}]).items)

    async with serving(home, redis_server.url) as worker:
        redis_server.command("SAVE")
        await change(worker)
        # Before the worker has looked at the store again.
        async with worker.sync._watching:
            await crash(redis_server)
            await change(worker)
            assert await withdrawn_in(worker.store) == {"8", "9"}
            await change(worker)
            assert (await worker.store.status([])).backlog == 2


@pytest.mark.parametrize("keys", ["items", "item-times", "item-revisions", "item*", "users"])
async def test_a_deleted_key_is_refilled_from_the_archive_and_the_log(home, redis_server, keys):
    user = next(one for one in map("u{}".format, range(99)) if digest(one)[0] == "0")
    async with serving(home, redis_server.url) as worker:
        await worker.items.withdraw("8")
        await send(worker, [event(user, "1")])
        await archive_log(worker.store, worker.registry)
        await worker.items.withdraw("9")
        await send(worker, [event(user, "2")])
    assert redis_server.command("DEL", *redis_server.command("KEYS", f"*{{0}}:{keys}"))
    async with serving(home, redis_server.url) as worker:
        await settled(worker)
        assert [is_offered(worker, item_id) for item_id in "789"] == [True, False, False]
        assert await items_of(worker, user) == ["1", "2"]


async def test_an_erased_user_stays_erased_while_redis_is_down(home, redis_server):
    async with serving(home, redis_server.url) as one, serving(home, redis_server.url) as other:
        await one.writer.erase_user("1")
        redis_server.kill()
        await until(lambda: digest("1") in other.sync.erasures)
        for worker in (one, other):
            loader = UserLoader(worker.store, worker.sync.erasures)
            found = await loader.fetch(worker.versions.deployment.active, ["1", "2"], ())
            assert found.degraded and found.users["1"] is None and found.users["2"].history


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-lru"])
async def test_a_server_refuses_a_redis_that_evicts(home, redis_server, policy):
    redis_server.command("CONFIG", "SET", "maxmemory-policy", policy)
    with pytest.raises(ConfigError, match=f"maxmemory-policy {policy}.*noeviction"):
        async with serving(home, redis_server.url):
            pass
