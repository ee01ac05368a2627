"""A catalogue large enough to be searched through the index."""

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.generated import write_log
from reelrank.engine.engine import Engine
from reelrank.engine.ranking import RankOptions, rank, similar
from reelrank.engine.reindexing import Reindexer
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
    assert opened.index
    return opened


def top(engine, options, user="1"):
    return [item.item_id for item in rank(engine, engine.stored_context(user), options).items]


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
def test_the_index_finds_what_scoring_everything_finds(engine, options):
    shares = []
    for user in map(str, range(30)):
        found, exact = top(engine, options, user), top(engine, replace(options, exhaustive=True), user)
        assert len(set(found)) == options.k
        shares.append(len(set(found) & set(exact)) / options.k)
    assert np.mean(shares) >= 0.95


@pytest.mark.parametrize("count", [5, 400, 1000])
def test_pages_stay_full_without_excluded_seen_and_withdrawn_items(engine, count):
    best = top(engine, RankOptions(k=count))
    gone = {*best, *engine.stored_context("1").seen}
    assert len(set(top(engine, RankOptions(exclude=best))) - gone) == 10
    engine.catalogue.apply([ItemState(1, item_id, withdrawn=True) for item_id in best])
    assert len(set(top(engine, RankOptions())) - gone) == 10


def test_new_and_changed_items_are_found_though_the_index_lacks_them(engine):
    features = {"genre": "genre-3", "year": 2030}
    engine.catalogue.apply([ItemState(1, "new", "New", features), ItemState(1, "7", "Changed", features)])
    assert set(top(engine, RankOptions(filter={"year": {"min": 2030}}))) == {"new", "7"}
    twin = ItemState(2, "twin", "Twin", features)
    engine.catalogue.apply([twin])
    alike = [item.item_id for item in similar(engine, "new", 30)]
    assert {"twin", "7"} <= set(alike)
    assert alike == top(engine, RankOptions(30, similar_to=["new"], exhaustive=True), None)


def test_after_a_feed_the_index_has_the_changed_and_the_new_items(engine):
    catalogue, reindexer = engine.catalogue, Reindexer()

    def recall(**options):
        lists = (
            [set(top(engine, RankOptions(exhaustive=whole, **options), str(user))) for whole in (False, True)]
            for user in range(20)
        )
        return np.mean([len(found & exact) / 10 for found, exact in lists])

    # The first update makes every key again, and a later one only those that changed.
    for time, touched in enumerate([catalogue.ids[:12_000], catalogue.ids[:12_000:10]], 1):
        patches = {item_id: {"genre": f"genre-{(at + time) % 7}"} for at, item_id in enumerate(touched)}
        catalogue.apply(
            [ItemState(time, f"twin-{time}-{n}", "Twin", {"genre": f"genre-1{time}"}) for n in range(11)]
        )
        catalogue.apply([ItemState(time, item_id, patch=patch) for item_id, patch in patches.items()])
        assert len(catalogue.changed) == 256
        changes = dict(catalogue.unindexed)
        engine.index = reindexer.updated(engine, list(changes), catalogue.size)
        catalogue.apply([ItemState(time, f"late-{time}", "Late")])
        catalogue.note_indexed(changes)
        assert [catalogue.ids[at] for at in catalogue.changed] == [f"late-{time}"]
        assert recall() >= 0.95
        assert all(one.item_id.startswith(f"twin-{time}") for one in similar(engine, f"twin-{time}-0", 10))


def test_a_change_that_the_version_already_holds_leaves_the_item_in_the_index(engine):
    item = engine.catalogue.item(0)
    engine.catalogue.apply([ItemState(1, item.item_id, item.title, item.features)])
    assert len(engine.catalogue.changed) == 0
