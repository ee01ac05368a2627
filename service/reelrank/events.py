"""The types of event, and what each means for the history and for training.

| Type       | In the history          | In training                                   |
| ---------- | ----------------------- | --------------------------------------------- |
| impression | nothing                 | a non-click, unless another event answers it  |
| click      | an entry without rating | a click                                       |
| rating     | an entry with it        | a rating, and a click from the threshold up   |
"""

from typing import Final, Literal

from reelrank.errors import InputError
from reelrank.features.history import Action
from reelrank.features.schema import Schema

EventType = Literal["impression", "click", "rating"]
IMPRESSION: Final = "impression"
CLICK: Final = "click"
RATING: Final = "rating"
# The liking of a rating at the click threshold.
LEAST_LIKE = 0.7


def enters_history(event_type: str) -> bool:
    return event_type != IMPRESSION


def action_of(event_type: str, rating: float | None) -> Action:
    """An event's third column in a history."""
    return rating if event_type == RATING else None


def check_event(schema: Schema, event_type: str, rating: float | None) -> None:
    if (event_type == RATING) != (rating is not None):
        raise InputError("rating", 'must be given when `type` is "rating", and only then')
    schema.checked_rating(rating)


def liking(schema: Schema, action: Action) -> float:
    """From -1 to 1. A click is 1, and so is the top of the scale; below the threshold it falls from 0."""
    if action is None:
        return 1.0
    if schema.rating_range is None or schema.click_threshold is None:
        # The rating was given under a version that had a scale.
        return 0.0
    (low, high), threshold = schema.rating_range, schema.click_threshold
    if action < threshold:
        return -1.0 if action <= low else (action - threshold) / (threshold - low)
    return 1.0 if action >= high else 1 - (1 - LEAST_LIKE) * (high - action) / (high - threshold)


def is_click(schema: Schema, event_type: str, rating: float | None) -> bool:
    """Whether the event counts for the item, in a version's click rate and as a training label."""
    return enters_history(event_type) and liking(schema, action_of(event_type, rating)) > 0
