"""What live events, first ratings and added items do to a ranking."""

import time

import numpy as np
import pytest

from reelrank.digests import digest
from reelrank.engine.engine import Engine
from reelrank.engine.query import Earlier
from reelrank.engine.ranking import RankOptions, rank, similar
from reelrank.engine.state.live import FEW_CHANCES
from reelrank.features.changes import ItemState, RecentEvent
from reelrank.features.history import History
from reelrank.registry import Registry
from tests.synthetic import DAY, GENRES, genre_of

TRENDING = RankOptions(order_by="trending")


@pytest.fixture
def open_engine(home):
    def opened():
        registry = Registry.at(home)
        with registry.fetched(registry.active()) as directory:
            return Engine(directory)

    return opened


@pytest.fixture
def engine(open_engine):
    return open_engine()


def happened(user, item_id, kind="click", rating=None, ago=0):
    return RecentEvent(str(user), item_id, kind, rating, time.time() - ago, time.time())


def top(engine, options, user=None, **asked):
    return [item.item_id for item in rank(engine, engine.stored_context(user, **asked), options).items]


def likes(engine):
    return engine.catalogue.state.likes(slice(engine.catalogue.stranger))


def obscure(engine):
    return engine.catalogue.ids[int(likes(engine).argmin())]


def test_a_quiet_service_trends_by_long_run_popularity(engine):
    found = likes(engine)[engine.catalogue.locate(top(engine, TRENDING))]
    assert found == pytest.approx(np.sort(likes(engine))[::-1][:10], abs=1e-3)


def test_many_users_make_a_trend_that_fades_and_one_loud_user_none(engine):
    item, before = obscure(engine), top(engine, TRENDING)
    engine.observe(happened("loud", item, ago=step * 600) for step in range(1000))
    assert top(engine, TRENDING) == before
    engine.observe(happened(user, item) for user in range(20))
    assert top(engine, TRENDING)[0] == item
    assert top(engine, TRENDING, timestamp=time.time() + 3000 * DAY) == before


def test_a_later_low_rating_takes_a_like_back(engine):
    item, before = obscure(engine), top(engine, TRENDING)
    engine.observe(happened(user, item, "rating", 5, ago=60) for user in range(20))
    assert item in top(engine, TRENDING)
    engine.observe(happened(user, item, "rating", 1) for user in range(20))
    assert top(engine, TRENDING) == before


def test_an_event_that_the_log_holds_is_not_counted_again(engine):
    before = likes(engine)
    (time, item_id, rating), *_ = (one for one in engine.tables.user("1").history.entries() if one[2] == 5)
    engine.observe([RecentEvent(digest("1"), item_id, "rating", rating, time, engine.manifest.as_of - 1)])
    engine.observe([happened(digest("1"), item_id)])
    assert likes(engine) == pytest.approx(before)


def test_erased_users_and_ignored_periods_leave_a_running_engine(engine):
    item, before, logged = obscure(engine), top(engine, TRENDING), likes(engine).sum()
    flood = [happened(user, item) for user in range(100)]
    engine.observe(flood)
    assert top(engine, TRENDING)[0] == item
    engine.forget(dict.fromkeys(map(str, range(50)), time.time()), [(flood[50].received_at, time.time())])
    engine.observe(flood)
    assert top(engine, TRENDING) == before
    engine.forget({digest("1"): time.time()}, [])
    own = sum(max(engine.liking(rating), 0) for rating in engine.tables.user("1").history.ratings)
    assert likes(engine).sum() == pytest.approx(logged - own)


def test_within_gives_a_plain_count_of_users(engine):
    first, second, third = engine.catalogue.ids[100:103]
    engine.observe(happened(user, first, ago=3 * DAY) for user in range(9))
    engine.observe(happened(user, second, ago=step) for user in range(3) for step in range(9))
    engine.observe(happened(user, third, ago=DAY / 2) for user in range(2))
    assert top(engine, RankOptions(2, order_by="trending", within=DAY)) == [second, third]
    assert top(engine, RankOptions(3, order_by="trending", within=7 * DAY)) == [first, second, third]


def test_items_that_a_few_users_take_together_today_become_similar(engine):
    first, second = (engine.catalogue.ids[at] for at in likes(engine).argsort()[:2])
    engine.observe(happened(user, item) for user in range(12) for item in (first, second))
    assert second in [item.item_id for item in similar(engine, first, 10)]
    assert first in [item.item_id for item in similar(engine, second, 10)]


def test_the_latest_verdict_on_an_item_stands(engine):
    def asked(*entries):
        since = History.of((time.time() - 9 + at, "1", action) for at, action in enumerate(entries))
        return rank(engine, engine.stored_context("new", since=since), RankOptions(explain=True)).items

    assert np.mean([genre_of(one.item_id) == genre_of(1) for one in asked(None)]) >= 0.5
    assert not any(genre_of(one.item_id) == genre_of(1) or one.because for one in asked(None, 1.0))


def test_a_view_is_not_seen_and_a_return_takes_a_purchase_back(engine):
    actions = [
        ("1", "purchase"),
        ("2", "view"),
        ("3", "purchase"),
        ("3", "return"),
        ("4", "view"),
        ("4", "purchase"),
    ]
    since = History.of((time.time() - 9 + at, *entry) for at, entry in enumerate(actions))

    def offered(**options):
        return {*top(engine, RankOptions(candidates=list("12345"), **options), "new", since=since)}

    assert offered(only_seen=True) == offered(only_seen=["purchase"]) == {"1", "4"}
    assert offered(only_seen=["view"]) == {"2", "4"}
    assert offered(only_seen=["view"], exclude_seen=["purchase"]) == {"2"}
    assert offered(exclude_seen=True) == {"2", "5"}
    assert offered(exclude_seen=["view"]) == {"1", "3", "5"}


