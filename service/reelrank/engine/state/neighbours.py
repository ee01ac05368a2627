"""What other users did with a request's items: the votes of like-minded users, and what came next."""

import math

import numpy as np

from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Doubles, Floats, Positions, Record, descending, inlined, kernel
from reelrank.engine.state.counts import DAY
from reelrank.engine.state.tables import Tables, first_from
from reelrank.engine.state.votes import Votes, close, room, row_of

# A request's work is bounded by these, so they trade accuracy against speed.
# The latest takers of the user's items, and of their last few, which share each number among them.
_TAKERS, _FOLLOWERS = 640, 192
# The most like-minded users, the latest events of each that vote, and the votes of them all.
_NEIGHBOURS, _NEIGHBOUR_ENTRIES, _VOTES = 64, 80, 2048
# The events to either side of a shared item that are read: a few of a visit, or a whole basket.
_REACH, _BASKET_REACH = 5, 48
# The latest fans of a seed, and the events to either side of it that are read of each.
_FANS, _FAN_REACH = 128, 256
# How much a taker counts who disagrees with the user about the shared item.
_DISAGREEMENT = 0.3
# How much less an event counts for each step that it lies from the shared item.
_STEP = 0.75
# Added to denominators, so that two items that met once are no perfect match.
_SHRINKAGE = 5.0
# How much a taker of long ago counts, against one of just now, who counts 1 more.
_LONG_AGO = 0.3
# Indices of `counts.HALF_LIVES`.
_MONTH, _TODAY = 2, 4

NEIGHBOUR_COLUMNS = ("liked", "liked_lately")
SEQUENCE_COLUMNS = ("after", "before", "together", "after_last", "near_lately", "near_today")


@inlined
def _lately(seconds: float, days: float, made_up: float) -> float:
    """An event's weight by its age. It is cheaper than the counts' decay, and makes up for silence alike."""
    fading = days * DAY / (days * DAY + 0.5 * abs(seconds))
    return fading * fading + made_up


