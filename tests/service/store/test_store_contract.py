"""What every store must do, whatever is behind it."""

import asyncio

import pytest

from reelrank.features.changes import ItemState, RecentEvent
from reelrank.store import base, shown
from reelrank.store.base import CLICK, IMPRESSION, OTHER, Lease, Owner, Write
from reelrank.store.opening import open_store
from reelrank.store.records import Event, LiveUser, Profile, decode_live, digest
from tests.topologies import TOPOLOGIES, Standalone

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module", params=["embedded", "redis", *TOPOLOGIES])
def deployment(request, tmp_path_factory):
    if request.param == "embedded":
        yield None
        return
    kind, tls = TOPOLOGIES.get(request.param, (Standalone, False))
    with kind(tmp_path_factory.mktemp("redis"), tls) as running:
        yield running


@pytest.fixture
def store_url(deployment):
    if deployment:
        deployment.flush()
    return deployment and deployment.url


@pytest.fixture
async def store(tmp_path, store_url):
    async with open_store(tmp_path, store_url, read_timeout=10) as opened:
        yield opened


def write(user, item, time=1.0, *, event_id=None, kind="click", request=None, outcome=None, tallies=None):
    event = Event(event_id or f"{user}{item}{time}", time, user, item, kind, time, request_id=request)
    return Write(event, event_id is not None, outcome, kind != "impression", tallies)


async def live(store, user):
    (packed,) = (await store.read("v", [digest(user)], [])).live
    return packed and decode_live(packed)


async def logged(store):
    return (await store.oldest_logged(10**6)).entries


async def feed(store, cursor=None, limit=1000):
    """All that is new, and the cursor after it."""
    events = []
    while True:
        page, cursor = await store.recent_events(cursor, limit)
        if not page:
            return events, cursor
        events += page


async def whole(store, user):
    return decode_live(await store.read_whole(digest(user)))


async def test_history_is_in_time_order(store):
    await store.append([write("u", "late", 200)])
    await store.append([write("u", "early", 100)])
    assert (await live(store, "u")).history.items == ["early", "late"]
    assert await live(store, "other") is None


async def test_an_event_id_has_one_effect(store):
    first = write("u", "a", event_id="e")
    assert await store.append([first, first, write("u", "b", event_id="e")]) == 1
    assert await store.append([first, *(write(f"user{n}", "c", event_id="e") for n in range(20))]) == 0
    assert await logged(store) == [first.entry]
    assert (await live(store, "u")).history.items == ["a"]


async def test_an_impression_is_logged_but_is_not_history(store):
    await store.append([write("u", "a", kind="impression")])
    assert await live(store, "u") is None
    assert len(await logged(store)) == 1


@pytest.mark.parametrize("user", ["}x", "{a}", "a/b:c", "line\nbreak", "\0", "complete", "é😀", "*"])
async def test_any_text_is_an_id(store, user):
    assert await store.append([write(user, user, event_id=user)]) == 1
    assert (await live(store, user)).history.items == [user]


async def test_the_newest_impressions_are_kept_in_bounded_room(store):
    async def record(user):
        return (await store.read("v", [digest(user)], [])).shown[0]

    odd = 'é "\n,'
    await store.append([write("u", "a", 2.5, kind="impression"), write("u", odd, 3, kind="impression")])
    await store.append([write("u", "a", 1, kind="impression"), write("u", "clicked", 4), write("other", "b")])
    assert (shown.decode(await record("u")), await record("other")) == (([odd, "a"], [3, 2.5]), None)
    for start in range(10, 2010, 100):
        times = range(start, start + 100)
        await store.append([write("u", item, n, kind="impression") for n in times for item in (str(n), "a")])
        assert len(await record("u")) < 21 * shown.ITEMS + shown.SPARE_BYTES
    assert shown.decode(await record("u"))[0] == ["a", *map(str, range(2009, 2010 - shown.ITEMS, -1))]
    await store.erase(digest("u"), 5000)
    await store.append([write("u", "on its way", 4000, kind="impression")])
    assert await record("u") is None


async def test_a_full_batch_for_one_user(store):
    writes = [write("u", str(n), n, event_id=str(n)) for n in range(10_000)]
    assert await store.append(writes) == 10_000
    assert (await whole(store, "u")).history.items == [str(n) for n in range(10_000)]
    recent = (await live(store, "u")).history.items
    assert 2000 <= len(recent) <= 4000
    assert recent == [str(n) for n in range(10_000 - len(recent), 10_000)]
    assert (await store.status([])).backlog == 10_000


