"""For an item that the user has had: how often, how lately, whether it is due, and who takes it again."""

import math

import numpy as np

from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Doubles, Floats, Record, inlined, kernel
from reelrank.engine.features.base import Group, Lists, fill_votes
from reelrank.engine.request import Batch
from reelrank.engine.state.counts import DAY, HOUR, SPANS, decays
from reelrank.engine.state.tables import Tables
from reelrank.engine.state.votes import Votes, close, room, row_of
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
_BASKETS_HALF_LIFE, _LONG_AGO = 6, 730 * DAY
# An item's rate of repeats counts this many more users at the average rate.
_PRIOR_USERS = 10


@inlined
def _summarise(row: Floats, rhythm: Doubles, counts: Record, total: Record, baskets: int, now: float) -> None:
    """From sums over the item's entries to its features."""
    row[6] = min(max(row[1], 0) / (1 + baskets), 1)
    for column in range(1, 6):
        row[column] = math.log(1 + max(row[column], 0))
    first, last, times = rhythm[0], rhythm[1], rhythm[2]
    if last > first:
        # The wait since the last time, over the usual wait.
        row[9] = math.exp(-(math.log(max(now - last, 1) * (times - 1) / (last - first)) ** 2) / 2)
    average = (total["repeats"] + 1) / (total["likes"][0] + 2)
    rate = (counts["repeats"] + _PRIOR_USERS * average) / (counts["likes"][0] + _PRIOR_USERS)
    row[10] = math.log(max(rate / average, 1e-3))


@kernel
def _describe(tables: Tables, entries: Entries, profiles: Records, stranger: int, votes: Votes) -> None:
    (items, values, bounds), count, decay = votes, 0, np.empty(SPANS)
    # The times of each item's first and last entry, and the number of its entries.
    rhythm = np.zeros((len(values), 3))
    for request, profile in enumerate(profiles):
        now, later, baskets, fading = profile["now"], np.inf, 0, 1.0
        for at in range(entries.bounds[request + 1] - 1, entries.bounds[request] - 1, -1):
            time, liking = entries.times[at], entries.actions[at]["liking"]
            if time != later:
                later, baskets, fading = time, baskets + 1, 2.0 ** (-baskets / _BASKETS_HALF_LIFE)
                decays(now - time, decay)
            if entries.positions[at] == stranger:
                continue
            row = row_of(entries.positions[at], tables.item_scratch, items, count)
            if row == count:
                count, rhythm[row, 1] = count + 1, time
                values[row, 0], values[row, 8], values[row, 11] = 1, 1 / baskets, liking
                values[row, 7] = math.log((_LONG_AGO + HOUR) / (min(abs(now - time), _LONG_AGO) + HOUR))
            rhythm[row, 0], rhythm[row, 2] = time, rhythm[row, 2] + 1
            for column, weight in enumerate((1.0, decay[1], decay[2], decay[4], fading)):
                values[row, 1 + column] += liking * weight
        for row in range(bounds[request], count):
            _summarise(values[row], rhythm[row], tables.counts[items[row]], tables.totals[0], baskets, now)
        close(tables.item_scratch, votes, request, count)


def own_items(batch: Batch) -> Votes:
    catalogue, longest = batch.engine.catalogue, int(np.diff(batch.entries.bounds).max())
    tables = catalogue.state.taken.tables
    votes = room(len(batch.profiles), longest, tables.item_scratch, len(_PRIORS))
    _describe(tables, batch.entries, batch.profiles, catalogue.stranger, votes)
    return votes


def fill(lists: Lists, first: int) -> None:
    # A log without repeats would only teach that nobody wants an item again, even who asks for seen items.
    if lists.batch.engine.manifest.is_full_of_repeats:
        fill_votes(lists, lists.batch.once(own_items), first)


REPEATS = Group(_PRIORS, fill)
