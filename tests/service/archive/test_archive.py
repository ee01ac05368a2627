"""Archiving, the snapshot, and what a refill brings back."""

import asyncio
import random
import time

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from reelrank.archive import log, snapshot
from reelrank.archive.contents import INDEX, Contents, DamagedFileError
from reelrank.archive.erasures import record_erasure
from reelrank.archive.log import archive_log, archived_tables, delete_old, set_aside_damaged
from reelrank.archive.parquet import read_table, to_entries, to_table
from reelrank.archive.refill import refill, review
from reelrank.features.changes import ItemState
from reelrank.store import base, shown
from reelrank.store.base import Write
from reelrank.store.batches import log_entries, log_lines
from reelrank.store.opening import open_store
from reelrank.store.records import Event, Profile, decode_live, digest
from tests.archives import archived

pytestmark = pytest.mark.anyio
USERS = ["é", "007", "7", "z"]


@pytest.fixture
def refilled(tmp_path_factory, registry):
    """The live state of a new store, once it is filled from the archive."""

    async def fill():
        async with open_store(tmp_path_factory.mktemp("refilled"), None) as fresh:
            await refill(fresh, registry)
            return await state(fresh)

    return fill


async def state(store):
    users = {user: decode_live(packed) for user in USERS if (packed := await store.read_whole(digest(user)))}
    items = sorted((await store.changed_items(0, 1000))[0], key=lambda item: item.item_id)
    fed = (await store.recent_events(None, 10**6))[0]
    return users, items, {repr(event) for event in fed if event.type != "impression"}


async def traffic(store, seed, count=200):
    """Late events, ties in time, impressions, profiles and item changes."""
    rng, writes = random.Random(seed), []
    for number in range(count):
        kind = rng.choice(["click", "rating", "impression", "view", "buy"])
        rating = rng.choice([0.0, 2.5, 5.0]) if kind == "rating" else None
        who, what, when = (
            rng.choice(USERS),
            rng.choice(["b", "a", "é", "10", "9"]),
            float(rng.randrange(-3, 20)),
        )
        event = Event(f"{seed}-{number}", time.time(), who, what, kind, when, rating, {"device": "tv"})
        writes.append(Write(event, feeds=kind != "impression"))
    await store.append([*writes, Write(Profile(time.time(), rng.choice(USERS), {"age": seed}))])
    await store.put_items(
        [ItemState(time.time(), rng.choice(USERS), f"Title {seed}", {"tags": ["x"]}, seed % 2 == 0)]
    )


async def test_every_field_of_every_entry_is_archived(store, registry):
    full = Event(
        "e", 2, "u", "a", "purchase", 1, None, {"device": "tv"}, "r", 59.9, "o-7", 3, "old-system", True
    )
    logged = [
        full,
        Event("f", 3, "u", "a", "rating", 1, 0.0),
        Profile(4, "u", {}),
        ItemState(5, "a", None, {}, True),
    ]
    await store.append([Write(entry) for entry in logged[:3]])
    await store.put_items(logged[3:])
    assert await archive_log(store, registry) == 4
    assert sorted(archived(registry), key=lambda entry: entry.received_at) == logged
    assert (await store.status([])).backlog == await archive_log(store, registry) == 0


@pytest.mark.parametrize("with_snapshot", [True, False])
async def test_a_refill_brings_back_the_live_state(store, registry, refilled, monkeypatch, with_snapshot):
    monkeypatch.setattr(snapshot, "SEGMENT_ROWS", 360)
    monkeypatch.setattr(snapshot, "_PART_ROWS", 37)
    for seed in range(6):
        await traffic(store, seed)
        await archive_log(store, registry)
    assert len(Contents.read(registry).index.segments) == 4
    if not with_snapshot:
        registry.remove("snapshot")
    assert await refilled() == await state(store)


