"""A catalogue large enough to be searched through the index."""

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.generated import write_log
from reelrank.engine.engine import Engine
from reelrank.engine.index import MOST_SCANNED
from reelrank.engine.ranking import RankOptions, rank, similar
from reelrank.engine.rules.boost import Boost
from reelrank.engine.rules.pin import Pin
from reelrank.features.changes import ItemState
from reelrank.registry import Registry
from tests.harness import run


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    (folder / "config.toml").write_text("[model]\nepochs = 1\n")
    arguments = write_log(folder, rows=15_000, users=500, items=12_000)
    run("reelrank-train", *arguments, config=folder / "config.toml", home=folder / "home")
    return Registry.at(folder / "home")


@pytest.fixture
def engine(registry):
    with registry.fetched(registry.active()) as directory:
        opened = Engine(directory)
    assert opened.catalogue.size > MOST_SCANNED
    return opened


def top(engine, options, user="1"):
    # As of then, no item gets help for being new. That depends on which other new items are in the pool.
    context = engine.stored_context(user, timestamp=engine.manifest.log_end + 1)
    return [item.item_id for item in rank(engine, context, options).items]


def recall(engine, options):
    shares = []
    for user in map(str, range(20)):
        found, exact = top(engine, options, user), top(engine, replace(options, exhaustive=True), user)
        assert len(set(found)) == options.k
        shares.append(len(set(found) & set(exact)) / options.k)
    return np.mean(shares)


@pytest.mark.parametrize(
    "options",
    [
        RankOptions(),
        RankOptions(k=200),
        RankOptions(order_by="probability"),
        RankOptions(filter={"year": {"min": 1980}}),
        RankOptions(filter={"genre": [f"genre-{number}" for number in range(8)]}),
        RankOptions(
            filter={"year": {"min": 1960}}, boost=[Boost({"genre": "genre-3"}, 2)], max_per={"genre": 3}
        ),
        # From the very bottom, in a tier that is small and in one that needs a search of its own.
        RankOptions(boost=[Boost({"item_id": [str(number) for number in range(11_990, 12_000)]}, 1e9)]),
        RankOptions(boost=[Boost({"year": {"min": 1995}}, 1e6), Boost({"genre": "genre-1"}, 1e-6)]),
        RankOptions(k=20, max_per={"genre": 1}, pin=[Pin("11999", 3)]),
    ],
)
def test_the_sources_find_what_scoring_everything_finds(engine, options):
    assert recall(engine, options) >= 0.9


@pytest.mark.parametrize("count", [5, 400, 1000])
def test_pages_stay_full_without_excluded_seen_and_withdrawn_items(engine, count):
    best = top(engine, RankOptions(k=count))
    gone = {*best, *engine.stored_context("1").seen}
    assert len(set(top(engine, RankOptions(exclude=best))) - gone) == 10
    engine.catalogue.apply([ItemState(1, item_id, withdrawn=True) for item_id in best])
    assert len(set(top(engine, RankOptions())) - gone) == 10


def test_new_and_changed_items_are_found_at_once(engine):
    features = {"genre": "a new genre", "year": 2030}
    engine.catalogue.apply([ItemState(1, "new", "New", features), ItemState(1, "7", "Changed", features)])
    assert set(top(engine, RankOptions(filter={"year": {"min": 2030}}))) == {"new", "7"}
    twin = ItemState(2, "twin", "Twin", features)
    engine.catalogue.apply([twin])
    alike = [item.item_id for item in similar(engine, "new", 30)]
    assert {"twin", "7"} <= set(alike)


def test_after_a_feed_the_indexes_have_the_changed_and_the_new_items(engine):
    catalogue = engine.catalogue
    for time, touched in enumerate([catalogue.ids[:12_000:3], catalogue.ids[:12_000:10]], 1):
        patches = {item_id: {"genre": f"genre-{(at + time) % 7}"} for at, item_id in enumerate(touched)}
        twins = [ItemState(time, f"twin-{time}-{n}", "Twin", {"genre": f"genre-1{time}"}) for n in range(11)]
        catalogue.apply(twins)
        catalogue.apply([ItemState(time, item_id, patch=patch) for item_id, patch in patches.items()])
        assert recall(engine, RankOptions()) >= 0.9
        found, exact = (
            top(engine, RankOptions(similar_to=[f"twin-{time}-0"], exhaustive=whole))
            for whole in (False, True)
        )
        assert len(set(found) & set(exact)) >= 8
