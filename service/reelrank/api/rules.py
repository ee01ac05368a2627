"""Boosts and pins as a request states them, and which of them hold at a given time."""

import math
import time
from collections.abc import Sequence
from itertools import combinations
from typing import Self

from pydantic import Field, model_validator
from pydantic_core import PydanticCustomError

from reelrank.api.body import Body
from reelrank.api.values import LIMITS, Condition, Id, Moment, end_of, seconds
from reelrank.engine.rules.boost import Boost
from reelrank.engine.rules.pin import Pin
from reelrank.errors import InputError

MAX_BOOST_CONDITIONS = 16
# Replies name rules by their place in the request, so one that does not hold gives way to one without effect.
_IDLE_BOOST, _BEYOND_ANY_LIST = Boost({"item_id": []}, 1.0), 2**30


class Timed(Body):
    start: Moment | None = Field(None, alias="from", description="It does nothing before this time.")
    until: Moment | None = Field(
        None, description="It does nothing from then on. A day lasts to its end, in UTC."
    )

    @property
    def period(self) -> tuple[float, float]:
        return (
            -math.inf if self.start is None else seconds(self.start),
            math.inf if self.until is None else end_of(self.until),
        )

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> Self:
        start, end = self.period
        if end <= start:
            raise PydanticCustomError("value", "`until` must be later than `from`")
        return self

    def holds(self, at: float | None) -> bool:
        """None means now."""
        start, end = self.period
        return start <= (time.time() if at is None else at) < end


class BoostRule(Timed):
    filter: dict[str, Condition] = Field(min_length=1, max_length=MAX_BOOST_CONDITIONS)
    by: float = Field(ge=1e-9, le=1e9, description="Its logarithm is added to the score. Below 1 it buries.")


class PinRule(Timed):
    item_id: Id
    position: int = Field(ge=1, le=LIMITS.max_k, description="From 1. One beyond `k` has no effect.")


def boosts(rules: Sequence[BoostRule], at: float | None) -> list[Boost]:
    found = [Boost(rule.filter, rule.by) if rule.holds(at) else _IDLE_BOOST for rule in rules]
    while found and found[-1] is _IDLE_BOOST:
        found.pop()
    return found


def pins(rules: Sequence[PinRule], at: float | None) -> list[Pin]:
    for name in Pin._fields:
        periods: dict[object, list[tuple[float, float]]] = {}
        for rule in rules:
            periods.setdefault(getattr(rule, name), []).append(rule.period)
        for rivals in periods.values():
            if any(first[1] > second[0] for first, second in combinations(sorted(rivals), 2)):
                raise InputError("pin", f"two pins have the same {name} at the same time")
    return [
        Pin(rule.item_id, rule.position if rule.holds(at) else _BEYOND_ANY_LIST + place)
        for place, rule in enumerate(rules)
    ]
