"""How much an item is liked, now and in the long run, and how that compares with the user's own items."""

import numpy as np

from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Doubles, Floats, Positions, Record, inlined, kernel, log
from reelrank.engine.features.base import Group, Lists
from reelrank.engine.state.counts import DAY, HALF_LIVES, HOUR, SPANS, decays
from reelrank.engine.state.tables import Tables

# No age counts as more than this, nor does that of an item without events.
_OLD = 730 * DAY
# The columns that are compared with the user's items: the long run, 4 days, and age.
_COMPARED = (0, 3, SPANS)


@inlined
def _describe(
    tables: Tables, pasts: Records, profile: Record, item: int, decay: Doubles, row: Floats
) -> None:
    counts, traffic, now = tables.counts[item], profile["traffic"], profile["now"]
    likes, users = counts["likes"], tables.items[item]["length"] + pasts[item]["users"]
    decays(now - counts["as_of"], decay)
    for span in range(SPANS):
        recent = max(likes[span] * decay[span], 0.0) + (likes[0] + 1) * traffic[1, span]
        row[span] = log(recent / traffic[0, span])
    age = min(abs(now - tables.born[item]), _OLD) if users else _OLD
    row[SPANS] = log((_OLD + HOUR) / (age + HOUR))
    row[SPANS + 1], row[SPANS + 2] = (likes[0] + 2) / (users + 4), 1 / (1 + users)


@kernel
def _fill(
    tables: Tables,
    pasts: Records,
    profiles: Records,
    own_items: Records,
    spans: Positions,
    items: Positions,
    rows: Floats,
    first: int,
) -> None:
    decay, theirs = np.empty(SPANS), np.empty(SPANS + 3, np.float32)
    for request, start, end in spans:
        profile, usual = profiles[request], np.zeros(len(_COMPARED))
        for own in own_items[request, : profile["size"]]:
            _describe(tables, pasts, profile, own["item"], decay, theirs)
            for at in range(len(_COMPARED)):
                usual[at] += own["long"] * theirs[_COMPARED[at]]
        for index in range(start, end):
            row = rows[index, first:]
            _describe(tables, pasts, profile, items[index], decay, row)
            for at in range(len(_COMPARED) if profile["size"] else 0):
                gap = row[_COMPARED[at]] - usual[at]
                row[SPANS + 3 + 2 * at], row[SPANS + 4 + 2 * at] = gap, abs(gap)


def fill(lists: Lists, first: int) -> None:
    batch, state = lists.batch, lists.batch.engine.catalogue.state
    _fill(
        state.taken.tables,
        state.pasts,
        batch.profiles,
        batch.items,
        lists.spans,
        lists.items,
        lists.rows,
        first,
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
