"""The types of event, and what each means for the history and for training.

| Type       | In the history          | In training                                                  |
| ---------- | ----------------------- | ------------------------------------------------------------ |
| impression | nothing                 | a non-click, unless another event answers it                 |
| click      | an entry without rating | a like                                                       |
| rating     | an entry with it        | a like from the threshold up; it replaces an earlier rating  |
| any other  | an entry with its name  | a like or a dislike, by its weight in the version's schema   |

Every model takes a shop's view, cart, purchase and return, with default weights where it has none.
"""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Final

from reelrank.errors import InputError
from reelrank.features.history import Action
from reelrank.features.schema import Schema

IMPRESSION: Final = "impression"
CLICK: Final = "click"
RATING: Final = "rating"
BUILT_IN = (IMPRESSION, CLICK, RATING)
VIEW: Final = "view"
CART: Final = "cart"
PURCHASE: Final = "purchase"
RETURN: Final = "return"
# Default weights, as shares of the heaviest type's.
SHOP_TYPES = {VIEW: 0.1, CART: 0.4, PURCHASE: 1.0, RETURN: -0.5}
# The liking of a rating at the click threshold.
LEAST_LIKE = 0.7


def enters_history(event_type: str) -> bool:
    return event_type != IMPRESSION


def action_of(event_type: str, rating: float | None) -> Action:
    """An event's third column in a history."""
    return rating if event_type in BUILT_IN else event_type


def type_and_rating(action: Action) -> tuple[str, float | None]:
    """The inverse of `action_of`."""
    if action is None or isinstance(action, str):
        return action or CLICK, None
    return RATING, action


def event_weights(schema: Schema) -> dict[str, float]:
    """The schema's own, and defaults for the shop's types that it lacks."""
    own = {name.casefold(): weight for name, weight in schema.event_weights.items()}
    heaviest = max((weight for weight in own.values() if weight > 0), default=1.0)
    defaults = {name: share * heaviest for name, share in SHOP_TYPES.items() if name not in own}
    # Whatever the log made of a view, putting the item in the cart says no less.
    if CART in defaults:
        defaults[CART] = max(defaults[CART], own.get(VIEW, 0))
    return schema.event_weights | defaults


def kind_of(schema: Schema, action: Action) -> str:
    """The folded name of an action's type, and "purchase" for whatever stands for one in this model.

    That is the target of a log with types, and a click where the log held only choices, such as orders.
    """
    name = type_and_rating(action)[0].casefold()
    chosen = schema.target or (CLICK if schema.feedback == "positive" else PURCHASE)
    return PURCHASE if name == chosen.casefold() and name not in SHOP_TYPES else name


def type_names(schema: Schema) -> dict[str, str]:
    """The valid types by their folded names. Case does not matter, as with a feature's name."""
    return {name.casefold(): name for name in (*BUILT_IN, *event_weights(schema))}


def _spelt(schema: Schema, event_type: str, field: str) -> str:
    valid = type_names(schema)
    if event_type.casefold() not in valid:
        raise InputError(
            field,
            f"no such type; valid types: {', '.join(valid.values())}. To add one, give it a weight "
            "under [events] in the config, or log it in the data's type column, and fit again",
        )
    return valid[event_type.casefold()]


def checked_types(schema: Schema, names: Iterable[str], field: str) -> frozenset[str]:
    """The folded types of history entry that a request means by these names."""
    asked = {_spelt(schema, name, field).casefold() for name in names}
    if IMPRESSION in asked:
        raise InputError(field, "an impression is not part of a history; `rotate` leaves out what was shown")
    return frozenset(asked | {name for name in type_names(schema) if kind_of(schema, name) in asked})


def takes_back(schema: Schema, event_type: str, value: float | None) -> bool:
    """Whether this is an order of less than nothing, which is how many shops log a return."""
    return value is not None and value < 0 and kind_of(schema, event_type) == PURCHASE


def check_event(schema: Schema, event_type: str, rating: float | None) -> str:
    """The type as the schema spells it."""
    if event_type not in BUILT_IN and event_type not in schema.event_weights:
        event_type = _spelt(schema, event_type, "type")
    if (event_type == RATING) != (rating is not None):
        raise InputError("rating", 'must be given when `type` is "rating", and only then')
    schema.checked_rating(rating)
    return event_type


def session_action(schema: Schema, event_type: str | None, rating: float | None) -> Action:
    """For an entry of a request's own history, which need not name its type."""
    event_type = check_event(schema, event_type or type_and_rating(rating)[0], rating)
    if not enters_history(event_type):
        raise InputError("type", "an impression is not part of a history")
    return action_of(event_type, rating)


def liking(schema: Schema, action: Action) -> float:
    """From -1 to 1. It is 0 for a type or a scale that only another version has.

    A click is 1, unless it has a weight. So is the top of the scale; below the threshold it falls from 0.
    """
    if action is None or isinstance(action, str):
        name, weights = action or CLICK, schema.event_weights
        if action is not None and name not in weights:
            # A shop's type with its default weight, or a type as an earlier version spelt it.
            name, weights = name.casefold(), {own.casefold(): w for own, w in event_weights(schema).items()}
        weight = weights.get(name)
        if not weight:
            return float(action is None and weight is None)
        # Weights span orders of magnitude, and a visitor who has only viewed must still be heard.
        strongest = max(*weights.values(), abs(weight))
        return math.copysign(math.sqrt(abs(weight) / strongest), weight)
    if schema.rating_range is None or schema.click_threshold is None:
        return 0.0
    (low, high), threshold = schema.rating_range, schema.click_threshold
    if action < threshold:
        return -1.0 if action <= low else (action - threshold) / (threshold - low)
    return 1.0 if action >= high else 1 - (1 - LEAST_LIKE) * (high - action) / (high - threshold)


def is_click(schema: Schema, event_type: str, rating: float | None) -> bool:
    """Whether the event counts for the item in a version's click rate."""
    return enters_history(event_type) and liking(schema, action_of(event_type, rating)) > 0


def stand_in_ratings(schema: Schema, click_rating: float) -> dict[str | None, float]:
    """What the models read for an entry without a rating. Without a scale, that is its liking."""
    neutral, lowest = schema.click_threshold or 0.0, schema.rating_range[0] if schema.rating_range else -1.0
    likings = {action: liking(schema, action) for action in (None, *SHOP_TYPES, *schema.event_weights)}
    return {
        action: neutral + liked * (click_rating - neutral if liked > 0 else neutral - lowest)
        for action, liked in likings.items()
    }


def probability_meaning(schema: Schema) -> str:
    """What `probability` is the chance of. Retraining keeps it."""
    if schema.feedback == "rating":
        return f"a rating of {schema.click_threshold:g} or more, if the user rates the item"
    if schema.feedback == "positive":
        return "the user choosing this item and not a random one"
    if schema.target is None:
        return "a click, if the user is shown the item"
    reached = "is shown the item" if IMPRESSION in schema.event_weights else "has any event with the item"
    return f'an event of type "{schema.target}", if the user {reached}'


def likings(schema: Schema) -> Callable[[Action], float]:
    """`liking` under one schema, at the cost of a lookup."""
    return lru_cache(1024)(partial(liking, schema))
