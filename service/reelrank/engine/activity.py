"""What an operator wants to know of one item: whether it is on offer, and how it has been liked of late."""

import math
from typing import NamedTuple

import numpy as np

from reelrank.engine.catalogue import Catalogue, Item
from reelrank.engine.state.counts import DAY, HOUR
from reelrank.errors import NotFoundError

_HALF_LIVES = {"1h": HOUR, "6h": 6 * HOUR, "1d": DAY, "4d": 4 * DAY, "16d": 16 * DAY, "64d": 64 * DAY}


class Activity(NamedTuple):
    item: Item
    withdrawn: bool
    # The catalogue's latest like, and not the present, by which an old log would have faded to nothing.
    as_of: float
    # By half-life.
    likes_per_day: dict[str, float]


def activity(catalogue: Catalogue, item_id: str) -> Activity:
    position = catalogue.positions.get(item_id)
    if position is None:
        raise NotFoundError("no such item")
    tables = catalogue.state.taken.tables
    as_of, (start, length, _) = float(tables.totals[0]["as_of"]), tables.items[position].tolist()
    takers = tables.takers[start : start + length]
    likes, ages = takers["verdict"].clip(0), (as_of - takers["time"]).clip(0)
    # Likes at a steady rate add up to that rate times the half-life over ln 2.
    rates = {
        name: float(likes @ np.exp2(-ages / seconds)) * math.log(2) * DAY / seconds
        for name, seconds in _HALF_LIVES.items()
    }
    return Activity(catalogue.item(position), bool(catalogue.withdrawn[position]), as_of, rates)
