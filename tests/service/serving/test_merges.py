"""A visitor logs in."""

import time

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from reelrank.archive.log import archive_log, archived_tables, delete_old
from reelrank.archive.merges import with_owners
from reelrank.errors import InputError
from reelrank.serving.users import UserLoader
from reelrank.store.records import digest
from tests.archives import archived
from tests.harness import event
from tests.workers import items_of, send, serving

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


def for_training(registry):
    table = pa.concat_tables(archived_tables(registry))
    events, merges = (table.filter(pc.field("kind") == kind) for kind in ("event", "merged_into"))
    return sorted((row["user_id"], row["item_id"]) for row in with_owners(events, merges).to_pylist())


def lose_the_store(home, request, redis_url):
    if redis_url:
        request.getfixturevalue("redis_server").command("FLUSHALL")
    for file in home.glob("store.sqlite*"):
        file.unlink()


async def test_a_history_moves_once_and_stays_moved(home, redis_url, request):
    async with serving(home, redis_url) as worker:
        merge, trained = worker.writer.merge, await items_of(worker, "1")
        await send(worker, [event("ann", "5"), event("tablet", "6"), event("tablet", "7", rating=4)])
        assert await merge("ann", "tablet") == 2
        backlog = (await worker.store.status([])).backlog
        assert [await merge("ann", "tablet"), await merge("ann", "nobody"), await merge("bob", "tablet")] == [
            0
        ] * 3
        assert (await worker.store.status([])).backlog == backlog
        assert [await items_of(worker, one) for one in ("ann", "tablet", "bob")] == [
            ["5", "6", "7"],
            None,
            None,
        ]

        # The next person at the device gets only their own, and a late event finds its owner.
        await send(worker, [event("tablet", "8"), event("tablet", "4", timestamp=1)])
        assert await items_of(worker, "tablet") == ["8"]
        assert [await merge("bob", "tablet"), await merge("ann", "tablet")] == [1, 1]
        assert await merge("cy", "1") == len(trained)
        await send(worker, [event("tablet", "9")])

        expected = {"ann": ["4", "5", "6", "7"], "bob": ["8"], "tablet": ["9"], "cy": trained, "1": []}
        assert {one: await items_of(worker, one) for one in expected} == expected
        await archive_log(worker.store, worker.registry)
        assert for_training(worker.registry) == [
            (one, item) for one in ("ann", "bob", "tablet") for item in expected[one]
        ]
        await delete_old(worker.store, worker.registry, 0)
    lose_the_store(home, request, redis_url)
    async with serving(home, redis_url) as worker:
        assert {one: await items_of(worker, one) for one in expected} == expected
        assert await worker.writer.merge("ann", "1") == 0


async def test_erasing_a_user_erases_who_they_were_before(home, redis_url, request):
    async with serving(home, redis_url) as worker:
        shown = event("phone", "3", "impression", timestamp=time.time() - 5)
        await send(
            worker, [shown, event("phone", "4"), event("guest", "5"), event("other", "6"), event("x", "7")]
        )
        for user_id, visitor_id in [("guest", "phone"), ("ann", "guest"), ("bob", "other")]:
            await worker.writer.merge(user_id, visitor_id)
        for user_id, visitor_id in [("ann", "ann"), ("guest", "ann"), ("phone", "ann")]:
            with pytest.raises(InputError, match="from"):
                await worker.writer.merge(user_id, visitor_id)
        found = await UserLoader(worker.store).fetch(worker.versions.deployment.active, ["ann"], ())
        assert (found.users["ann"].history.items, found.shown["ann"][0]) == (["4", "5"], ["3"])
        await archive_log(worker.store, worker.registry)
        assert [item for owner, item in for_training(worker.registry) if owner == "ann"] == ["3", "4", "5"]

        await worker.writer.erase_user("ann")
        await worker.writer.erase_user("other")
        assert await worker.writer.merge("ann", "phone") == 0
        assert {digest("phone"), digest("guest")} <= set(worker.sync.erasures)
        await archive_log(worker.store, worker.registry)
        assert {entry.user_id for entry in archived(worker.registry)} == {"bob", "x"}
    lose_the_store(home, request, redis_url)
    async with serving(home, redis_url) as worker:
        assert [await items_of(worker, one) for one in ("ann", "guest", "phone", "bob")] == [
            *[None] * 3,
            ["6"],
        ]


def test_rows_go_to_the_first_merge_that_reaches_them():
    merges = pa.table(
        {"user_id": ["v", "v", "a", "w"], "into": ["b", "a", "c", "a"], "until": [20.0, 10, 5, 7]}
    )
    rows = [("v", 5), ("v", 10), ("v", 11), ("v", 21), ("w", 6), ("w", 8), ("z", 1), (None, 1)]
    table = pa.table({"user_id": [one for one, _ in rows], "timestamp": [float(at) for _, at in rows]})
    assert with_owners(table, merges)["user_id"].to_pylist() == ["c", "a", "b", "v", "a", "w", "z", None]
