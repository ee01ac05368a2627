"""Filters, boosts, pins and caps, against a slow and obvious reference."""

import math
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from reelrank.engine.ranking import RankOptions, rank
from reelrank.engine.rules.boost import Boost
from reelrank.engine.rules.pin import Pin
from reelrank.errors import InputError
from reelrank.features.changes import ItemState
from tests.synthetic import EXTRA_GENRES, GENRES

BRANDS, REGIONS = ("Acme", "Bolt", "Crane", "Dune"), ("north", "south", "east")
DAYS = [f"2024-0{month}-15" for month in range(1, 10)]


@pytest.fixture(scope="module")
def items(engine):
    """Every item's values after some changes, kept apart from the catalogue's own account of them."""
    rng, catalogue = random.Random(0), engine.catalogue
    values = {item_id: dict(catalogue.features(at)) for item_id, at in catalogue.positions.items()}
    values |= {f"new-{number}": {} for number in range(20)}
    # Twice, so that values also replace earlier changes.
    for time in (1, 2):
        states = []
        for item_id, own in values.items():
            attributes = {
                "in_stock": rng.choice([True, True, False, None]),
                "margin": rng.choice([None, *range(10)]),
                "brand": rng.choice([None, *BRANDS, *BRANDS[:1] * 6]),
                "regions": rng.sample(REGIONS, rng.randrange(3)) or None,
                "listed": rng.choice([None, *DAYS]),
            }
            patch = {"year": rng.choice([None, 1960, 2030]), "genres": [rng.choice(GENRES)]}
            patch = patch if int(item_id.removeprefix("new-")) % 3 == 0 else {}
            withdrawn = rng.random() < 0.05
            states.append(ItemState(time, item_id, withdrawn=withdrawn, patch=patch, attributes=attributes))
            own.update(attributes | patch, item_id=item_id, withdrawn=withdrawn)
        catalogue.apply(states)
    return values


def listed(value):
    return value if isinstance(value, list) else [] if value is None else [value]


def meets(value, condition):
    if not isinstance(condition, dict):
        return any(one in listed(condition) for one in listed(value))
    if "min" in condition and (value is None or value < condition["min"]):
        return False
    if "max" in condition and (value is None or value > condition["max"]):
        return False
    return "not" not in condition or not meets(value, condition["not"])


def passes(item, conditions):
    return all(meets(item.get(name), condition) for name, condition in (conditions or {}).items())


def eligible(engine, items, context, options):
    """All that may be shown, best first, with the scores and probabilities that they must carry."""
    bare = replace(options, filter={}, scenario_filter=None, boost=(), pin=(), max_per={})
    found = rank(engine, context, replace(bare, k=1000, diversity=0, explore=0, exhaustive=True)).items
    assert not any(items[one.item_id]["withdrawn"] for one in found)
    merits, kept = {}, []
    for one in found:
        item = items[one.item_id]
        if passes(item, options.filter) and passes(item, options.scenario_filter):
            lift = sum(math.log(boost.by) for boost in options.boost if passes(item, boost.filter))
            kept.append(replace(one, score=one.score + lift))
            merits[one.item_id] = lift + (
                math.log(one.probability) if options.order_by == "probability" else one.score
            )
    return sorted(kept, key=lambda one: -merits[one.item_id]), merits


def groups(item, options):
    return [(name, value) for name in options.max_per for value in listed(item.get(name))]


def is_admitted(item, chosen, options):
    counts = Counter(group for one in chosen for group in groups(one, options))
    return all(counts[name, value] < options.max_per[name] for name, value in groups(item, options))


def reference(items, order, options):
    ids = [one.item_id for one in order]
    pins = sorted((at, item_id) for item_id, at in options.pin if item_id in ids and at <= options.k)
    chosen = [items[item_id] for _, item_id in pins]
    for item_id in ids:
        if len(chosen) < options.k and items[item_id] not in chosen:
            chosen += [items[item_id]] * is_admitted(items[item_id], chosen, options)
    result = [item["item_id"] for item in chosen[len(pins) :]]
    for position, item_id in pins:
        result.insert(position - 1, item_id)
    return result


def some_filter(rng, ids, most):
    conditions = {
        "genres": rng.sample(GENRES + EXTRA_GENRES, rng.randint(1, 3)),
        "year": rng.choice([{"min": 1970}, {"max": 2000}, 2030, {"min": 1955, "not": [1960, 2030]}]),
        "in_stock": rng.choice([True, False]),
        "margin": rng.choice([{"min": 3}, {"min": 2, "max": 7}, [1, 2, 3]]),
        "brand": rng.choice(BRANDS),
        "regions": rng.sample(REGIONS, 2),
        "listed": rng.choice([{"min": DAYS[3]}, {"max": DAYS[5]}, DAYS[:4]]),
        "item_id": rng.sample(ids, 60),
    }
    chosen = rng.sample(list(conditions.items()), rng.randint(1, most))
    return {
        name: {"not": one} if rng.random() < 0.4 and "not" not in str(one) else one for name, one in chosen
    }


def some_options(rng, ids):
    def maybe(value, otherwise, chance=0.5):
        return value if rng.random() < chance else otherwise

    k, pins = rng.choice([1, 3, 10, 40]), rng.randrange(4)
    purposes = [{}, {}, {"order_by": "probability"}, {"order_by": "trending"}, {"only_seen": True}]
    purposes += [{"similar_to": rng.sample(ids, 2)}, {"goes_with": rng.sample(ids, 2)}]
    capped = rng.sample(["genres", "year", "brand", "regions", "in_stock", "listed"], rng.randrange(3))
    return RankOptions(
        k,
        candidates=maybe(rng.sample(ids, 70), None, 0.25),
        exclude=maybe(rng.sample(ids, 30), ()),
        filter=maybe(some_filter(rng, ids, 2), {}),
        scenario_filter=maybe(some_filter(rng, ids, 1), None, 0.2),
        boost=[
            Boost(some_filter(rng, ids, 2), rng.choice([0.01, 0.5, 3, 500])) for _ in range(rng.randrange(4))
        ],
        pin=list(map(Pin, rng.sample(ids, pins), rng.sample(range(1, k + 4), pins))),
        max_per={name: rng.randint(1, 4) for name in capped},
        **rng.choice(purposes),
    )


