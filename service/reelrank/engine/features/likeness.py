"""How like some items an item is, by its content and by who likes both.

A basket, or a visitor's first few ratings, steer the list by it: people expect that at once, and a log shows
only what they chose from what they were shown.
"""

import numpy as np

from reelrank.engine.compiled import Floats, Positions
from reelrank.engine.features.base import Group, fill_votes
from reelrank.engine.index import products
from reelrank.engine.request import Request
from reelrank.engine.state.counts import HOUR
from reelrank.engine.state.neighbours import Votes, co_like_votes

# Steering halves in this time after an event, and has halved for a history of this length.
_HALF_LIFE, _SHORT_HISTORY = 2 * HOUR, 6
_MOST_STEERING, _LEAST_WEIGHT = 8, 0.03
_NOTHING = np.empty(0, np.int64), np.empty(0, np.float32)


def seeds(request: Request) -> tuple[Positions, Floats]:
    """Items and their weights, whose squares add up to under 1: one item speaks nearly as clearly as many."""
    profile, strength = request.profile, 1 / (1 + (len(request.context.history) / _SHORT_HISTORY) ** 3)
    if len(request.seeds):
        profile, strength = profile[profile["short"] > 0], 1
    elif not len(profile) or strength < _LEAST_WEIGHT:
        return _NOTHING
    else:
        profile = profile[:_MOST_STEERING]
    weights = profile["liking"] * np.exp2(-np.abs(request.now - profile["time"]) / _HALF_LIFE)
    weights *= strength / np.sqrt(1 + weights @ weights)
    kept = np.abs(weights) > _LEAST_WEIGHT
    return profile["item"][kept].astype(np.int64), weights[kept].astype(np.float32)


def probe(request: Request) -> Floats:
    content, (items, weights) = request.engine.content, request.once(seeds)
    found: Floats = weights @ content.vectors[items] * content.overall
    return found


def co_likes(request: Request) -> Votes:
    return Votes(
        *co_like_votes(request.engine.catalogue.state.taken.tables, request.user, *request.once(seeds))
    )


def fill(request: Request, positions: Positions, rows: Floats, first: int) -> None:
    if len(request.once(seeds)[0]):
        engine, votes = request.engine, request.once(co_likes)
        rows[:, first] = products(engine.content.vectors, 0, request.once(probe), positions)[:, 0]
        fill_votes(engine.catalogue.state.taken.tables.item_scratch, *votes, 0.0, positions, rows, first + 1)


STEERING = Group({"steering.content": 0.0, "steering.co_likes": 0.0}, fill)
