"""What other users did with a request's items: the votes of like-minded users, and what came next."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Doubles, Floats, Positions, highest, kernel
from reelrank.engine.state.counts import DAY
from reelrank.engine.state.tables import Tables, first_from, slot_of

# The work of a request is about the product of these, so they trade accuracy against speed.
# The latest takers of each of the user's items, the most like-minded of them all, and their latest events.
_TAKERS, _NEIGHBOURS, _NEIGHBOUR_ENTRIES = 48, 48, 128
# The latest takers of each of the user's last items, and of a seed.
_FOLLOWERS, _FANS = 96, 128
# How much a taker counts who disagrees with the user about the shared item.
_DISAGREEMENT = 0.3
# How much less an event counts for each step that it lies from the shared item.
_STEP = 0.75
# Added to denominators, so that two items that met once are no perfect match.
_SHRINKAGE = 5.0
# Indices of `counts.HALF_LIVES`.
_MONTH, _TODAY = 2, 4

NEIGHBOUR_COLUMNS = ("liked", "liked_lately", "liked_today", "disliked")
SEQUENCE_COLUMNS = ("after", "before", "together", "after_last", "near_lately", "near_today")


class Votes(NamedTuple):
    """Some items, each once, with a row of values. All other items have 0."""

    items: Positions
    values: Floats


@kernel
def row_of(item: int, rows: NDArray[np.int32], items: Positions, values: Floats, count: int) -> int:
    """The item's row among the votes. If that is `count`, it is a new one. `rows` is the items' scratch."""
    if not rows[item]:
        rows[item], items[count] = count + 1, item
        for column in range(values.shape[1]):
            values[count, column] = 0
    return rows[item] - 1  # type: ignore[no-any-return]


@kernel
def finished(
    rows: NDArray[np.int32], items: Positions, values: Floats, count: int
) -> tuple[Positions, Floats]:
    for row in range(count):
        rows[items[row]] = 0
    return items[:count], values[:count]


@kernel
def _lately(seconds: float, days: float, made_up: float) -> float:
    """An event's weight by its age. It is cheaper than the counts' decay, and makes up for silence alike."""
    fading = days * DAY / (days * DAY + 0.5 * abs(seconds))
    return fading * fading + made_up


@kernel
def _like_minded(tables: Tables, user: int, profile: Records) -> tuple[Positions, Doubles]:
    users, takers, rows = tables.users, tables.takers, tables.user_scratch
    found, overlap = np.empty(len(profile) * _TAKERS, np.int64), np.zeros(len(profile) * _TAKERS)
    count = 0
    for own in profile:
        span = tables.items[own["item"]]
        # Sharing a rare item says more than sharing a favourite.
        weight, end = own["long"] / math.log(3.0 + span["length"]), span["start"] + span["length"]
        for index in range(max(span["start"], end - _TAKERS), end):
            other = takers[index]["user"]
            if not rows[other]:
                found[count], count = other, count + 1
                rows[other] = count
            agrees = (takers[index]["verdict"] > 0) == (own["liking"] > 0)
            overlap[rows[other] - 1] += weight if agrees else weight * _DISAGREEMENT
    for row in range(count):
        rows[found[row]] = 0
        overlap[row] *= (found[row] != user) / math.sqrt(users[found[row]]["length"] + _SHRINKAGE)
    return found[:count], overlap[:count]


@kernel
def neighbour_votes(
    tables: Tables, key: int, profile: Records, now: float, traffic: Doubles
) -> tuple[Positions, Floats]:
    """User kNN: the share of the most like-minded users who liked each item. See `NEIGHBOUR_COLUMNS`."""
    user = np.int64(tables.directory[slot_of(tables.directory, tables.users, key)] - 1)
    others, overlap = _like_minded(tables, user, profile)  # type: ignore[arg-type]
    best, entries, rows = highest(overlap, _NEIGHBOURS), tables.entries, tables.item_scratch
    most = min(len(best) * _NEIGHBOUR_ENTRIES, len(rows))
    items, values, count, total = np.empty(most, np.int64), np.empty((most, 4), np.float32), 0, 0.0
    for at in best:
        total += overlap[at]
    for at in best:
        other, weight = tables.users[others[at]], overlap[at] / total
        end = other["start"] + other["length"]
        for index in range(max(other["start"], end - _NEIGHBOUR_ENTRIES), end):
            entry = entries[index]
            if entry["stands"]:
                row = row_of(entry["item"], rows, items, values, count)
                count += row == count
                if entry["verdict"] > 0:
                    vote = weight * entry["verdict"]
                    values[row, 0] += vote
                    values[row, 1] += vote * _lately(now - entry["time"], 16.0, traffic[1, _MONTH])
                    values[row, 2] += vote * _lately(now - entry["time"], 1.0, traffic[1, _TODAY])
                else:
                    values[row, 3] += weight
    return finished(rows, items, values, count)


@kernel
def _index_of(entries: Records, user: Records, time: float, item: int) -> int:
    index = first_from(entries, user, time)
    while entries[index]["item"] != item:
        index += 1
    return index


@kernel
def sequence_votes(
    tables: Tables, key: int, profile: Records, reach: int, now: float, traffic: Doubles
) -> tuple[Positions, Floats]:
    """What others took within `reach` events of the user's last items. See `SEQUENCE_COLUMNS`."""
    users, entries, takers, rows = tables.users, tables.entries, tables.takers, tables.item_scratch
    most = min(len(profile) * _FOLLOWERS * 2 * reach, len(rows))
    items, values, count = np.empty(most, np.int64), np.empty((most, 6), np.float32), 0
    for own in profile:
        span = tables.items[own["item"]]
        end, visited = span["start"] + span["length"], min(span["length"], _FOLLOWERS)
        for index in range(end - visited if own["short"] else end, end):
            taker = takers[index]
            other, time = users[taker["user"]], taker["time"]
            if other["key"] == key:
                continue
            weight = own["short"] / (visited + _SHRINKAGE)
            weight *= 1 if (taker["verdict"] > 0) == (own["liking"] > 0) else _DISAGREEMENT
            lately, today = (
                _lately(now - time, 16.0, traffic[1, _MONTH]),
                _lately(now - time, 1.0, traffic[1, _TODAY]),
            )
            anchor = _index_of(entries, other, time, own["item"])
            for direction in (-1, 1):
                near = weight
                edge = other["start"] + other["length"] if direction > 0 else other["start"] - 1
                for step in range(1, min(reach + 1, abs(edge - anchor))):
                    entry = entries[anchor + direction * step]
                    is_together = entry["time"] == time
                    if entry["liking"] > 0 and entry["item"] != own["item"]:
                        row = row_of(entry["item"], rows, items, values, count)
                        count += row == count
                        vote = near * entry["liking"]
                        values[row, 2 if is_together else 0 if direction > 0 else 1] += vote
                        values[row, 3] += vote * (own["is_last"] and direction > 0 and not is_together)
                        values[row, 4] += vote * lately
                        values[row, 5] += vote * today
                    # The order inside a basket means nothing.
                    near *= 1 if is_together else _STEP
    return finished(rows, items, values, count)