def cases(engine, items, seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        context = engine.stored_context(str(rng.randint(1, 240)))._replace(time=1_700_000_000)
        options = some_options(rng, list(items))
        yield rng, context, options, *eligible(engine, items, context, options)


def check_values(found, order):
    expected = {one.item_id: one for one in order}
    assert len({one.item_id for one in found}) == len(found)
    for one in found:
        assert one.probability == pytest.approx(expected[one.item_id].probability, abs=1e-5)
        assert one.score == pytest.approx(expected[one.item_id].score, abs=1e-3)


def test_any_mix_of_rules_gives_what_the_reference_gives(engine, items):
    exact = 0
    for _, context, options, order, merits in cases(engine, items, 1, 400):
        found = rank(engine, context, options).items
        check_values(found, order)
        ids = [one.item_id for one in found]
        # Rounding may order items of equal merit either way, so the reference takes them as they came.
        for at, item_id in enumerate(ids):
            merits[item_id] += 1e-4 * (1 - at / len(ids))
        if ids == reference(items, order, options):
            exact += 1
        else:
            assert ids == reference(items, sorted(order, key=lambda one: -merits[one.item_id]), options), (
                options
            )
    assert exact > 350


def test_diversity_and_exploration_obey_every_rule(engine, items):
    explored = 0
    for rng, context, plain, order, _ in cases(engine, items, 2, 250):
        options = replace(plain, diversity=rng.choice([0, 0.3, 1]), explore=rng.choice([0, 0.3, 1]))
        found = rank(engine, context, options).items
        check_values(found, order)
        ids, expected = [one.item_id for one in found], reference(items, order, options)
        pins = {item_id: at for item_id, at in options.pin if at <= options.k and item_id in expected}
        assert all(ids.index(item_id) + 1 == at for item_id, at in pins.items() if len(ids) == options.k)
        chosen = [items[item_id] for item_id in pins]
        for item_id in ids:
            if item_id not in pins:
                assert is_admitted(items[item_id], chosen, options), options
                chosen.append(items[item_id])
        left = (items[one.item_id] for one in order if one.item_id not in ids)
        assert len(ids) == options.k or not any(is_admitted(item, chosen, options) for item in left), options
        explored += any(one.explored for one in found)
    assert explored > 30


def ranked(engine, **options):
    return rank(engine, engine.stored_context("1"), RankOptions(**options))


def test_letter_case_matters_only_where_a_value_matches_exactly(engine, items):
    def top(**conditions):
        return {one.item_id for one in ranked(engine, k=1000, filter=conditions).items}

    assert top(GENRES=["comedy"], Brand="ACME") == top(genres="Comedy", brand="Acme") != set()
    a, b = sorted(top(brand="Acme"))[:2]
    engine.catalogue.apply(
        [ItemState(3, a, attributes={"size": "M"}), ItemState(3, b, attributes={"size": "m"})]
    )
    assert (top(size="m"), top(size="M")) == ({b}, {a})


def test_values_that_no_item_has_are_reported(engine, items):
    found = ranked(
        engine,
        filter={"genres": ["Comedy", "Comdy"], "year": {"not": [2030, 1066]}},
        boost=[Boost({"brand": "Acne", "in_stock": True}, 2)],
        pin=[Pin("ghost", 1)],
    )
    assert len(found.items) == 10
    assert [(one.rule, one.value) for one in found.unmatched] == [
        ("filter.genres", "Comdy"),
        ("filter.year", 1066),
        ("boost.0.filter.brand", "Acne"),
        ("pin.0", "ghost"),
    ]


@pytest.mark.parametrize(
    ("options", "field", "problem"),
    [
        ({"filter": {"colour": "red"}}, "filter.colour", "valid names: item_id, year, genres, in_stock"),
        ({"max_per": {"colour": 1}, "candidates": []}, "max_per.colour", "valid names"),
        ({"boost": [Boost({"genres": {"min": 1}}, 2)]}, "boost.0.filter.genres", "numeric"),
        ({"filter": {"margin": {"min": "2024-01-01"}}}, "filter.margin", "numbers"),
        ({"filter": {"listed": {"not": {"min": "soon"}}}}, "filter.listed", "date"),
    ],
)
def test_a_rule_that_cannot_apply_is_refused(engine, items, options, field, problem):
    with pytest.raises(InputError, match=problem) as caught:
        ranked(engine, **options)
    assert caught.value.field == field


def test_explain_names_the_rules_that_moved_an_item(engine, items):
    *_, lifted, pinned = (one.item_id for one in ranked(engine, k=1000).items)
    rules = {"boost": [Boost({"year": 1}, 2), Boost({"item_id": lifted}, 1e9)], "pin": [Pin(pinned, 2)]}
    found = ranked(engine, k=3, explain=True, **rules).items
    assert [(one.item_id, one.rules) for one in found[:2]] == [(lifted, ["boost.1"]), (pinned, ["pin"])]
    assert found[2].rules is None
    capped = ranked(engine, k=4, explain=True, max_per={"genres": 1}).items
    assert (capped[0].rules, capped[-1].rules) == (None, ["max_per"])
