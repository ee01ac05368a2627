"""For an item that the user has had: how often, how lately, whether it is due, and who takes it again."""

import math

import numpy as np

from reelrank.engine.compiled import Floats, Positions, kernel
from reelrank.engine.features.base import Group, fill_votes
from reelrank.engine.request import Request
from reelrank.engine.state.counts import DAY, HOUR, SPANS, decays
from reelrank.engine.state.neighbours import Votes, finished, row_of
from reelrank.engine.state.tables import Tables
from reelrank.engine.window import Entries

_PRIORS = {
    "repeats.had": 0.8,
    "repeats.times": 0.4,
    "repeats.64d": 0.25,
    "repeats.16d": 0.0,
    "repeats.1d": 0.0,
    "repeats.last_baskets": 0.4,
    "repeats.share_of_baskets": 2.0,
    "repeats.time_since": 0.0,
    "repeats.baskets_since": 0.0,
    "repeats.due": 0.5,
    "repeats.by_anyone": 0.25,
    "repeats.last_liking": 0.8,
}
_COLUMNS = len(_PRIORS)
_BASKETS_HALF_LIFE = 6
# An item's rate of repeats counts this many more users at the average rate.
_PRIOR_USERS = 10


@kernel
def _own_items(tables: Tables, entries: Entries, stranger: int, now: float) -> tuple[Positions, Floats]:
    size, rows, decay = len(entries.times), tables.item_scratch, np.empty(SPANS)
    items, values, count, baskets = np.empty(size + 1, np.int64), np.zeros((size, _COLUMNS), np.float32), 0, 0
    # The times of each item's first and last entry, and the number of its entries.
    rhythm, fading = np.zeros((size, 3)), 1.0
    for at in range(size - 1, -1, -1):
        time, liking = entries.times[at], entries.actions[at]["liking"]
        if at == size - 1 or time != entries.times[at + 1]:
            baskets, fading = baskets + 1, 2.0 ** (-baskets / _BASKETS_HALF_LIFE)
            decays(now - time, decay)
        if entries.positions[at] == stranger:
            continue
        row = row_of(entries.positions[at], rows, items, count)
        if row == count:
            count, rhythm[row, 1] = count + 1, time
            values[row, 0], values[row, 11] = 1, liking
            values[row, 7] = math.log((730 * DAY + HOUR) / (min(abs(now - time), 730 * DAY) + HOUR))
            values[row, 8] = 1 / baskets
        rhythm[row, 0], rhythm[row, 2] = time, rhythm[row, 2] + 1
        for column, weight in enumerate((1.0, decay[1], decay[2], decay[4], fading)):
            values[row, 1 + column] += liking * weight
    total = tables.totals[0]
    average = (total["repeats"] + 1) / (total["likes"][0] + 2)
    for row in range(count):
        values[row, 6] = min(max(values[row, 1], 0) / (1 + baskets), 1)
        for column in range(1, 6):
            values[row, column] = math.log(1 + max(values[row, column], 0))
        first, last, counts = rhythm[row, 0], rhythm[row, 1], tables.counts[items[row]]
        if last > first:
            wait = max(now - last, 1) * (rhythm[row, 2] - 1) / (last - first)
            values[row, 9] = math.exp(-(math.log(wait) ** 2) / 2)
        rate = (counts["repeats"] + _PRIOR_USERS * average) / (counts["likes"][0] + _PRIOR_USERS)
        values[row, 10] = math.log(max(rate / average, 1e-3))
    return finished(rows, items, values, count)


def own_items(request: Request) -> Votes:
    catalogue = request.engine.catalogue
    return Votes(*_own_items(catalogue.state.taken.tables, request.entries, catalogue.stranger, request.now))


def fill(request: Request, positions: Positions, rows: Floats, first: int) -> None:
    # A log without repeats would only teach that nobody wants an item again, even who asks for seen items.
    if request.engine.manifest.is_full_of_repeats:
        own = request.once(own_items)
        fill_votes(
            request.engine.catalogue.state.taken.tables.item_scratch, *own, 0.0, positions, rows, first
        )


REPEATS = Group(_PRIORS, fill)
