"""What a worker tells its versions: recent events, erasures and ignored periods."""

import asyncio
import time
from collections import defaultdict

import pytest
from msgspec.structs import replace

from reelrank.api.requests import RankRequest
from reelrank.archive.log import archive_log
from reelrank.engine.engine import Engine
from reelrank.state import Period
from reelrank.store.base import Write
from reelrank.store.opening import open_store
from reelrank.store.records import Event, digest
from tests.harness import event, publish_variant
from tests.workers import send, serving, settled, until

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def told(monkeypatch):
    """For a worker's active version: the items that it has observed, and what it was last told to forget."""
    observed, forgotten = defaultdict(list), {}
    monkeypatch.setattr(
        Engine, "observe", lambda self, new: observed[self].extend(one.item_id for one in new)
    )
    monkeypatch.setattr(Engine, "forget", lambda self, *what: forgotten.update({self: what}))
    return lambda worker: (observed[engine := worker.versions.deployment.active], *forgotten[engine])


async def test_every_replica_and_version_learns_what_to_forget(home, redis_url, told):
    async with serving(home, redis_url) as one, serving(home, redis_url) as other:
        await send(one, [event("ann", "1"), event("bob", "2")])
        await until(lambda: sorted(told(other)[0]) == ["1", "2"])
        await one.writer.erase_user("bob")
        assert list(told(one)[1]) == [digest("bob")]
        await until(lambda: told(other)[1] == told(one)[1])

        one.registry.change(lambda state: replace(state, ignored=(Period(5, 6),)))
        await until(lambda: told(other)[2] == [(5, 6)])
        one.registry.promote(version := publish_variant(one.registry))
        await until(lambda: other.versions.deployment.active.version == version)
        assert told(other) == (["1"], told(one)[1], [(5, 6)])

        one.registry.change(lambda state: replace(state, ignored=()))
        await until(lambda: told(other) == (["1", "1"], told(one)[1], []))


async def test_erased_users_stop_an_item_trending_on_another_replica(home, redis_server):
    async def trending(worker):
        request = RankRequest(order_by="trending", k=1000, timestamp=now)
        return [item.item_id for item in (await worker.reader.rank(request, request.options())).result.items]

    now, crowd = time.time(), [f"fan{n}" for n in range(20)]
    async with serving(home, redis_server.url) as one, serving(home, redis_server.url) as other:
        before = await trending(other)
        await send(one, [event(fan, before[-1], timestamp=now - 1) for fan in crowd])
        await other.sync.watch()
        assert before[-1] in (await trending(other))[:10]
        for fan in crowd:
            await one.writer.erase_user(fan)
        await until(lambda: len(other.sync.erasures) == len(crowd))
        assert await trending(other) == before


async def test_recent_events_outlast_the_store_and_the_worker(home, redis_server, told):
    async with serving(home, redis_server.url) as worker:
        await send(worker, [event("ann", "1"), event("bob", "2"), event("cy", "3", "impression")])
        await archive_log(worker.store, worker.registry)
        await worker.writer.erase_user("bob")
    redis_server.command("FLUSHALL")
    async with serving(home, redis_server.url) as worker:
        await settled(worker)
        assert (set(told(worker)[0]), list(told(worker)[1])) == ({"1", "3"}, [digest("bob")])


async def test_events_that_take_the_place_of_lost_ones_are_not_skipped(home, redis_server, told):
    def click(item_id):
        return Write(Event(item_id, time.time(), "ann", item_id, "click", 1), feeds=True)

    async with serving(home, redis_server.url) as worker, open_store(home, redis_server.url) as other:
        redis_server.command("SAVE")
        await other.append([click("1")])
        await until(lambda: told(worker)[0])
        await worker.sync.watch()
        async with worker.sync._watching:
            await asyncio.to_thread(lambda: (redis_server.kill(), redis_server.start()))
            await other.append([click("2")])
        await until(lambda: "2" in told(worker)[0])