async def test_a_refill_reads_the_live_state_and_not_the_whole_past(store, registry, refilled, monkeypatch):
    for day in range(1, 6):
        shown = [Event(f"{day}-{n}", day, "z", "a", "impression", day) for n in range(100)]
        await store.append([*map(Write, shown), Write(Profile(day, "z", {"age": day}))])
        await store.put_items([ItemState(day, "a", "Title")])
        await archive_log(store, registry)
    rows = []
    monkeypatch.setattr(
        snapshot, "read_table", lambda *arguments: rows.append(read_table(*arguments)) or rows[-1]
    )
    assert await refilled() == await state(store)
    assert sum(map(len, rows)) == 2


async def test_a_refill_feeds_the_newest_events(store, registry, refilled, monkeypatch):
    await store.append([Write(Event(str(n), n, "z", f"item{n}", "click", 0)) for n in range(300)])
    await archive_log(store, registry)
    monkeypatch.setattr(base, "FEED_EVENTS", 100)
    fed = (await refilled())[2]
    assert len(fed) == 85
    assert all(f"'item{n}'" in str(fed) for n in range(215, 300))


async def test_a_refill_brings_back_the_newest_impressions(store, registry, tmp_path):
    events = [
        Event(str(n), n + 1, USERS[n % 2], "new" if n < 5 else "old", "impression", n) for n in range(100)
    ]
    await store.append([*map(Write, events), Write(Event("z", 1, "z", "new", "impression", 1))])
    await archive_log(store, registry)
    record_erasure(registry, digest("z"), 2)
    async with open_store(tmp_path / "fresh", None) as fresh:
        await refill(fresh, registry)
        record, erased = (await fresh.read("v", [digest("007"), digest("z")], [])).shown
        assert (shown.decode(record), erased) == ((["old", "new"], [99, 3]), None)
        assert sorted(one.timestamp for one in (await fresh.recent_events(None, 1000))[0]) == list(range(35))


async def test_runs_at_once_archive_each_entry_once(store, registry):
    await traffic(store, 0)
    assert sum(await asyncio.gather(*(archive_log(store, registry) for _ in range(3)))) == 202
    assert len(archived(registry)) == 202


@pytest.mark.parametrize("step", range(4))
async def test_a_run_that_dies_after_any_write_loses_nothing(store, registry, refilled, monkeypatch, step):
    await traffic(store, 0)
    await archive_log(store, registry)
    await traffic(store, 1)
    write, left = registry.write, iter(range(step, -1, -1))

    def dying(name, content):
        write(name, content)
        if not next(left):
            raise InterruptedError

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(registry, "write", dying)
        await archive_log(store, registry)
    await archive_log(store, registry)
    assert await refilled() == await state(store)
    assert len({repr(entry) for entry in archived(registry)}) == 404
    assert len(registry.names("snapshot")) == 3


def holders(registry, user):
    return [
        name
        for name in Contents.read(registry).sizes
        if user in read_table(registry, name)["user_id"].to_pylist()
    ]


async def test_a_user_erased_while_their_events_are_archived_is_in_no_file(store, registry, monkeypatch):
    await traffic(store, 0)
    await archive_log(store, registry)
    await traffic(store, 1)
    assert len(holders(registry, "z")) >= 2
    write = log.write_table

    def erasing_first(*arguments):
        monkeypatch.setattr(log, "write_table", write)
        record_erasure(registry, digest("z"), time.time())
        write(*arguments)

    monkeypatch.setattr(log, "write_table", erasing_first)
    await archive_log(store, registry)
    assert holders(registry, "z") == []
    assert len(holders(registry, "7")) >= 3


async def test_a_user_erased_during_a_refill_stays_erased(store, registry, tmp_path, monkeypatch):
    await traffic(store, 0)
    await archive_log(store, registry)
    async with open_store(tmp_path / "fresh", None) as fresh:
        restore = fresh.restore

        async def erasing_first(frames):
            monkeypatch.setattr(fresh, "restore", restore)
            record_erasure(registry, digest("z"), now := time.time())
            await fresh.erase(digest("z"), now)
            await restore(frames)

        monkeypatch.setattr(fresh, "restore", erasing_first)
        await refill(fresh, registry)
        users, _, fed = await state(fresh)
    assert not users["z"].history and users["7"].history
    assert digest("z") not in str(fed)


