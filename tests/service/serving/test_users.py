"""Long histories, and events from the future."""

import sqlite3
import time
from contextlib import closing

import pytest
from msgspec import msgpack

from reelrank.api.requests import ItemBody, RankRequest
from reelrank.bundle import checksums
from reelrank.bundle.tables import TABLES, UserRecord
from reelrank.digests import digest
from reelrank.features.history import History
from reelrank.registry import Registry
from reelrank.serving import users
from reelrank.serving.users import UserLoader
from tests.harness import event
from tests.workers import send, serving

pytestmark = pytest.mark.anyio
EVENTS = 12_000


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def top(worker, **fields):
    request = RankRequest(**{"user_id": "1", "k": 1000, **fields})
    answer = await worker.reader.rank(request, request.options())
    assert not answer.degraded
    return [(item.item_id, item.score) for item in answer.result.items]


def long_history():
    """Items 1 and 2, and one that the catalogue lacks, come only at its start."""
    items = ["1", "2", "unlisted"] + [str(3 + n % 40) for n in range(EVENTS - 3)]
    return History([float(n) for n in range(EVENTS)], items, [None] * EVENTS)


def give_trained_history(home, history):
    folder = home / "models" / "versions" / Registry.at(home).active()
    with closing(sqlite3.connect(folder / TABLES)) as tables, tables:
        tables.execute(
            "REPLACE INTO users VALUES ('heavy', ?)", [msgpack.encode(UserRecord(history=history))]
        )
    checksums.seal(folder)


@pytest.mark.parametrize("trained", [0, 5000, EVENTS], ids=["live", "both", "trained"])
async def test_a_long_history_is_read_in_part_and_ranked_as_if_whole(home, redis_url, trained):
    history = long_history()
    give_trained_history(home, history.before(trained))
    async with serving(home, redis_url) as worker:
        live = [event("heavy", item_id, timestamp=at) for at, item_id, _ in history.entries(trained)]
        await send(worker, live)
        loader, engine = UserLoader(worker.store), worker.versions.deployment.active
        whole, part = [(await loader.fetch(engine, ["heavy"], ())).users["heavy"].history for _ in range(2)]
        assert whole == history
        assert len(part) <= 4000 and part.items[-2000:] == history.items[-2000:]

        first, again = [await top(worker, user_id="heavy", timestamp=1e9) for _ in range(2)]
        assert first == again and not set(dict(first)) & set(history.items)
        offered = ["1", "unlisted", "new", "50"]
        assert set(dict(await top(worker, user_id="heavy", candidates=offered, exclude_seen=True))) == {
            "new",
            "50",
        }
        await worker.items.put("unlisted", ItemBody(title="Now listed"))
        for _ in range(2):
            assert "unlisted" not in dict(await top(worker, user_id="heavy"))
        assert len((await worker.reader.user("heavy")).history) == EVENTS
        assert (await loader.fetch(engine, ["heavy"], (), as_of=100)).users["heavy"].history == history

        await worker.writer.erase_user("heavy")
        assert {"1", "3"} <= set(dict(await top(worker, user_id="heavy")))


async def test_a_user_is_decoded_again_only_when_changed_or_crowded_out(home, redis_url, monkeypatch):
    async with serving(home, redis_url) as worker:
        erasures = {}
        loader, engine = UserLoader(worker.store, erasures), worker.versions.deployment.active

        async def read(user_id):
            return (await loader.fetch(engine, [user_id], ())).users[user_id]

        first = await read("1")
        assert await read("1") is first
        await send(worker, [event("1", "brand-new")])
        second = await read("1")
        assert second.history.items == [*first.history.items, "brand-new"]

        monkeypatch.setattr(users, "_CACHED_USER_BYTES", 10_000)
        for number in range(100):
            await read(f"stranger-{number}")
        third = await read("1")
        assert third == second and third is not second
        # An erasure of which the store knows nothing.
        erasures[digest("1")] = time.time()
        assert await read("1") is None


async def test_events_dated_ahead_do_not_freeze_a_user(home):
    async with serving(home, None) as worker:
        ahead = [event("u", str(1 + n % 20), timestamp=time.time() + 1e8) for n in range(70)]
        assert await send(worker, ahead) == (70, 70)
        before = await top(worker, user_id="u", exclude_seen=False)
        assert await send(
            worker, [event("u", "50", timestamp=5), event("u", "51", timestamp=time.time() + 60)]
        ) == (2, 0)
        assert await top(worker, user_id="u", exclude_seen=False) != before
        history = (await worker.reader.user("u")).history
        assert (history[0].timestamp, history[-1].item_id) == (5, "51")
        assert history[-2].timestamp <= time.time()
