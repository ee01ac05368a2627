"""A set of events as arrays that kernels can read: by user, by item, and counted.

Each user and each item has a list in time order. The lists lie in one array, each with some room to grow.
A full list moves to the array's end, and a full array is replaced by a larger one without the gaps.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Doubles, Record, inlined, kernel
from reelrank.engine.state.counts import COUNTS

_LIST = [("start", "i4"), ("length", "i4"), ("room", "i4")]
USER = np.dtype([("key", "i8"), *_LIST], align=True)
ITEM = np.dtype(_LIST)
# One of a user's events. The last one for each item `stands`, and holds the `verdict` of them all.
ENTRY = np.dtype(
    [
        *(("time", "f8"), ("received", "f8"), ("item", "i4"), ("liking", "f4"), ("verdict", "f4")),
        *(("is_rating", "?"), ("stands", "?"), ("is_repeat", "?")),
    ],
    align=True,
)
# A user who has had an event with an item, with the time and the verdict of the entry that stands.
# `place` is where that was in their list. It spares a search, unless an earlier event has since come or gone.
TAKER = np.dtype([("time", "f8"), ("user", "i4"), ("verdict", "f4"), ("place", "i4")], align=True)
# Indices of `Tables.used`.
USERS, ENTRIES, TAKERS = range(3)


class Tables(NamedTuple):
    # A hash table from a user's key to 1 more than their index in `users`.
    directory: NDArray[np.int32]
    users: Records
    entries: Records
    items: Records
    takers: Records
    used: NDArray[np.int64]
    counts: Records
    # One record: the sum of `counts`.
    totals: Records
    # Each item's first event.
    born: Doubles
    # A number for each user and for each item. Whoever uses them leaves them zero.
    user_scratch: NDArray[np.int32]
    item_scratch: NDArray[np.int32]


@kernel
def slot_of(directory: NDArray[np.int32], users: Records, key: int) -> int:
    """Where the directory has this user, or would put them."""
    slot = key % len(directory)
    while directory[slot] and users[directory[slot] - 1]["key"] != key:
        slot = (slot + 1) % len(directory)
    return slot


@inlined
def first_from(cells: Records, span: Record, time: float) -> int:
    """The index of a list's first cell that is not before `time`."""
    low, high = np.int64(span["start"]), np.int64(span["start"] + span["length"])
    while low < high:
        middle = (low + high) // 2
        if cells[middle]["time"] < time:
            low = middle + 1
        else:
            high = middle
    return low  # type: ignore[return-value]


@kernel
def room_for(length: int) -> int:
    return length + length // 2 + 2


@kernel
def open_gap(cells: Records, span: Record, index: int, used: NDArray[np.int64], which: int) -> int:
    """Make room for a cell before `index`, and return where that is. The caller has checked `used`."""
    if span["length"] == span["room"]:
        for step in range(span["length"]):
            cells[used[which] + step] = cells[span["start"] + step]
        index += used[which] - span["start"]
        span["start"], span["room"] = used[which], room_for(span["length"])
        used[which] += span["room"]
    for at in range(span["start"] + span["length"], index, -1):
        cells[at] = cells[at - 1]
    span["length"] += 1
    return index


@kernel
def close_gap(cells: Records, span: Record, index: int) -> None:
    span["length"] -= 1
    for at in range(index, span["start"] + span["length"]):
        cells[at] = cells[at + 1]


@kernel
def _pack(spans: Records, cells: Records, packed: Records) -> int:
    end = 0
    for span in spans:
        for step in range(span["length"]):
            packed[end + step] = cells[span["start"] + step]
        span["start"], span["room"] = end, span["length"] + span["length"] // 4
        end += span["room"]
    return end


@kernel
def _enter_users(directory: NDArray[np.int32], users: Records, count: int) -> None:
    for user in range(count):
        directory[slot_of(directory, users, users[user]["key"])] = user + 1


def _padded(array: Records, size: int) -> Records:
    padded = np.zeros(size, array.dtype)
    padded[: len(array)] = array
    return padded


def empty(born: Doubles) -> Tables:
    users, entries, takers = (np.zeros(0, kind) for kind in (USER, ENTRY, TAKER))
    items, counts, totals = np.zeros(len(born), ITEM), np.zeros(len(born), COUNTS), np.zeros(1, COUNTS)
    unused, used = np.zeros(0, np.int32), np.zeros(3, np.int64)
    return repacked(Tables(unused, users, entries, items, takers, used, counts, totals, born, unused, unused))


def repacked(old: Tables, coming: int = 0, born: Doubles | None = None) -> Tables:
    """A copy without gaps or users who have left, with room for `coming` events and for the items of `born`.

    The old tables stay sound for a request that is reading them.
    """
    born = old.born if born is None else born
    staying = old.users["length"][: old.used[USERS]] > 0
    count, length = int(staying.sum()), int(old.users["length"].sum())
    users = _padded(old.users[: len(staying)][staying], 2 * count + coming // 8 + 256)
    items = _padded(old.items, len(born))
    # Packed lists take a quarter more than their length, and then the longest must be able to move.
    entries, takers = (np.zeros(3 * (length + coming) + 4096, kind) for kind in (ENTRY, TAKER))
    used = np.array([count, _pack(users, old.entries, entries), _pack(items, old.takers, takers)])
    renumbered = takers["user"][: used[TAKERS]]
    renumbered[:] = np.append(staying.cumsum() - 1, 0)[renumbered]
    directory = np.zeros(2 * len(users) + 1, np.int32)
    _enter_users(directory, users, count)
    counts = old.counts if len(born) == len(old.counts) else _padded(old.counts, len(born))
    scratch = np.zeros(len(users), np.int32), np.zeros(len(born), np.int32)
    return Tables(directory, users, entries, items, takers, used, counts, old.totals, born, *scratch)
