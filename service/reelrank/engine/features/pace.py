"""How quickly users come to an item, whatever they make of it, and whether it is of the user's season."""

import numpy as np

from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Floats, Positions, kernel
from reelrank.engine.features.base import Group
from reelrank.engine.request import Request
from reelrank.engine.state.counts import DAY, HOUR
from reelrank.engine.state.tables import Tables

# The time since so many users ago. Unlike a count, it suits a rare item as well as a favourite.
_USERS_AGO = (2, 6, 16)
_SHORTEST, _LONGEST = HOUR / 4, 730 * DAY
# Items that first appeared this far apart are half of one season.
_SEASON = 7 * DAY


@kernel
def _fill(tables: Tables, now: float, profile: Records, items: Positions, rows: Floats, first: int) -> None:
    takers, born = tables.takers, tables.born
    for row, item in enumerate(items):
        span = tables.items[item]
        for column, ago in enumerate(_USERS_AGO):
            if span["length"] >= ago:
                since = min(abs(now - takers[span["start"] + span["length"] - ago]["time"]), _LONGEST)
                rows[row, first + column] = np.log(np.float32((_LONGEST + _SHORTEST) / (since + _SHORTEST)))
    for own in profile:
        for row, item in enumerate(items if own["short"] else items[:0]):
            rows[row, first + 3] += own["short"] * _SEASON / (_SEASON + abs(born[item] - born[own["item"]]))


def fill(request: Request, positions: Positions, rows: Floats, first: int) -> None:
    _fill(request.engine.catalogue.state.taken.tables, request.now, request.profile, positions, rows, first)


PACE = Group({**{f"trend.pace_{ago}": 0.0 for ago in _USERS_AGO}, "habits.season": 0.0}, fill)
