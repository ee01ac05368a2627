"""What is the same for all of a request's items. It changes how the ranker weighs the other features."""

import math

from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Floats, Positions, kernel
from reelrank.engine.features.base import Group, Lists
from reelrank.engine.state.counts import DAY, HOUR
from reelrank.engine.window import Entries

# A longer pause than this ends a visit, and no pause counts as more than a year.
_VISIT_PAUSE, _LONGEST_PAUSE = HOUR, 365.0 * DAY
_TODAY = 4


@kernel
def _fill(entries: Entries, profiles: Records, spans: Positions, rows: Floats, first: int) -> None:
    for request, start, end in spans:
        profile, newest = profiles[request], entries.bounds[request + 1] - 1
        count, later, pause = newest + 1 - entries.bounds[request], profile["now"], _LONGEST_PAUSE
        visits, in_visit, likes, together, last_liking = 0, 0, 0, 0, 0.0
        if count:
            pause = min(abs(later - entries.times[newest]), pause)
            last_liking = entries.actions[newest]["liking"]
        for at in range(newest, newest - count, -1):
            visits, later = visits + (abs(later - entries.times[at]) > _VISIT_PAUSE), entries.times[at]
            in_visit += not visits
            likes += entries.actions[at]["liking"] > 0
            together += later == entries.times[newest]
        traffic = profile["traffic"]
        values = (
            math.log(1 + profile["length"]),
            1 / (1 + profile["length"]),
            math.log(1 + pause),
            math.log(1 + visits),
            math.log(1 + in_visit),
            math.log(1 + together),
            (likes + 1) / (count + 2),
            last_liking,
            # It grows with the share of today's usual likes that are missing.
            traffic[2, _TODAY] * traffic[0, 0] / traffic[0, _TODAY],
            math.log(1 + profile["seeds"]),
        )
        for column, value in enumerate(values):
            for row in range(start, end):
                rows[row, first + column] = value


def fill(lists: Lists, first: int) -> None:
    _fill(lists.batch.entries, lists.batch.profiles, lists.spans, lists.rows, first)


_NAMES = (
    "events",
    "newness",
    "pause",
    "visits",
    "in_visit",
    "last_basket",
    "like_rate",
    "last_liking",
    "silence",
    "seeds",
)
USER = Group({f"base.{name}": 0.0 for name in _NAMES}, fill)
