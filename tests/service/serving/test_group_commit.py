"""Requests that post events together share the store's work, and each still gets its own answer."""

import asyncio

import pytest

from reelrank.errors import StoreError
from reelrank.serving.group_commit import GroupCommit
from reelrank.store.base import Write
from reelrank.store.opening import open_store
from reelrank.store.records import Event

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


def clicks(user, *event_ids):
    return [Write(Event(str(one), 1, user, str(one), "click", 1), repeatable=True) for one in event_ids]


@pytest.mark.parametrize("on_redis", [False, True])
async def test_each_request_learns_of_its_own_duplicates(tmp_path, redis_server, on_redis):
    async with open_store(tmp_path, redis_server.url if on_redis else None) as store:
        trips = []

        async def append(writes):
            trips.append(len(writes))
            return await store.append_fresh(writes)

        events = GroupCommit(append)
        assert await events.append(clicks("a", 1)) == 1
        requests = [clicks("a", 1, 2), clicks("b", 3, 4, 4), clicks("a", 2), [], clicks("c", 3, 5)]
        assert await asyncio.gather(*map(events.append, requests)) == [1, 2, 0, 0, 1]
        assert trips == [1, 8]
        logged = (await store.oldest_logged(100)).entries
        assert sorted(one.user_id + one.event_id for one in logged) == ["a1", "a2", "b3", "b4", "c5"]


async def test_a_slow_or_large_group_holds_up_no_other_and_a_failure_reaches_all_of_its_own():
    released = asyncio.Event()

    async def append(writes):
        if writes[0].entry.user_id == "slow":
            await released.wait()
            raise StoreError("down")
        return writes

    events = GroupCommit(append)
    requests = [clicks("slow", *range(2000)), clicks("quick", 1), clicks("quick", *range(1000))]
    requests += [clicks("slow", 1), clicks("slow", 2)]
    large, quick, full, *slow = [asyncio.create_task(events.append(one)) for one in requests]
    assert [await quick, await full, await events.append(clicks("later", 1))] == [1, 1000, 1]
    released.set()
    failures = await asyncio.gather(large, *slow, return_exceptions=True)
    assert [type(one) for one in failures] == [StoreError] * 3
