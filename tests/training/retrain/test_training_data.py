"""What the join makes of the archive."""

import time

import pytest
from msgspec.structs import replace

from reelrank.archive.erasures import record_erasure
from reelrank.errors import ConfigError, RegistryError
from reelrank.features.changes import ItemState
from reelrank.state import Period
from reelrank.store.records import MergedInto, Profile, digest
from reelrank_training.retrain.ignored import ignore, parse_period, read_ignored
from reelrank_training.retrain.training_data import gather, read_sources
from tests.synthetic import DAY, START, write_csv
from tests.training.retrain.installation import logged, read_rows


def labels(rows):
    return sorted((row["item_id"], row["timestamp"], row["rating"], row["clicked"]) for row in rows)


def by_id(table):
    return {row[table.column_names[0]]: row for row in table.to_pylist()}


def shown(item_id, at, **fields):
    return logged("u", item_id, "impression", at=at, **fields)


def test_each_kind_of_event_gets_its_label(site):
    site.log(
        shown(1, 10), logged("u", 2, at=20), logged("u", 3, at=30, rating=4), logged("u", 4, at=5, rating=3)
    )
    assert labels(site.event_rows()) == [
        ("1", 10, None, False),
        ("2", 20, None, True),
        ("3", 30, 4, True),
        ("4", 5, 3, False),
    ]


def test_an_impression_is_a_non_click_unless_it_is_answered(site):
    cases = {
        "in the window": ({}, {"at": 160}),
        "rated low": ({}, {"at": 101, "rating": 1}),
        "same instant": ({}, {"at": 100}),
        "same request, much later": ({"request_id": "a"}, {"at": 9000, "request_id": "a"}),
        "click without request": ({"request_id": "a"}, {"at": 110}),
        "impression without request": ({}, {"at": 110, "request_id": "a"}),
        "too late": ({}, {"at": 161}),
        "clicked before": ({}, {"at": 99}),
        "another request": ({"request_id": "a"}, {"at": 110, "request_id": "b"}),
    }
    site.log(*(ItemState(1, item_id, item_id) for item_id in (*cases, "another user")))
    for item_id, (impression, answer) in cases.items():
        site.log(shown(item_id, 100, **impression), logged("u", item_id, **answer))
    site.log(shown("another user", 100), logged("v", "another user", at=101))
    rows = site.event_rows(click_window=60)
    non_clicks = {row["item_id"] for row in rows if not row["clicked"] and row["rating"] is None}
    assert non_clicks == {"too late", "clicked before", "another request", "another user"}
    assert len(rows) == len(cases) + 1 + len(non_clicks)


def test_a_late_click_takes_back_the_non_click_and_keeps_its_own_time(site):
    site.log(shown(1, 100, request_id="a"))
    assert labels(site.event_rows()) == [("1", 100, None, False)]
    site.log(logged("u", 1, at=500, request_id="a"))
    assert labels(site.event_rows()) == [("1", 500, None, True)]


def test_a_click_takes_the_context_of_its_impression(site):
    tv = {"device": "tv"}
    site.log(shown(1, 100, context=tv, request_id="a"), logged("u", 1, at=9000, request_id="a"))
    site.log(shown(2, 100, context=tv), logged("u", 2, at=101))
    site.log(shown(3, 100, context=tv), logged("u", 3, at=101, context={"device": "phone", "gone": 1}))
    site.log(logged("u", 4, at=101))
    assert [row["context.device"] for row in site.event_rows()] == ["tv", "tv", "phone", None]
    assert site.training_data().prompted[-4:].tolist() == [True, True, True, False]


def test_recent_impressions_wait_and_are_counted(site):
    site.log(replace(shown(1, 1), received_at=time.time() - 7200), shown(2, 2), shown(3, 3), logged("u", 4))
    assert [row["item_id"] for row in site.event_rows(impression_wait=3600)] == ["1", "4"]
    assert "2 impressions of the last 3600 s" in " ".join(
        site.training_data(impression_wait=3600).dataset.notes
    )


def test_a_log_that_cannot_be_archived_is_not_trimmed(site_on_each_store):
    site = site_on_each_store
    site.log(logged("u", 1))
    obstacle = site.home / "models" / "archive"
    obstacle.touch()
    with pytest.raises(RegistryError, match="archive"):
        site.retrain()
    obstacle.unlink()
    assert [row["item_id"] for row in site.event_rows()] == ["1"]


