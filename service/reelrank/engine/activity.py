"""What an operator wants to know of one item: whether it is on offer, and how it has been liked of late."""

import math
from typing import NamedTuple

import numpy as np

from reelrank.engine.catalogue import Catalogue, Item
from reelrank.engine.counts import DAY, HALF_LIVES
from reelrank.errors import NotFoundError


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
    as_of = float(catalogue.counts.records["as_of"].max())
    (likes,) = catalogue.counts.recent_likes(np.array([position]), as_of).tolist()
    # Likes at a steady rate add up to that rate times the half-life over ln 2.
    rates = {
        name: count * math.log(2) * DAY / seconds
        for (name, seconds), count in zip(HALF_LIVES.items(), likes, strict=True)
    }
    return Activity(catalogue.item(position), bool(catalogue.withdrawn[position]), as_of, rates)
