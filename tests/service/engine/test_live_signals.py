"""What live events, first ratings and added items do to a ranking."""

import random
import time

import numpy as np
import pytest

from reelrank.engine.counts import FEW_CHANCES
from reelrank.engine.engine import Engine
from reelrank.engine.ranking import RankOptions, rank, similar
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


def obscure(engine):
    return engine.catalogue.ids[int(engine.catalogue.popularity[: engine.catalogue.stranger].argmin())]


def test_a_quiet_service_trends_by_long_run_popularity(engine):
    catalogue = engine.catalogue
    likes = catalogue.popularity[catalogue.locate(top(engine, TRENDING))]
    assert likes == pytest.approx(np.sort(catalogue.popularity)[::-1][:10], abs=1e-3)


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


def test_the_counts_do_not_depend_on_order_or_repeats(open_engine):
    rng = random.Random(0)
    events = [
        happened(
            rng.randrange(9), str(rng.randrange(1, 6)), "rating", rng.randrange(1, 6), rng.uniform(0, 9 * DAY)
        )
        for _ in range(200)
    ]
    once, again = open_engine(), open_engine()
    once.observe(events)
    for one in rng.sample(events * 2, 400):
        again.observe([one])
    ours, theirs = (
        engine.catalogue.counts.recent_likes(slice(None), time.time()) for engine in (once, again)
    )
    assert ours.max() > 1
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_an_event_that_the_log_holds_is_not_counted_again(engine):
    before, manifest = engine.catalogue.counts.records.copy(), engine.manifest
    engine.observe([RecentEvent("1", "1", "click", None, manifest.log_end - 1, manifest.as_of - 1)])
    assert np.array_equal(engine.catalogue.counts.records, before)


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
    assert engine.catalogue.counts.chances[engine.catalogue.positions["new"]] == 1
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
