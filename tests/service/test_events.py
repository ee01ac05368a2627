"""What each type of event means."""

import pytest

from reelrank.errors import InputError
from reelrank.events import check_event, checked_types, is_click, liking, stand_in_ratings, takes_back
from reelrank.features.schema import Schema

STARS = Schema((), "rating", True, 4, (1, 5))
ORDERS = Schema((), "positive", True)
TYPED = Schema((), "click", True, event_weights={"View": 3, "transaction": 5}, target="transaction")


@pytest.mark.parametrize(
    ("action", "expected"), [(None, 1), (5, 1), (4.5, 0.85), (4, 0.7), (3, -1 / 3), (1, -1), (0.5, -1)]
)
def test_liking_runs_from_the_bottom_of_the_scale_to_the_top(action, expected):
    assert liking(STARS, action) == pytest.approx(expected)


def test_a_scale_of_two_values_has_a_like_and_a_dislike():
    thumbs = Schema((), "rating", True, 1, (0, 1))
    assert [liking(thumbs, rating) for rating in (0, 1)] == [-1, 1]


def test_clicks_are_clicks_and_ratings_from_the_threshold_up():
    events = [("impression", None), ("click", None), ("rating", 3.5), ("rating", 4)]
    assert [is_click(STARS, *event) for event in events] == [False, True, False, True]


@pytest.mark.parametrize("schema", [STARS, ORDERS, TYPED])
def test_every_model_takes_a_shops_types_in_their_natural_order(schema):
    names = [check_event(schema, name, None) for name in ("RETURN", "view", "cart", "Purchase")]
    returned, viewed, carted, bought = (liking(schema, name) for name in names)
    assert returned < 0 < viewed <= carted < bought == liking(schema, None) == 1
    assert stand_in_ratings(schema, 5).keys() >= set(names)


def test_a_models_own_weight_holds_in_any_spelling():
    assert liking(TYPED, "view") == liking(TYPED, "View") == pytest.approx(0.6**0.5)


def test_a_purchase_is_also_whatever_stands_for_one_in_the_model():
    assert checked_types(ORDERS, ["Purchase"], "only_seen") == {"purchase", "click"}
    assert checked_types(TYPED, ["purchase", "view"], "only_seen") == {"purchase", "transaction", "view"}
    assert checked_types(STARS, ["purchase"], "only_seen") == {"purchase"}
    for name in ("bought", "impression"):
        with pytest.raises(InputError, match="only_seen"):
            checked_types(ORDERS, [name], "only_seen")


def test_only_an_order_below_zero_takes_a_purchase_back():
    assert takes_back(ORDERS, "click", -1) and takes_back(TYPED, "Transaction", -1)
    assert takes_back(STARS, "purchase", -0.01)
    assert not any(takes_back(TYPED, *event) for event in [("purchase", 0), ("view", -1), ("click", -1)])
