"""How much an item is liked, now and in the long run, and how that compares with the user's own items."""

import numpy as np

from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Doubles, Floats, Positions, kernel
from reelrank.engine.features.base import Group
from reelrank.engine.request import Request
from reelrank.engine.state.counts import DAY, HALF_LIVES, HOUR, SPANS, decays
from reelrank.engine.state.tables import Tables

# No age counts as more than this, nor does that of an item without events.
_OLD = 730 * DAY
# The columns that are compared with the user's items: the long run, 4 days, and age.
_COMPARED = (0, 3, SPANS)


@kernel
def _describe(
    tables: Tables, pasts: Records, traffic: Doubles, now: float, items: Positions, rows: Floats, first: int
) -> None:
    counts, spans, born, decay = tables.counts, tables.items, tables.born, np.empty(SPANS)
    for row, item in enumerate(items):
        likes, users = counts[item]["likes"], spans[item]["length"] + pasts[item]["users"]
        decays(now - counts[item]["as_of"], decay)
        for span in range(SPANS):
            recent = max(likes[span] * decay[span], 0.0) + (likes[0] + 1) * traffic[1, span]
            rows[row, first + span] = np.log(np.float32(recent / traffic[0, span]))
        age = min(abs(now - born[item]), _OLD) if users else _OLD
        rows[row, first + SPANS] = np.log(np.float32((_OLD + HOUR) / (age + HOUR)))
        rows[row, first + SPANS + 1] = (likes[0] + 2) / (users + 4)
        rows[row, first + SPANS + 2] = 1 / (1 + users)


@kernel
def _fill(
    tables: Tables,
    pasts: Records,
    traffic: Doubles,
    now: float,
    profile: Records,
    items: Positions,
    rows: Floats,
    first: int,
) -> None:
    _describe(tables, pasts, traffic, now, items, rows, first)
    own, theirs = np.empty(len(profile), np.int64), np.empty((len(profile), SPANS + 3), np.float32)
    for at in range(len(profile)):
        own[at] = profile[at]["item"]
    _describe(tables, pasts, traffic, now, own, theirs, np.int64(0))  # type: ignore[arg-type]
    for at, column in enumerate(_COMPARED):
        usual = 0.0
        for entry in range(len(profile)):
            usual += profile[entry]["long"] * theirs[entry, column]
        for row in range(len(items) if len(profile) else 0):
            gap = rows[row, first + column] - usual
            rows[row, first + SPANS + 3 + 2 * at], rows[row, first + SPANS + 4 + 2 * at] = gap, abs(gap)


def fill(request: Request, positions: Positions, rows: Floats, first: int) -> None:
    state = request.engine.catalogue.state
    _fill(
        state.taken.tables, state.pasts, request.traffic, request.now, request.profile, positions, rows, first
    )


COUNTS = Group(
    {
        # The log of the item's share of all likes.
        "popularity.likes": 0.05,
        **{f"trend.{name}": 0.15 for name in list(HALF_LIVES)[1:]},
        "new.age": 0.1,
        "popularity.like_rate": 0.0,
        "popularity.unknown": 0.0,
        # How far it lies above the mean of the user's items, and how far from it.
        **{
            f"habits.{name}_{gap}": 0.0 for name in ("likes", "trend", "age") for gap in ("above", "distance")
        },
    },
    fill,
)