def test_an_order_by_probability_names_that_as_its_cause(engine):
    found = rank(engine, engine.stored_context(None), RankOptions(order_by="probability", explain=True))
    assert {item.why.cause for item in found.items} == {"probability"}


@pytest.mark.parametrize("first", range(1, len(GENRES) + 1), ids=GENRES)
def test_three_ratings_steer_a_newcomer_towards_a_genre_or_away(engine, first):
    def share(rating):
        rated = History.of((time.time() - 9 + n, str(first + n * len(GENRES)), rating) for n in range(3))
        return np.mean(
            [genre_of(one) == genre_of(first) for one in top(engine, RankOptions(), "new", since=rated)]
        )

    assert share(5.0) >= 0.8
    assert share(1.0) <= 0.1


def test_similar_items_share_the_genre_obey_filters_and_keep_the_users_probability(engine):
    assert {genre_of(item.item_id) for item in similar(engine, "1", 5)} == {genre_of(1)}
    context = engine.stored_context("2")
    found = rank(engine, context, RankOptions(similar_to=["1"], filter={"year": {"min": 2000}})).items
    assert len(found) == 10
    assert all(
        engine.catalogue.features(engine.catalogue.positions[one.item_id])["year"] >= 2000 for one in found
    )
    (plain,) = rank(engine, context, RankOptions(candidates=[found[0].item_id])).items
    assert found[0].probability == pytest.approx(plain.probability, abs=1e-5)
    assert rank(engine, context, RankOptions(similar_to=["no such"])).unknown == ["item_id"]


def test_an_added_item_starts_near_the_top_for_its_fans_and_follows_its_events(engine):
    def place(user):
        return top(engine, RankOptions(k=200), user).index("new")

    def score():
        return rank(engine, engine.stored_context("1"), RankOptions(candidates=["new"])).items[0].score

    engine.observe([happened("early", "new", "impression")])
    engine.catalogue.apply([ItemState(time.time(), "new", "New", {"genres": [genre_of(1)], "year": 2000})])
    assert engine.catalogue.state.chances(engine.catalogue.positions["new"]) == 1
    fans, others = ([place(str(user)) for user in range(first, 80, 4)] for first in (1, 2))
    assert np.median(fans) < 15 < 30 < np.median(others)
    untried = score()
    engine.observe(happened(user, "new", "impression") for user in range(FEW_CHANCES))
    shown_in_vain = score()
    assert shown_in_vain < untried
    engine.observe(happened(user, "new") for user in range(FEW_CHANCES))
    assert score() > shown_in_vain
    assert place("1") < 5


def test_explored_places_go_to_untried_items_that_pass_the_filter(engine):
    engine.observe(happened(user, one) for one in engine.catalogue.positions for user in range(FEW_CHANCES))
    added = [ItemState(time.time(), f"new{n}", "New", {"genres": [genre_of(n)]}) for n in range(1, 41)]
    engine.catalogue.apply(added)
    options, drawn = RankOptions(explore=0.2, filter={"genres": [genre_of(1)]}), set()
    for _ in range(20):
        items = rank(engine, engine.stored_context("1"), options).items
        explored = {item.item_id for item in items if item.explored}
        assert (len({item.item_id for item in items}), len(explored)) == (10, 2)
        drawn |= explored
    assert len(drawn) > 2
    assert drawn <= {f"new{n}" for n in range(1, 41, 4)}
    assert not any(item.explored for item in rank(engine, engine.stored_context("1"), RankOptions()).items)


def test_after_a_silence_five_clicks_on_an_obscure_item_leave_others_lists_alone(engine):
    users, item = list(map(str, range(1, 41))), obscure(engine)
    before = [set(top(engine, RankOptions(), user)) for user in users]
    engine.observe(happened(f"visitor {n}", item) for n in range(5))
    after = [set(top(engine, RankOptions(), user)) for user in users]
    assert sum(item in new - old for old, new in zip(before, after, strict=True)) <= 1


def test_a_period_that_is_no_longer_ignored_comes_back(engine):
    before, listed = likes(engine), top(engine, RankOptions(), "1")
    engine.forget({}, [(0, engine.manifest.log_end - 100 * DAY)])
    assert likes(engine).sum() < before.sum() / 2
    engine.forget({}, [])
    assert likes(engine) == pytest.approx(before)
    assert top(engine, RankOptions(), "1") == listed


def test_types_count_in_the_older_part_of_a_long_history_too(engine):
    ids = ["1", "2", "3"]
    earlier = Earlier(engine.catalogue.locate(ids), frozenset(), ids, ["view", "purchase", "purchase"], True)
    context = engine.stored_context("new", since=History([1.0], ["3"], ["return"]))._replace(earlier=earlier)
    for options, expected in (({"only_seen": True}, {"2"}), ({"exclude_seen": True}, {"1"})):
        found = rank(engine, context, RankOptions(candidates=ids, **options)).items
        assert {item.item_id for item in found} == expected
