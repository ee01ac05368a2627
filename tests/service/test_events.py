"""What each type of event means."""

import pytest

from reelrank.events import is_click, liking
from reelrank.features.schema import Schema

STARS = Schema((), "rating", True, 4, (1, 5))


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
