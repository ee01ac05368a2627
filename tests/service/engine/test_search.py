"""Search as a ranking. What matches what is tested in `tests/service/search`."""

import pytest

from reelrank.engine.ranking import RankOptions, rank
from reelrank.engine.rules.boost import Boost
from reelrank.engine.rules.pin import Pin
from reelrank.errors import InputError
from reelrank.features.changes import ItemState
from tests.synthetic import GENRES, genre_of


def ranked(engine, query, user=None, **options):
    return rank(engine, engine.stored_context(user), RankOptions(query=query, **options)).items


def found(*arguments, **options):
    return [item.item_id for item in ranked(*arguments, **options)]


def titled(engine, word):
    catalogue = engine.catalogue
    return {one for one, at in catalogue.positions.items() if word in catalogue.titles[at]}


def test_only_matches_are_listed_and_seen_ones_too(engine):
    assert set(found(engine, "weddings", "1", k=100)) == titled(engine, "Wedding")
    assert found(engine, "xqzzy blorf", "1") == []


def test_taste_orders_equal_matches(engine):
    own = [genre_of(found(engine, "wedding", str(user))[0]) == genre_of(user) for user in range(1, 41)]
    assert sum(own) > 25


def test_an_exact_title_and_an_id_come_first(engine):
    engine.catalogue.apply([ItemState(1, "plain", "River"), ItemState(1, "other", "19")])
    assert found(engine, "river", "1")[0] == "plain"
    assert found(engine, "19", "1")[:2] == ["other", "19"]
    assert [engine.catalogue.ids[at] for at in engine.catalogue.search("19", 2)] == ["19", "other"]


def test_rules_apply(engine):
    weddings, genre = titled(engine, "Wedding"), GENRES[0]
    own = {one for one in weddings if genre_of(one) == genre}
    assert set(found(engine, "wedding", filter={"genres": genre})) == own
    assert set(found(engine, "wedding", boost=[Boost({"genres": genre}, 100)])[: len(own)]) == own
    stranger = min(titled(engine, "Planet"))
    assert found(engine, "wedding", pin=[Pin(stranger, 2)])[1] == stranger
    assert stranger not in found(engine, "wedding", pin=[Pin(stranger, 101)], k=100)
    assert found(engine, "wedding", candidates=[stranger, "unlisted", min(own)]) == [min(own)]
    for options in ({"diversity": 0.5}, {"explore": 0.5}, {"max_per": {"genres": 1}}):
        assert set() < set(found(engine, "wedding", "1", **options)) <= weddings


def test_pages_boosts_and_caps_reach_past_the_best_matches(engine):
    mugs = [ItemState(1, f"mug-{at}", f"Mug no{at}", attributes={"last": at >= 198}) for at in range(200)]
    engine.catalogue.apply(mugs)
    pages = []
    for _ in range(21):
        pages += found(engine, "mug", "1", exclude=pages)
    assert sorted(pages) == sorted(mug.item_id for mug in mugs)
    assert set(found(engine, "mug", boost=[Boost({"last": True}, 100)])[:2]) == {"mug-198", "mug-199"}
    assert len(found(engine, "mug", max_per={"last": 2})) == 4


def test_a_reason_names_the_words_and_its_terms_add_up(engine):
    item = ranked(engine, "the weding", "1", explain=True)[0]
    assert (item.why.cause, item.why.matched) == ("search", ["wedding"])
    assert sum(item.why.terms.values()) == pytest.approx(item.score, abs=1e-3)
    assert max(item.why.terms, key=item.why.terms.get) == "search"


@pytest.mark.parametrize("options", [{"similar_to": ["1"]}, {"goes_with": ["1"]}, {"order_by": "trending"}])
def test_a_query_goes_with_no_other_purpose(options):
    with pytest.raises(InputError, match="query"):
        RankOptions(query="wedding", **options)
    assert RankOptions(query=" ", **options).query is None
