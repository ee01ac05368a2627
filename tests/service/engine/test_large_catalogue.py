"""A catalogue large enough to be searched through the index."""

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.generated import write_log
from reelrank.engine.engine import Engine
from reelrank.engine.index import MOST_SCANNED
from reelrank.engine.ranking import RankOptions, rank, similar
from reelrank.engine.request import requests_of
from reelrank.engine.rules.boost import Boost
from reelrank.engine.rules.pin import Pin
from reelrank.engine.scope import scope_of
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


def ranked(engine, options, user):
    # As of then, no item gets help for being new. That depends on which other new items are in the pool.
    context = engine.stored_context(user, timestamp=engine.manifest.log_end + 1)
    return rank(engine, context, options).items


def top(engine, options, user="1"):
    return [item.item_id for item in ranked(engine, options, user)]


def kept(engine, options):
    """Of the chance that scoring everything puts on a list, the share that the sources' list has.

    This log is sparse and its genres are large, so hundreds of items are nearly as good as the tenth best.
    """
    shares = []
    for user in map(str, range(20)):
        found, exact = (ranked(engine, replace(options, exhaustive=whole), user) for whole in (False, True))
        assert len({item.item_id for item in found}) == options.k
        by = (
            (lambda item: item.probability)
            if options.order_by == "probability"
            else lambda item: np.exp(item.score)
        )
        shares.append(sum(map(by, found)) / sum(map(by, exact)))
    return np.mean(shares)


def test_the_index_finds_what_a_scan_finds(engine):
    scope, first = scope_of(engine.catalogue, RankOptions()), engine.manifest.graphs.fm_width
    requests = requests_of(engine, [(engine.stored_context(str(user)), RankOptions()) for user in range(30)])
    probes = requests[0].batch.vectors[:, first:]
    exact = (probes @ engine.catalogue.shares.vectors[:, first:].T).argsort()[:, -10:]
    found = engine.taste.nearest(probes, scope, 60)[0].reshape(30, -1)
    assert np.mean([np.isin(*pair) for pair in zip(exact, found, strict=True)]) >= 0.95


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
        *(
            RankOptions(order_by=order, boost=[Boost({"year": 1960}, 21), Boost({"genre": "genre-1"}, 20)])
            for order in ("popular", "trending", "probability")
        ),
        RankOptions(k=20, max_per={"genre": 1}, pin=[Pin("11999", 3)]),
    ],
)
def test_the_sources_find_a_list_nearly_as_good_as_scoring_everything_does(engine, options):
    assert kept(engine, options) >= 0.85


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
        assert kept(engine, RankOptions()) >= 0.85
        found, exact = (
            top(engine, RankOptions(similar_to=[f"twin-{time}-0"], exhaustive=whole))
            for whole in (False, True)
        )
        assert len(set(found) & set(exact)) >= 8


def test_an_unlisted_candidate_can_be_pinned_among_very_many(engine):
    candidates = [*engine.catalogue.ids[:900], *(f"unlisted-{number}" for number in range(20))]
    assert top(engine, RankOptions(candidates=candidates, pin=[Pin("unlisted-15", 1)]))[0] == "unlisted-15"