async def test_retention_deletes_old_events_and_keeps_the_live_state(store, registry, refilled, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: int((time.time() - 10 * 24 * 3600) * 1e9))
        await traffic(store, 0)
        await archive_log(store, registry)
    await traffic(store, 1)
    await archive_log(store, registry)
    assert await delete_old(store, registry, 11) == 0
    assert await delete_old(store, registry, 9) == 1
    assert {entry.event_id[0] for entry in archived(registry) if isinstance(entry, Event)} == {"1"}
    newest = review(registry)
    assert [await delete_old(store, registry, 0) for _ in range(2)] == [1, 0]
    assert (archived(registry), review(registry)) == ([], newest)
    assert await refilled() == await state(store)
    # Retraining still learns of every item change and profile.
    rows = [row for table in archived_tables(registry) for row in table.to_pylist()]
    assert {row["title"] for row in rows if row["kind"] == "item"} == {
        item.title for item in (await state(store))[1]
    }
    assert {row["kind"] for row in rows} == {"item", "profile"}


@pytest.mark.parametrize("pattern", ["archive/*", "snapshot/events-*", "snapshot/states-*", INDEX])
async def test_a_truncated_file_is_named_and_can_be_done_without(
    store, registry, refilled, tmp_path, pattern
):
    await traffic(store, 0)
    await archive_log(store, registry)
    (file,) = (tmp_path / "models").glob(pattern)
    file.write_bytes(remains := file.read_bytes()[:50])
    await traffic(store, 1)
    with pytest.raises(DamagedFileError, match=f"{file.name} is corrupt.*--skip-damaged"):
        await archive_log(store, registry)
    assert f"{file.parent.name}/{file.name}" in await set_aside_damaged(store, registry)
    assert registry.read(f"damaged/{file.parent.name}-{file.name}") == remains
    await archive_log(store, registry)
    assert review(registry)[1] is None
    assert await refilled() == await state(store)


TEXTS = st.text(st.sampled_from('\\",\n\r\t{}[]nu\0 é\u2028\ufeff'), max_size=5) | st.sampled_from(
    ["null", "NaN", "007"]
)
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


@given(
    st.lists(
        st.builds(
            Event,
            *(TEXTS, NUMBERS, TEXTS, TEXTS, TEXTS, NUMBERS, st.none() | NUMBERS),
            context=st.dictionaries(TEXTS, TEXTS | NUMBERS | st.lists(TEXTS, max_size=2), max_size=2),
            request_id=st.none() | TEXTS,
            position=st.none() | st.integers(1, 2**63 - 1),
        )
    )
)
@example([Event("null", 0.1, 'a"b,', "\\", "{", 1e22, None, {"null": "null"}, "")])
@example([Event("1", 1.0, "]", "[", "click", 1.0), Event("2", 2.0, "],[", "null", "click", 2.0)])
@example([Event("1", 1.0, "{}", "i", "click", 1.0), Event("2", 2.0, "u", "i", "click", 2.0, None, {"a": 1})])
def test_any_text_and_number_comes_through_the_logs_lines(events):
    lines = log_lines(events)
    assert log_entries(lines) == events
    assert [entry for part in to_entries(to_table(lines)) for entry in part] == events


def test_a_log_may_hold_lines_of_format_2_among_its_own():
    old = b'"e",2.5,"u \\"x\\"","a","rating",1.0,4.5,"{\\"device\\":\\"tv\\"}","r",null,null,3,null\n'
    event = Event("e", 2.5, 'u "x"', "a", "rating", 1, 4.5, {"device": "tv"}, "r", position=3)
    assert log_entries(log_lines([event]) + old + log_lines([event])) == [event] * 3