@kernel
def co_like_votes(tables: Tables, key: int, seeds: Positions, weights: Floats) -> tuple[Positions, Floats]:
    """The weighted sum, over the seeds, of the cosine between a seed's fans and an item's."""
    users, entries, takers, rows = tables.users, tables.entries, tables.takers, tables.item_scratch
    most = min(len(seeds) * _FANS * 4 * _NEIGHBOUR_ENTRIES, len(rows))
    items, values, count = np.empty(most, np.int64), np.empty((most, 1), np.float32), 0
    for at, seed in enumerate(seeds):
        span, fans = tables.items[seed], max(tables.counts[seed]["likes"][0], 0.0)
        end, sampled = span["start"] + span["length"], 0.0
        for index in range(max(span["start"], end - _FANS), end):
            sampled += max(takers[index]["verdict"], 0)
        for index in range(max(span["start"], end - _FANS), end):
            other = users[takers[index]["user"]]
            if takers[index]["verdict"] <= 0 or other["key"] == key:
                continue
            weight = weights[at] * takers[index]["verdict"] * fans / sampled
            anchor = first_from(entries, other, takers[index]["time"])
            last = min(anchor + 2 * _NEIGHBOUR_ENTRIES, other["start"] + other["length"])
            for near in range(max(anchor - 2 * _NEIGHBOUR_ENTRIES, other["start"]), last):
                entry = entries[near]
                if entry["stands"] and entry["verdict"] > 0 and entry["item"] != seed:
                    row = row_of(entry["item"], rows, items, values, count)
                    count += row == count
                    both = math.sqrt(fans * max(tables.counts[entry["item"]]["likes"][0], 0.0))
                    values[row, 0] += weight * entry["verdict"] / (both + _SHRINKAGE)
    return finished(rows, items, values, count)