async def test_concurrent_writes_to_one_user_all_land_once(store):
    writes = [write("u", str(n), n, event_id=str(n)) for n in range(150)]
    accepted = await asyncio.gather(*(store.append([one]) for one in writes + writes))
    assert sum(accepted) == len(await logged(store)) == 150
    assert (await live(store, "u")).history.items == [str(n) for n in range(150)]


async def test_concurrent_reads_get_their_own_answers(store):
    users = [f"u{n}" for n in range(200)]
    await store.append([write(user, user) for user in users])
    found = await asyncio.gather(*(live(store, user) for user in users))
    assert [one.history.items for one in found] == [[user] for user in users]


async def test_the_newest_profile_wins(store):
    await store.append([Write(Profile(2, "u", {"age": 30})), Write(Profile(1, "u", {"age": 20}))])
    assert (await live(store, "u")).features == {"age": 30}


async def test_erasing_removes_state_and_log_entries_of_one_user(store):
    await store.append([write("u", str(n), n) for n in range(3500)] + [write("kept", "a")])
    await store.append([Write(Profile(1, "u", {"age": 30}))])
    await store.erase(digest("u"), 5000)
    assert await live(store, "u") == LiveUser(erased_at=5000)
    assert await whole(store, "u") == LiveUser(erased_at=5000)
    assert [entry.user_id for entry in await logged(store)] == ["kept"]
    assert [event.user for event in (await feed(store))[0]] == [digest("kept")]


async def test_item_changes_come_in_pages_and_the_newest_wins(store):
    await store.put_items([ItemState(5, str(n), "first") for n in range(3)])
    page, revision = await store.changed_items(0, 2)
    rest, revision = await store.changed_items(revision, 2)
    assert [state.item_id for state in page + rest] == ["0", "1", "2"]
    await store.put_items([ItemState(6, "0", "newer"), ItemState(4, "1", "older")])
    changed, revision = await store.changed_items(revision, 10)
    assert changed == [ItemState(6, "0", "newer")]
    assert await store.changed_items(revision, 10) == ([], revision)


async def test_a_state_made_from_an_outdated_one_is_refused(store):
    now = 1_700_000_000.123456
    assert await store.put_items([ItemState(now, "é", attributes={"a": True})], [0]) == []
    late = [ItemState(now + 2, "é", patch={"year": None}), ItemState(now + 2, "other", patch={})]
    assert await store.put_items(late, [0, 0]) == ["é"]
    assert await store.put_items(late[:1], [now]) == []
    assert (await store.changed_items(0, 10))[0] == late[::-1]


async def test_trimming_removes_only_what_was_read(store):
    await store.append([write(f"u{n}", "a") for n in range(40)])
    read = await store.oldest_logged(1000)
    await store.append([write("u0", "later", 2)])
    await store.trim(read.places)
    await store.trim(read.places)
    assert (await store.status([])).backlog == 1
    assert [entry.item_id for entry in await logged(store)] == ["later"]


async def test_outcomes_count_each_shown_item_once(store):
    def about(item, outcome, time):
        return write("u", item, time, request="r", outcome=("v", outcome))

    await store.append([about("a", CLICK, 1), about("a", IMPRESSION, 2), about("a", CLICK, 3)])
    await store.append([about("b", IMPRESSION, 4), about("c", OTHER, 5)])
    assert await store.outcomes() == {"v": {"shown": 3, IMPRESSION: 2, CLICK: 1}}


async def test_a_store_is_intact_only_after_a_refill_which_keeps_live_writes(store):
    await store.begin_refill()
    await store.append([write("u", "live", 2)])
    old = LiveUser.of(write("u", "archived", 1).entry).frame()
    await store.restore([(digest("u"), old), (digest("u"), old)])
    assert not (await store.status([])).intact
    assert not (await store.read("v", [digest("u")], [])).intact
    await store.finish_refill()
    assert (await store.status([])).intact
    assert (await store.read("v", [digest("u")], [])).intact
    assert (await live(store, "u")).history.items == ["archived", "live"]


async def test_a_lease_has_one_holder_until_it_is_released(store):
    async with Lease(store, "job", 60).tried() as first, Lease(store, "job", 60).tried() as second:
        assert (first, second) == (True, False)
    assert await store.acquire("job", "next", 60)


async def test_a_dead_holders_lease_expires(store):
    assert await store.acquire("job", "dead", 0.05)
    await asyncio.sleep(0.1)
    assert await store.acquire("job", "next", 60)
    await store.release("job", "dead")
    assert not await store.acquire("job", "third", 60)


async def test_an_event_keeps_every_field(store):
    event = Event("e", 2, "u", "a", "purchase", 1, None, {"device": "tv"}, "r", 59.9, "o-7", 3, "old-system")
    await store.append([Write(event)])
    assert await logged(store) == [event]


