"""How like some items an item is, by its content and by who likes both.

A basket, or a visitor's first few ratings, steer the list by it: people expect that at once, and a log shows
only what they chose from what they were shown.
"""

import numpy as np

from reelrank.engine.compiled import Floats, Positions
from reelrank.engine.features.base import Group, each, fill_own_votes
from reelrank.engine.index import products
from reelrank.engine.request import Request
from reelrank.engine.state.counts import HOUR
from reelrank.engine.state.neighbours import co_like_votes
from reelrank.engine.state.votes import Votes

# Steering halves in this time after an event, has halved for a short history, and has ended for a long one.
_HALF_LIFE, _SHORT_HISTORY, _LONG_HISTORY = 2 * HOUR, 6, 20
# In a log, even a disliked item shows an interest in its kind, so a dislike has the ranker against it.
_DISLIKES = 2.0
_MOST_STEERING, _LEAST_WEIGHT = 8, 0.03
_NOTHING = np.empty(0, np.int64), np.empty(0, np.float32)


def seeds(request: Request) -> tuple[Positions, Floats]:
    """Items and their weights, whose squares add up to under 1: one item speaks nearly as clearly as many."""
    length = len(request.context.history.items)
    if len(request.seeds):
        profile, strength = request.profile[request.profile["short"] > 0], 1.0
    elif 0 < length < _LONG_HISTORY:
        profile, strength = request.profile[:_MOST_STEERING], 1 / (1 + (length / _SHORT_HISTORY) ** 3)
    else:
        return _NOTHING
    weights = profile["liking"] * np.exp2(-np.abs(request.now - profile["time"]) / _HALF_LIFE)
    weights *= strength / np.sqrt(1 + weights @ weights)
    weights[weights < 0] *= _DISLIKES
    kept = np.abs(weights) > _LEAST_WEIGHT
    return profile["item"][kept].astype(np.int64), weights[kept].astype(np.float32)


def probe(request: Request) -> Floats:
    content, (items, weights) = request.engine.content, request.once(seeds)
    found: Floats = weights @ content.vectors[items] * content.overall
    return found


def co_likes(request: Request) -> Votes:
    return co_like_votes(request.engine.catalogue.state.taken.tables, request.user, *request.once(seeds))


@each
def fill(request: Request, positions: Positions, rows: Floats, first: int) -> None:
    if len(request.once(seeds)[0]):
        rows[:, first] = products(request.engine.content.vectors, 0, request.once(probe), positions)[:, 0]
        fill_own_votes(request, request.once(co_likes), positions, rows, first + 1)


STEERING = Group({"steering.content": 0.0, "steering.co_likes": 0.0}, fill)
