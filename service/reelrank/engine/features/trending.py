"""What a trending list is ordered by: the users who have liked an item of late."""

import numpy as np

from reelrank.engine.compiled import Doubles, Floats, Positions, kernel
from reelrank.engine.features.base import Group, each
from reelrank.engine.request import Request
from reelrank.engine.state.counts import HALF_LIVES
from reelrank.engine.state.tables import Tables, first_from

# Of equally trending items, the one with more likes in the long run comes first.
_TIE_BREAK = 1e-3


@kernel
def _likes_between(tables: Tables, start: float, end: float, items: Positions) -> Doubles:
    found, takers = np.zeros(len(items)), tables.takers
    for row, item in enumerate(items):
        span = tables.items[item]
        for index in range(first_from(takers, span, start), span["start"] + span["length"]):
            found[row] += takers[index]["verdict"] > 0 and takers[index]["time"] <= end
    return found


def likes_of_late(request: Request, positions: Positions) -> Doubles:
    """With `within`, a plain count. Otherwise by the half-life that suits the log."""
    tables, now = request.engine.catalogue.state.taken.tables, request.now
    if within := request.options.within:
        return _likes_between(tables, now - within, now, positions)
    counts, name = tables.counts[positions], request.engine.catalogue.state.trending_half_life
    decays = np.exp2(-np.abs(now - counts["as_of"]) / HALF_LIVES[name])
    # One user makes no trend.
    return np.asarray((counts["likes"][:, list(HALF_LIVES).index(name)] * decays - 1).clip(0))


def recent_likes(request: Request, positions: Positions) -> Doubles:
    """After a silence, the long run makes up for the missing likes."""
    ever = request.engine.catalogue.state.taken.tables.counts[positions]["likes"][:, 0].clip(0)
    recent = likes_of_late(request, positions)
    if not request.options.within:
        span = list(HALF_LIVES).index(request.engine.catalogue.state.trending_half_life)
        recent += ever * request.batch.profiles[request.row]["traffic"][2, span]
    return np.asarray(recent + _TIE_BREAK * np.log(2 + ever))


@each
def fill(request: Request, positions: Positions, rows: Floats, first: int) -> None:
    # A log, so that a boost multiplies the count.
    rows[:, first] = np.log(recent_likes(request, positions))


TRENDING = Group({"trend.recent_likes": 0.0}, fill)