def test_entries_archived_twice_count_once(site_on_each_store):
    site = site_on_each_store
    events = [logged("u", 1, event_id="same"), logged("v", 1, event_id="same"), shown(2, 5)]
    site.log(*events)
    once = site.event_rows()
    site.log(*events, replace(events[0], received_at=time.time(), timestamp=time.time()))
    assert len(once) == 3
    assert site.event_rows() == once


def test_a_rating_off_the_scale_is_left_out_with_a_count(site):
    site.log(logged("u", 1, rating=9), logged("u", 2, rating=5))
    assert [row["item_id"] for row in site.event_rows()] == ["2"]
    assert "left out 1 rating," in " ".join(site.training_data().dataset.notes)


def test_the_latest_profile_and_item_state_replace_the_sources(site):
    before = site.training_data().dataset
    site.log(Profile(20, "1", {"age": 33, "gone": "x"}), Profile(10, "1", {"age": 1, "occupation": "old"}))
    site.log(Profile(10, "new", {"age": "no number", "occupation": "pilot"}), logged("stranger", 1))
    site.log(ItemState(10, "fresh", "Draft"), ItemState(10, "2", withdrawn=True))
    site.log(ItemState(20, "fresh", "Fresh", {"genres": ["Horror"]}), ItemState(10, "3", withdrawn=True))
    site.log(ItemState(20, "3", "Back", {"year": 2001}))
    data = site.training_data()
    users, items = by_id(data.dataset.users), by_id(data.dataset.items)
    assert users["1"] == {"user_id": "1", "user.age": 33, "user.occupation": None}
    assert users["new"] == {"user_id": "new", "user.age": None, "user.occupation": "pilot"}
    assert items["fresh"] == {
        "item_id": "fresh",
        "title": "Fresh",
        "item.year": None,
        "item.genres": ["Horror"],
        "added_at": 10,
    }
    assert (items["3"]["title"], items["3"]["added_at"]) == ("Back", None)
    assert data.withdrawn == ["2"]
    assert items["2"] == by_id(before.items)["2"]
    assert "stranger" in users
    assert list(items) == sorted(items)


def test_patches_are_laid_over_the_sources_and_over_puts(site):
    before = site.training_data().dataset
    site.log(Profile(10, "1", {"age": 33}, "age"), Profile(20, "2", {}, "occupation"))
    site.log(Profile(10, "3", {"age": 1}, "age"), Profile(20, "3", {"occupation": "pilot"}))
    site.log(Profile(10, "new", {"occupation": "pilot"}), Profile(20, "new", {"age": 5}, "age"))
    site.log(ItemState(10, "1", patch={"Year": None, "title": "Renamed"}, attributes={"in_stock": True}))
    site.log(
        ItemState(10, "2", "Put", {"year": 1}, patch={"genres": ["New"]}), ItemState(10, "new", patch={})
    )
    after = site.training_data().dataset
    users, items = by_id(before.users), by_id(before.items)
    users["1"]["user.age"], users["2"]["user.occupation"] = 33, None
    users["3"] |= {"user.age": None, "user.occupation": "pilot"}
    users["new"] = {"user_id": "new", "user.age": 5, "user.occupation": "pilot"}
    items["1"] |= {"title": "Renamed", "item.year": None}
    items["2"] |= {"title": "Put", "item.year": 1, "item.genres": ["New"]}
    items["new"] = {"item_id": "new", "title": "new", "item.year": None, "item.genres": None, "added_at": 10}
    assert (by_id(after.users), by_id(after.items)) == (users, items)


@pytest.mark.parametrize("has_items_file", [True, False])
def test_which_events_can_put_an_item_on_offer(site, has_items_file):
    site.log(*(logged(user, "Visit pills.example", public=True) for user in range(30)))
    site.log(logged("u", "backend"), logged("v", "backend", public=True), logged("u", 1, public=True))
    site.log(logged("u", "put", public=True), ItemState(1, "put", "Put"))
    site.log(logged("u", "withdrawn", public=True), ItemState(1, "withdrawn", withdrawn=True))
    site.archive()
    active = site.registry.manifest(site.registry.active())
    sources = read_sources(site.registry, active)
    if not has_items_file:
        del active.schema.columns["item_id.key"]
        active.recipe["sources"]["items"] = None
    data = gather(site.registry, active, sources, site.settings(), time.time())
    offered = by_id(data.dataset.items).keys() - by_id(sources.items).keys()
    assert offered == ({"put"} if has_items_file else {"put", "backend"})
    assert len(data.dataset.interactions) - data.source_rows == (2 if has_items_file else 4)
    assert f"left out {33 if has_items_file else 31} events about" in " ".join(data.dataset.notes)


