"""How quickly users come to an item, whatever they make of it, and whether it is of the user's season."""

from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Floats, Positions, kernel, log
from reelrank.engine.features.base import Group, Lists
from reelrank.engine.state.counts import DAY, HOUR
from reelrank.engine.state.tables import Tables

# The time since so many users ago. Unlike a count, it suits a rare item as well as a favourite.
_USERS_AGO = (2, 6, 16)
_SHORTEST, _LONGEST = HOUR / 4, 730 * DAY
# Items that first appeared this far apart are half of one season.
_SEASON = 7 * DAY


@kernel
def _fill(
    tables: Tables,
    profiles: Records,
    own_items: Records,
    spans: Positions,
    items: Positions,
    rows: Floats,
    first: int,
) -> None:
    takers, born = tables.takers, tables.born
    for request, start, end in spans:
        now, trust = profiles[request]["now"], profiles[request]["trust"]
        for row in range(start, end):
            span = tables.items[items[row]]
            for column, ago in enumerate(_USERS_AGO):
                if span["length"] >= ago:
                    since = min(abs(now - takers[span["start"] + span["length"] - ago]["time"]), _LONGEST)
                    rows[row, first + column] = trust * log((_LONGEST + _SHORTEST) / (since + _SHORTEST))
        for own in own_items[request, : profiles[request]["size"]]:
            for row in range(start, end if own["short"] else start):
                gap = abs(born[items[row]] - born[own["item"]])
                rows[row, first + len(_USERS_AGO)] += own["short"] * _SEASON / (_SEASON + gap)


def fill(lists: Lists, first: int) -> None:
    batch = lists.batch
    _fill(
        batch.engine.catalogue.state.taken.tables,
        batch.profiles,
        batch.items,
        lists.spans,
        lists.items,
        lists.rows,
        first,
    )


PACE = Group({**{f"trend.pace_{ago}": 0.0 for ago in _USERS_AGO}, "habits.season": 0.0}, fill)
