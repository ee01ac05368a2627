"""What the store counts for an experiment: sums by side, measure and bucket of users.

A user is always in the same bucket, so buckets serve as clusters, and the counters do not grow with traffic.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from reelrank.errors import ConfigError
from reelrank.events import RATING, action_of, enters_history, is_click, liking, type_names
from reelrank.experiments.lift import Floats
from reelrank.features.schema import Schema
from reelrank.state import OURS, POSITIVE, Experiment
from reelrank.store.records import Event, digest

BUCKETS = 256
CONTROL, TREATMENT = 0, 1
# Marks a measure of which less is better.
UNWANTED = "-"
# By scenario ("" for none) and measure: a row per side and a column per bucket.
Sums = dict[str, dict[str, Floats]]


def measures(schema: Schema, event: Event) -> dict[str, float]:
    """An event counts for its type, for that type's value, and as a like if it is one."""
    if not enters_history(event.type):
        return {event.type: 1}
    disliked = event.type != RATING and liking(schema, action_of(event.type, None)) < 0
    name = UNWANTED * disliked + event.type
    amounts = {name: 1.0, f"{name}.value": event.value, POSITIVE: is_click(schema, event.type, event.rating)}
    return {measure: float(amount) for measure, amount in amounts.items() if amount}


def checked_goal(schema: Schema, goal: str) -> str:
    """As the counters spell it. Nothing would ever count towards a misspelt goal, so no harm would show."""
    types = [name for name in type_names(schema).values() if enters_history(name)]
    goals = {name.casefold(): name for name in (POSITIVE, *types, *(f"{name}.value" for name in types))}
    if goal.casefold() not in goals:
        raise ConfigError(f"--goal {goal}: choose from {', '.join(goals.values())}")
    return goals[goal.casefold()]


def _side(experiment: Experiment, event: Event, in_canary: bool) -> int | None:
    if experiment.kind == "canary":
        # By user, not by request id, which a purchase seldom carries.
        ours = event.variant in (None, OURS)
        return None if not ours else TREATMENT if in_canary else CONTROL
    if event.variant == experiment.control:
        return CONTROL
    return TREATMENT if event.variant == OURS or (event.request_id and not event.variant) else None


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
    found: Sums = defaultdict(lambda: defaultdict(lambda: np.zeros((2, BUCKETS))))
    for counter, amount in counters.items():
        name, side, bucket, scenario, measure = counter.split("|", 4)
        if name == experiment.id:
            for part in {"", scenario}:
                found[part][measure][int(side), int(bucket)] += amount
    return {scenario: dict(measures) for scenario, measures in found.items()}