@inlined
def _like_minded(tables: Tables, profile: Record, items: Records, found: Positions, overlap: Doubles) -> int:
    """Fill in the users who share items with this one, and how much. Return their number."""
    users, takers, scratch, now, count = tables.users, tables.takers, tables.user_scratch, profile["now"], 0
    for own in items:
        span, likes = tables.items[own["item"]], own["liking"] > 0
        # Sharing a rare item says more than sharing a favourite.
        weight = (own["long"] + own["short"] / 4) / math.log(3.0 + span["length"])
        end = span["start"] + span["length"]
        for index in range(max(span["start"], end - min(_TAKERS // len(items), _FOLLOWERS)), end):
            taker = takers[np.uint64(index)]
            row = row_of(taker["user"], scratch, found, count)
            count += row == count
            agreement = _DISAGREEMENT + (1 - _DISAGREEMENT) * ((taker["verdict"] > 0) == likes)
            overlap[np.uint64(row)] += weight * agreement * _lately(now - taker["time"], 30.0, _LONG_AGO)
    for row in range(count):
        scratch[found[row]], other = 0, users[found[row]]
        overlap[row] *= (other["key"] != profile["user"]) / math.sqrt(other["length"] + _SHRINKAGE)
    return count


@kernel
def _vote_by_neighbours(tables: Tables, profiles: Records, all_items: Records, votes: Votes) -> None:
    users, entries, scratch, (items, values, _), count = (
        tables.users,
        tables.entries,
        tables.item_scratch,
        votes,
        0,
    )
    for request, profile in enumerate(profiles):
        others, overlap = np.empty(_TAKERS + 1, np.int64), np.zeros(_TAKERS)
        size = _like_minded(tables, profile, all_items[request, : profile["size"]], others, overlap)
        best, total, cast, heard = descending(overlap[:size], _NEIGHBOURS), 0.0, 0, 0
        while heard < len(best) and cast < _VOTES:
            total, cast = (
                total + overlap[best[heard]],
                cast + min(users[others[best[heard]]]["length"], _NEIGHBOUR_ENTRIES),
            )
            heard += 1
        now, made_up = profile["now"], profile["traffic"][2, _MONTH]
        for at in best[:heard]:
            other, weight = users[others[at]], overlap[at] / total
            end = other["start"] + other["length"]
            for index in range(max(other["start"], end - _NEIGHBOUR_ENTRIES), end):
                entry = entries[np.uint64(index)]
                row = row_of(entry["item"], scratch, items, count)
                count += row == count
                vote = weight * max(entry["verdict"], 0) * entry["stands"]
                values[np.uint64(row), 0] += vote
                values[np.uint64(row), 1] += vote * _lately(now - entry["time"], 16.0, made_up)
        close(scratch, votes, request, count)


def neighbour_votes(tables: Tables, profiles: Records, items: Records) -> Votes:
    """User kNN: the share of the most like-minded users who liked each item. See `NEIGHBOUR_COLUMNS`."""
    votes = room(len(profiles), _VOTES + _NEIGHBOUR_ENTRIES, tables.item_scratch, len(NEIGHBOUR_COLUMNS))
    _vote_by_neighbours(tables, profiles, items, votes)
    return votes


@inlined
def _index_of(entries: Records, user: Record, taker: Record, item: int) -> int:
    index = user["start"] + min(taker["place"], user["length"] - 1)
    if entries[index]["item"] != item or not entries[index]["stands"]:
        index = first_from(entries, user, taker["time"])
        while entries[index]["item"] != item or not entries[index]["stands"]:
            index += 1
    return index  # type: ignore[no-any-return]


@kernel
def _vote_by_sequences(tables: Tables, profiles: Records, all_items: Records, votes: Votes) -> None:
    users, entries, takers, scratch = tables.users, tables.entries, tables.takers, tables.item_scratch
    (items, values, _), count = votes, 0
    for request, profile in enumerate(profiles):
        now, reach = profile["now"], _BASKET_REACH if profile["seeds"] else _REACH
        for own in all_items[request, : profile["size"]]:
            item, span = own["item"], tables.items[own["item"]]
            end, visited = span["start"] + span["length"], min(span["length"], int(_FOLLOWERS * own["short"]))
            for index in range(end - visited, end):
                taker = takers[index]
                other, time = users[taker["user"]], taker["time"]
                weight = own["short"] / (visited + _SHRINKAGE) * (other["key"] != profile["user"])
                weight *= _DISAGREEMENT + (1 - _DISAGREEMENT) * (
                    (taker["verdict"] > 0) == (own["liking"] > 0)
                )
                lately = _lately(now - time, 16.0, profile["traffic"][2, _MONTH])
                today = _lately(now - time, 1.0, profile["traffic"][2, _TODAY])
                anchor = _index_of(entries, other, taker, item)
                for direction in (1, -1):
                    near, is_next = weight, own["is_last"] and direction > 0
                    edge = other["start"] + other["length"] if direction > 0 else other["start"] - 1
                    for step in range(1, min(reach + 1, abs(edge - anchor))):
                        entry = entries[np.uint64(anchor + direction * step)]
                        row = row_of(entry["item"], scratch, items, count)
                        count += row == count
                        is_apart, at = entry["time"] != time, np.uint64(row)
                        vote = near * max(entry["liking"], 0) * (entry["item"] != item)
                        values[at, np.uint64(2 - is_apart * (1 + (direction > 0)))] += vote
                        values[at, 3] += vote * is_apart * is_next
                        values[at, 4] += vote * lately
                        values[at, 5] += vote * today
                        # The order inside a basket means nothing.
                        near *= 1 - is_apart * (1 - _STEP)
        close(scratch, votes, request, count)


def sequence_votes(tables: Tables, profiles: Records, items: Records) -> Votes:
    """What others took just before and after the user's last items. See `SEQUENCE_COLUMNS`."""
    reach = _BASKET_REACH if np.count_nonzero(profiles["seeds"]) else _REACH
    votes = room(len(profiles), 2 * _FOLLOWERS * reach, tables.item_scratch, len(SEQUENCE_COLUMNS))
    _vote_by_sequences(tables, profiles, items, votes)
    return votes


@kernel
def _vote_by_fans(tables: Tables, key: int, seeds: Positions, weights: Floats, votes: Votes) -> None:
    users, entries, takers, scratch = tables.users, tables.entries, tables.takers, tables.item_scratch
    (items, values, _), count = votes, 0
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
                    row = row_of(entry["item"], scratch, items, count)
                    count += row == count
                    both = math.sqrt(fans * max(tables.counts[entry["item"]]["likes"][0], 0.0))
                    values[row, 0] += weight * entry["verdict"] / (both + _SHRINKAGE)
    close(scratch, votes, 0, count)


def co_like_votes(tables: Tables, key: int, seeds: Positions, weights: Floats) -> Votes:
    """For one request: the weighted sum, over the seeds, of the cosine between its fans and an item's."""
    votes = room(1, len(seeds) * _FANS * 2 * _FAN_REACH, tables.item_scratch, 1)
    _vote_by_fans(tables, key, seeds, weights, votes)
    return Votes(votes.items[: votes.bounds[1]], votes.values[: votes.bounds[1]], votes.bounds)
