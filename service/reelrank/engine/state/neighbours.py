"""What other users did with a request's items: the votes of like-minded users, and what came next."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Doubles, Floats, Positions, Record, descending, inlined, kernel
from reelrank.engine.state.counts import DAY
from reelrank.engine.state.tables import Tables, first_from

# A request's work is bounded by these, so they trade accuracy against speed.
# The latest takers of the user's items, and of their last few. The items share each number by their weights.
_TAKERS, _FOLLOWERS = 1024, 256
# The most like-minded users, the latest events of each that vote, and the votes of them all.
_NEIGHBOURS, _NEIGHBOUR_ENTRIES, _VOTES = 96, 96, 3072
# The latest fans of a seed, and the events to either side of it that are read of each.
_FANS, _FAN_REACH = 128, 256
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


@inlined
def row_of(item: int, rows: NDArray[np.int32], items: Positions, count: int) -> int:
    """The item's row among the votes. If that is `count`, it is a new one. `rows` is the items' scratch.

    It takes no branch, since the processor would guess half of them wrong. `items` needs one spare place.
    """
    row = rows[item] - 1 + (rows[item] == 0) * (count + 1)
    rows[item], items[count] = row + 1, item
    return row  # type: ignore[no-any-return]


@kernel
def finished(
    rows: NDArray[np.int32], items: Positions, values: Floats, count: int
) -> tuple[Positions, Floats]:
    for row in range(count):
        rows[items[row]] = 0
    return items[:count], values[:count]


@inlined
def _lately(seconds: float, days: float, made_up: float) -> float:
    """An event's weight by its age. It is cheaper than the counts' decay, and makes up for silence alike."""
    fading = days * DAY / (days * DAY + 0.5 * abs(seconds))
    return fading * fading + made_up


@kernel
def _like_minded(tables: Tables, key: int, profile: Records, now: float) -> tuple[Positions, Doubles]:
    users, takers, rows = tables.users, tables.takers, tables.user_scratch
    found, overlap, count = np.empty(_TAKERS + 1, np.int64), np.zeros(_TAKERS), 0
    for own in profile:
        span, likes = tables.items[own["item"]], own["liking"] > 0
        # Sharing a rare item says more than sharing a favourite.
        weight, end = (
            (own["long"] + own["short"] / 4) / math.log(3.0 + span["length"]),
            span["start"] + span["length"],
        )
        for index in range(max(span["start"], end - min(_TAKERS // len(profile), _FOLLOWERS)), end):
            taker = takers[np.uint64(index)]
            row = row_of(np.uint64(taker["user"]), rows, found, count)
            count += row == count
            overlap[row] += (
                weight
                * (1.0 if (taker["verdict"] > 0) == likes else _DISAGREEMENT)
                * _lately(now - taker["time"], 30.0, 0.3)
            )
    for row in range(count):
        rows[found[row]], other = 0, users[found[row]]
        overlap[row] *= (other["key"] != key) / math.sqrt(other["length"] + _SHRINKAGE)
    return found[:count], overlap[:count]


@kernel
def neighbour_votes(
    tables: Tables, key: int, profile: Records, now: float, traffic: Doubles
) -> tuple[Positions, Floats]:
    """User kNN: the share of the most like-minded users who liked each item. See `NEIGHBOUR_COLUMNS`."""
    others, overlap = _like_minded(tables, key, profile, now)
    entries, rows, total, votes = tables.entries, tables.item_scratch, 0.0, 0
    best = descending(overlap, _NEIGHBOURS)
    for rank, at in enumerate(best):
        if votes >= _VOTES:
            best = best[:rank]
            break
        total, votes = (
            total + overlap[at],
            votes + min(tables.users[others[at]]["length"], _NEIGHBOUR_ENTRIES),
        )
    most, count = min(votes, len(rows)), 0
    items, values = np.empty(most + 1, np.int64), np.zeros((most, 4), np.float32)
    month, today = traffic[2, _MONTH], traffic[2, _TODAY]
    for at in best:
        other, weight = tables.users[others[at]], overlap[at] / total
        end = other["start"] + other["length"]
        for index in range(max(other["start"], end - _NEIGHBOUR_ENTRIES), end):
            entry = entries[np.uint64(index)]
            row = row_of(np.uint64(entry["item"]), rows, items, count)
            count += row == count
            vote, own = weight * max(entry["verdict"], 0) * entry["stands"], np.uint64(row)
            values[own, 0] += vote
            values[own, 1] += vote * _lately(now - entry["time"], 16.0, month)
            values[own, 2] += vote * _lately(now - entry["time"], 1.0, today)
            values[own, 3] += weight * (entry["verdict"] < 0) * entry["stands"]
    return finished(rows, items, values, count)


@inlined
def _index_of(entries: Records, user: Record, taker: Record, item: int) -> int:
    index = user["start"] + min(taker["place"], user["length"] - 1)
    if entries[index]["item"] != item or not entries[index]["stands"]:
        index = first_from(entries, user, taker["time"])
        while entries[index]["item"] != item or not entries[index]["stands"]:
            index += 1
    return index  # type: ignore[no-any-return]


@kernel
def sequence_votes(
    tables: Tables, key: int, profile: Records, reach: int, now: float, traffic: Doubles
) -> tuple[Positions, Floats]:
    """What others took within `reach` events of the user's last items. See `SEQUENCE_COLUMNS`."""
    users, entries, takers, rows = tables.users, tables.entries, tables.takers, tables.item_scratch
    most, count = min(2 * _FOLLOWERS * reach, len(rows)), 0
    items, values = np.empty(most + 1, np.int64), np.zeros((most, 6), np.float32)
    for own in profile:
        item, span = own["item"], tables.items[own["item"]]
        end, visited = span["start"] + span["length"], min(span["length"], int(_FOLLOWERS * own["short"]))
        for index in range(end - visited, end):
            taker = takers[index]
            other, time = users[taker["user"]], taker["time"]
            weight = own["short"] / (visited + _SHRINKAGE) * (other["key"] != key)
            weight *= 1 if (taker["verdict"] > 0) == (own["liking"] > 0) else _DISAGREEMENT
            lately = _lately(now - time, 16.0, traffic[2, _MONTH])
            today = _lately(now - time, 1.0, traffic[2, _TODAY])
            anchor = _index_of(entries, other, taker, item)
            for direction in (1, -1):
                near, is_next = weight, own["is_last"] and direction > 0
                edge = other["start"] + other["length"] if direction > 0 else other["start"] - 1
                for step in range(1, min(reach + 1, abs(edge - anchor))):
                    entry = entries[np.uint64(anchor + direction * step)]
                    row = row_of(np.uint64(entry["item"]), rows, items, count)
                    count += row == count
                    is_apart, at = entry["time"] != time, np.uint64(row)
                    vote = near * max(entry["liking"], 0) * (entry["item"] != item)
                    values[at, np.uint64(2 - is_apart * (1 + (direction > 0)))] += vote
                    values[at, 3] += vote * is_apart * is_next
                    values[at, 4] += vote * lately
                    values[at, 5] += vote * today
                    # The order inside a basket means nothing.
                    near *= 1 - is_apart * (1 - _STEP)
    return finished(rows, items, values, count)


@kernel
def co_like_votes(tables: Tables, key: int, seeds: Positions, weights: Floats) -> tuple[Positions, Floats]:
    """The weighted sum, over the seeds, of the cosine between a seed's fans and an item's."""
    users, entries, takers, rows = tables.users, tables.entries, tables.takers, tables.item_scratch
    most = min(len(seeds) * _FANS * 2 * _FAN_REACH, len(rows))
    items, values, count = np.empty(most + 1, np.int64), np.zeros((most, 1), np.float32), 0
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
            last = min(anchor + _FAN_REACH, other["start"] + other["length"])
            for near in range(max(anchor - _FAN_REACH, other["start"]), last):
                entry = entries[near]
                if entry["stands"] and entry["verdict"] > 0 and entry["item"] != seed:
                    row = row_of(entry["item"], rows, items, count)
                    count += row == count
                    both = math.sqrt(fans * max(tables.counts[entry["item"]]["likes"][0], 0.0))
                    values[row, 0] += weight * entry["verdict"] / (both + _SHRINKAGE)
    return finished(rows, items, values, count)
