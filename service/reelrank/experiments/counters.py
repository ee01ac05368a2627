"""What the store counts for an experiment: sums by side, measure and bucket of users.

A user is always in the same bucket, so buckets serve as clusters, and the counters do not grow with traffic.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from reelrank.errors import ConfigError
from reelrank.events import (
    CLICK,
    PURCHASE,
    RATING,
    RETURN,
    action_of,
    enters_history,
    is_click,
    kind_of,
    liking,
    type_names,
)
from reelrank.experiments.holdout import is_held_out
from reelrank.experiments.lift import Floats
from reelrank.features.schema import Schema
from reelrank.state import OURS, POSITIVE, Experiment
from reelrank.store.records import Event, digest

BUCKETS = 256
# Against another system, an event without a label is on neither side.
CONTROL, TREATMENT, UNLABELLED = 0, 1, 2
# The measure of money: the value of orders, less that of returns.
REVENUE = "revenue"
# Marks a measure of which less is better.
UNWANTED = "-"
# By scenario ("" for none) and measure: a row per side, one for UNLABELLED, and a column per bucket.
Sums = dict[str, dict[str, Floats]]


def revenue_sign(schema: Schema, event_type: str) -> int:
    """1 for an order, -1 for a return, and 0 where a `value` is no income, as a cart's is not."""
    kind = kind_of(schema, event_type)
    # Where the log had no types, a click may be all that a client has to report an order with.
    is_order = kind == PURCHASE or (kind == CLICK and schema.target is None)
    return -1 if kind == RETURN else int(is_order)


def measures(schema: Schema, event: Event) -> dict[str, float]:
    """An event counts for its type, for that type's value, and as a like or as revenue if it is one."""
    if not enters_history(event.type):
        return {event.type: 1}
    disliked = event.type != RATING and liking(schema, action_of(event.type, None)) < 0
    name = UNWANTED * disliked + event.type
    amounts: dict[str, float] = {name: 1, POSITIVE: is_click(schema, event.type, event.rating)}
    # Anyone can send any value with an event key.
    if event.value and not event.public:
        sign = revenue_sign(schema, event.type)
        # A return may be sent with either sign.
        amounts[f"{name}.value"] = value = abs(event.value) if sign < 0 else event.value
        amounts[REVENUE] = sign * value
    return {measure: float(amount) for measure, amount in amounts.items() if amount}


def is_amount(measure: str) -> bool:
    """Whether it sums values. The others count events."""
    return measure == REVENUE or measure.endswith(".value")


def checked_goal(schema: Schema, goal: str) -> str:
    """As the counters spell it. Nothing would ever count towards a misspelt goal, so no harm would show."""
    types = [name for name in type_names(schema).values() if enters_history(name)]
    names = POSITIVE, *types, *(f"{name}.value" for name in types), REVENUE
    goals = {name.casefold(): name for name in names}
    if goal.casefold() not in goals:
        raise ConfigError(f"--goal {goal}: choose from {', '.join(goals.values())}")
    return goals[goal.casefold()]


def _side(experiment: Experiment, event: Event, in_canary: bool) -> int | None:
    if event.variant not in (None, OURS):
        return CONTROL if experiment.kind == "variant" and event.variant == experiment.control else None
    if experiment.kind == "variant":
        return TREATMENT if event.variant or event.request_id else UNLABELLED
    # By user, not by request id, which a purchase seldom carries.
    treated = in_canary if experiment.kind == "canary" else not is_held_out(experiment, event.user_id)
    return TREATMENT if treated else CONTROL


def count(
    experiments: Iterable[Experiment],
    event: Event,
    amounts: Mapping[str, float],
    in_canary: bool,
    scenario: str = "",
) -> dict[str, float]:
    """What to add to which counters. `scenario` must come from a bounded set of names without a "|"."""
    bucket = int(digest(event.user_id), 16) % BUCKETS
    return {
        f"{experiment.id}|{side}|{bucket}|{scenario}|{measure}": amount
        for experiment in experiments
        if (side := _side(experiment, event, in_canary)) is not None
        for measure, amount in amounts.items()
    }


def experiment_of(counter: str) -> str:
    return counter.partition("|")[0]


def sums(experiment: Experiment, counters: Mapping[str, float]) -> Sums:
    """The scenario "" holds all of the traffic."""
    found: Sums = defaultdict(lambda: defaultdict(lambda: np.zeros((3, BUCKETS))))
    for counter, amount in counters.items():
        name, side, bucket, scenario, measure = counter.split("|", 4)
        if name == experiment.id:
            for part in {"", scenario}:
                found[part][measure][int(side), int(bucket)] += amount
    return {scenario: dict(measures) for scenario, measures in found.items()}