async def test_the_feed_gives_each_new_event_that_was_meant_for_it(store):
    assert (await feed(store))[0] == []
    rated = Write(Event("r", 9, "u", "a", "rating", 8, 4.5), repeatable=True, feeds=True)
    await store.append([rated, rated, write("u", "b", kind="impression")])
    events, cursor = await feed(store)
    assert events == [RecentEvent(digest("u"), "a", "rating", 4.5, 8, 9)]
    for start in range(0, 300, 10):
        await store.append([rated, *(write(f"u{n}", str(n)) for n in range(start, start + 10))])
    await store.trim((await store.oldest_logged(1000)).places)
    assert len((await store.recent_events(cursor, 20))[0]) < 150
    events, cursor = await feed(store, cursor, limit=20)
    assert sorted(int(event.item_id) for event in events) == list(range(300))
    assert (await feed(store, cursor))[0] == []


async def test_the_feed_keeps_only_the_newest(store, monkeypatch):
    monkeypatch.setattr(base, "FEED_EVENTS", 320)
    _, cursor = await feed(store)
    for time in range(20):
        await store.append([write(f"u{time}-{n}", "a", time) for n in range(50)])
    for events, _ in [await feed(store), await feed(store, cursor)]:
        times = [event.timestamp for event in events]
        assert 250 < len(times) <= 370
        assert min(times) > 5
        assert times.count(19) == 50


async def test_tallies_add_up_but_for_duplicates(store):
    writes = [write(f"u{n}", "a", event_id=str(n), tallies={"é:n": 1, "sum": 0.25}) for n in range(40)]
    await store.append(writes + writes)
    assert await store.tallies() == {"é:n": 40, "sum": 10}
    await store.drop_tallies(["sum", "absent"])
    assert await store.tallies() == {"é:n": 40}


async def test_an_event_that_was_on_its_way_does_not_outlive_an_erasure(store):
    await store.erase(digest("u"), 10)
    await store.append(
        [write("u", "before", 9), Write(Profile(10, "u", {"age": 30})), write("u", "after", 11)]
    )
    user = await live(store, "u")
    assert (user.history.items, user.features) == (["after"], None)
    assert [entry.item_id for entry in await logged(store)] == ["after"]
    assert [event.item_id for event in (await feed(store))[0]] == ["after"]


async def test_a_late_erasure_spares_what_came_after_it(store):
    await store.append([write("u", "before", 9), write("u", "after", 11)])
    await store.erase_past({digest("u"): 10})
    assert (await live(store, "u")).history.items == ["after"]
    assert [entry.item_id for entry in await logged(store)] == ["after"]
    assert [event.item_id for event in (await feed(store))[0]] == ["after"]


async def test_erasures_at_once_all_reach_a_batch_that_they_share(store):
    users = [user for user in map(str, range(200)) if digest(user)[0] == "a"]
    await store.append([write(user, "a") for user in users])
    await asyncio.gather(*(store.erase(digest(user), 5) for user in users[1:]))
    assert [entry.user_id for entry in await logged(store)] == users[:1]


async def test_many_ids_are_all_remembered_and_no_new_one_is_taken_for_a_repeat(store):
    def shown(n):
        return write(
            f"u{n % 7}", "a", n, event_id=str(n), kind="impression", request=str(n), outcome=("v", IMPRESSION)
        )

    for start in range(0, 3000, 100):
        assert await store.append([shown(n) for n in range(start, start + 100)]) == 100
    assert await store.append([shown(n) for n in range(3000)]) == 0
    assert await store.append([write("stranger", "a", event_id=str(n)) for n in range(3000)]) == 0
    assert await store.outcomes() == {"v": {"shown": 3000, IMPRESSION: 3000}}


async def test_an_id_is_forgotten_in_the_end(store, monkeypatch):
    monkeypatch.setattr(base, "MEMORY_SECONDS", -3600)
    await store.append([write("u", "a", event_id="e")])
    await store.tidy([], [])
    assert await store.append([write("u", "a", event_id="e")]) == 1


async def test_a_store_that_was_not_told_of_the_newest_file_is_not_intact(store):
    await store.begin_refill()
    await store.finish_refill()
    number = 1_800_000_000_000_000_000
    await store.note_archive(0, number)
    await store.note_archive(number, number)
    assert (await store.status([])).intact
    await store.note_archive(number + 1, number + 2)
    assert not (await store.status([])).intact
    assert not (await store.read("v", [digest("u")], [])).intact


async def test_the_first_owner_stays_unless_forced(store):
    first, second = Owner("1", "/a"), Owner("2", "/b")
    assert [await store.claim(first), await store.claim(second)] == [first, first]
    assert await store.claim(second, force=True) == (await store.status([])).owner == second
