"""What is the same for all of a request's items. It changes how the ranker weighs the other features."""

import math

from reelrank.engine.compiled import Doubles, Floats, Positions, kernel
from reelrank.engine.features.base import Group
from reelrank.engine.request import Request
from reelrank.engine.state.counts import DAY, HOUR
from reelrank.engine.window import Entries

# A longer pause than this ends a visit, and no pause counts as more than a year.
_VISIT_PAUSE, _LONGEST_PAUSE = HOUR, 365 * DAY
_TODAY = 4


@kernel
def _fill(
    entries: Entries, length: int, seeds: int, now: float, traffic: Doubles, rows: Floats, first: int
) -> None:
    times, visits, in_visit, likes, together = entries.times, 0, 0, 0, 0
    for at in range(len(times) - 1, -1, -1):
        visits += abs((times[at + 1] if at + 1 < len(times) else now) - times[at]) > _VISIT_PAUSE
        in_visit += not visits
        likes += entries.actions[at]["liking"] > 0
        together += times[at] == times[-1]
    pause = min(abs(now - times[-1]), _LONGEST_PAUSE) if len(times) else _LONGEST_PAUSE
    values = (
        math.log(1 + length),
        1 / (1 + length),
        math.log(1 + pause),
        math.log(1 + visits),
        math.log(1 + in_visit),
        math.log(1 + together),
        (likes + 1) / (len(times) + 2),
        float(entries.actions[-1]["liking"]) if len(times) else 0.0,
        # It grows with the share of today's usual likes that are missing.
        traffic[2, _TODAY] * traffic[0, 0] / traffic[0, _TODAY],
        math.log(1 + seeds),
    )
    for row in range(len(rows)):
        for column, value in enumerate(values):
            rows[row, first + column] = value


def fill(request: Request, positions: Positions, rows: Floats, first: int) -> None:
    _fill(
        request.entries,
        len(request.context.history),
        len(request.seeds),
        request.now,
        request.traffic,
        rows,
        first,
    )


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