def test_an_item_stays_as_new_as_it_is_when_the_items_file_takes_it_in(site, tmp_path):
    path, began = site.with_own_files(tmp_path / "data").files.items, time.time()
    site.log(ItemState(began - 60, "put", "Put"))
    rows = read_rows(path)
    write_csv(path, [*rows, *(rows[0] | {"item_id": name} for name in ("put", "filed"))])
    added = {name: row["added_at"] for name, row in by_id(site.training_data().dataset.items).items()}
    assert (added["put"], added["filed"], added["1"]) == (began - 60, pytest.approx(began, abs=60), None)
    path.touch()
    assert by_id(site.training_data().dataset.items)["filed"]["added_at"] == added["filed"]


def test_a_merged_visitors_rows_are_the_users(site):
    site.log(logged("1", 90, "impression", at=START + 400 * DAY), logged("1", 91, at=START + 500 * DAY))
    site.log(MergedInto(time.time(), "1", into="member", until=START + 450 * DAY))
    site.log(logged("member", 90, at=START + 400 * DAY + 5))
    dataset = site.training_data().dataset
    users = dataset.interactions["user_id"].to_pylist()
    # The 25 rows of the sources, and the click that answers the visitor's impression.
    assert (users.count("member"), users.count("1")) == (26, 1)
    assert "member" in by_id(dataset.users)


def test_an_erased_user_keeps_only_what_came_after(site):
    site.log(logged(1, 5), logged(2, 5), Profile(time.time(), "1", {"age": 50}))
    site.archive()
    site.erase("1")
    site.erase("2")
    site.log(logged(1, 6))
    dataset = site.training_data().dataset
    theirs = [row for row in dataset.interactions.to_pylist() if row["user_id"] in ("1", "2")]
    assert [(row["user_id"], row["item_id"]) for row in theirs] == [("1", "6")]
    assert by_id(dataset.users)["1"]["user.age"] is None
    assert "2" not in by_id(dataset.users)
    assert "left out 2 erased users, with 50 rows" in dataset.notes


def test_an_erasure_holds_before_the_archive_is_purged(site, monkeypatch):
    site.log(logged("u", 5), logged("v", 5))
    site.archive()
    record_erasure(site.registry, digest("u"), time.time())
    monkeypatch.setattr(site, "archive", lambda: None)
    assert [row["user_id"] for row in site.event_rows()] == ["v"]


def test_ignored_periods_add_up_until_they_are_forgotten(site):
    site.log(*(replace(logged("u", hour), received_at=hour * 3600.0) for hour in (1, 2, 3, 4)))
    ignore(site.registry, ["1970-01-01T00:30/1970-01-01T01:00Z"])
    ignore(site.registry, ["1970-01-01T04:30+02:00/1970-01-01T03:30"])
    assert [row["item_id"] for row in site.event_rows()] == ["2", "4"]
    ignore(site.registry, ["none"])
    assert len(site.event_rows()) == 4


@pytest.mark.parametrize("text", ["yesterday", "2026-01-01", "2026-01-02/2026-01-01", "2026-01-01/", "1/2/3"])
def test_a_bad_period_is_refused_and_changes_nothing(site, text):
    with pytest.raises(ConfigError, match="--ignore"):
        ignore(site.registry, ["2026-01-01/2026-01-02", text])
    assert not read_ignored(site.registry)


def test_periods_that_an_earlier_release_stored_still_hold(site):
    site.registry.write("retraining/ignored.json", b'[{"start":1.0,"end":2.0}]')
    ignore(site.registry, ["1970-01-01T00:01/1970-01-01T00:02"])
    assert read_ignored(site.registry) == site.registry.state().ignored == (Period(1, 2), Period(60, 120))
    ignore(site.registry, ["none"])
    assert not read_ignored(site.registry)


def test_a_printed_period_reads_back():
    period = Period(1_800_000_000.25, 1_800_000_060)
    assert parse_period(str(period)) == period


def test_a_window_leaves_out_old_events_and_keeps_old_profiles(site):
    long_ago = time.time() - 40 * DAY
    site.log(
        replace(logged("u", 1), received_at=long_ago), logged("u", 2), Profile(long_ago, "u", {"age": 9})
    )
    assert [row["item_id"] for row in site.event_rows(window_days=30)] == ["2"]
    assert by_id(site.training_data(window_days=30).dataset.users)["u"]["user.age"] == 9
    assert len(site.event_rows()) == 2
