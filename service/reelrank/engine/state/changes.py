"""Add events to the tables, and take them out.

Every change takes the user's verdict on the item back, changes their list, and gives the verdict anew from
that list. So the tables depend on which events they hold, and not on how those came.
"""

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Doubles, Mask, Record, kernel
from reelrank.engine.state.counts import SPANS, add_like, decays
from reelrank.engine.state.tables import (
    ENTRIES,
    TAKERS,
    USERS,
    Tables,
    close_gap,
    first_from,
    open_gap,
    room_for,
    slot_of,
)

# Only a user's newest events are held, which bounds both a request's work and one user's part.
MOST_ENTRIES = 1024
# As a taker's `place`.
_LEAVING = -1


@kernel
def _count(counts: Records, totals: Records, entry: Record, sign: float, scratch: Doubles) -> None:
    strength, repeats = sign * max(entry["verdict"], 0.0), sign * entry["is_repeat"]
    add_like(counts[entry["item"]], entry["time"], strength, repeats, scratch)
    add_like(totals[0], entry["time"], strength, repeats, scratch)


@kernel
def _place_among_takers(tables: Tables, item: int, user: int, time: float) -> int:
    """Takers are in the order of time, and then of key."""
    takers, span, wanted = tables.takers, tables.items[item], (time, tables.users[user]["key"])
    low, high = np.int64(span["start"]), np.int64(span["start"] + span["length"])
    while low < high:
        middle = (low + high) // 2
        if (takers[middle]["time"], tables.users[takers[middle]["user"]]["key"]) < wanted:
            low = middle + 1
        else:
            high = middle
    return low  # type: ignore[return-value]


@kernel
def _retract(tables: Tables, user: int, item: int, scratch: Doubles) -> int:
    """Take the verdict out of the counts, and return where the user is among the item's takers, or -1."""
    own = tables.users[user]
    for entry in tables.entries[own["start"] : own["start"] + own["length"]]:
        if entry["item"] == item and entry["stands"]:
            entry["stands"] = False
            _count(tables.counts, tables.totals, entry, -1.0, scratch)
            return _place_among_takers(tables, item, user, entry["time"])
    return -1


@kernel
def _take_back(tables: Tables, user: int, item: int, scratch: Doubles) -> None:
    index = _retract(tables, user, item, scratch)
    if index >= 0:
        close_gap(tables.takers, tables.items[item], index)


@kernel
def _give_verdict(tables: Tables, user: int, item: int, scratch: Doubles) -> None:
    """A rating or a dislike replaces what came before it. A view after a purchase takes nothing back."""
    users, entries, takers = tables.users, tables.entries, tables.takers
    own, last, verdict, first_like = users[user], -1, 0.0, np.inf
    for at in range(own["start"], own["start"] + own["length"]):
        if entries[at]["item"] == item:
            liking, last = entries[at]["liking"], at
            verdict = liking if entries[at]["is_rating"] or liking < 0 else max(liking, verdict)
            first_like = min(first_like, entries[at]["time"]) if liking > 0 else first_like
    if last < 0:
        return
    entry, span = entries[last], tables.items[item]
    entry["stands"], entry["verdict"] = True, verdict
    entry["is_repeat"] = verdict > 0 and first_like < entry["time"]
    _count(tables.counts, tables.totals, entry, 1.0, scratch)
    index = _place_among_takers(tables, item, user, entry["time"])
    taker = takers[open_gap(takers, span, index, tables.used, TAKERS)]
    taker["time"], taker["user"], taker["verdict"] = entry["time"], user, verdict
    taker["place"] = last - own["start"]


@kernel
def add(tables: Tables, events: Records, received: Doubles) -> int:
    """Return how many were added before room ran out. An event that is already held changes nothing."""
    users, entries, used, scratch = tables.users, tables.entries, tables.used, np.empty(SPANS)
    for done in range(len(events)):
        event = events[done]
        item, slot = int(event["item"]), slot_of(tables.directory, users, event["user"])
        if (
            used[USERS] == len(users)
            or used[ENTRIES] + room_for(MOST_ENTRIES) > len(entries)
            or used[TAKERS] + room_for(tables.items[item]["length"]) > len(tables.takers)
        ):
            return done
        if not tables.directory[slot]:
            users[used[USERS]]["key"] = event["user"]
            used[USERS] += 1
            tables.directory[slot] = used[USERS]
        user = np.int64(tables.directory[slot] - 1)
        own = users[user]
        index, end = first_from(entries, own, event["time"]), own["start"] + own["length"]
        # Of one instant, ratings come last, as they do in a history.
        ours = event["time"], item, event["is_rating"], event["liking"], received[done]
        is_held = False
        while index < end:
            other = entries[index]
            theirs = other["time"], other["item"], other["is_rating"], other["liking"], other["received"]
            if theirs >= ours:
                is_held = theirs == ours
                break
            index += 1
        if is_held:
            continue
        _take_back(tables, user, item, scratch)  # type: ignore[arg-type]
        entry = entries[open_gap(entries, own, index, used, ENTRIES)]
        entry["time"], entry["item"], entry["is_rating"], entry["liking"], entry["received"] = ours
        entry["stands"] = False
        _give_verdict(tables, user, item, scratch)  # type: ignore[arg-type]
        tables.born[item] = min(tables.born[item], event["time"])
        if own["length"] > MOST_ENTRIES:
            oldest = int(entries[own["start"]]["item"])
            _take_back(tables, user, oldest, scratch)  # type: ignore[arg-type]
            close_gap(entries, own, np.int64(own["start"]))  # type: ignore[arg-type]
            _give_verdict(tables, user, oldest, scratch)  # type: ignore[arg-type]
    return len(events)


@kernel
def _drop_leaving(tables: Tables, touched: Mask) -> None:
    """In one pass, since closing a gap for each of a flood's users would take minutes."""
    for item in range(len(touched)):
        span, kept = tables.items[item], 0
        if touched[item]:
            for index in range(span["start"], span["start"] + span["length"]):
                tables.takers[span["start"] + kept] = tables.takers[index]
                kept += tables.takers[index]["place"] != _LEAVING
            span["length"] = kept


@kernel
def remove(tables: Tables, erased_at: Doubles, periods: Doubles, horizon: float, fitted_at: float) -> Mask:
    """Take out erased users' events, those of the periods, and live ones up to the horizon. Give their items.

    `erased_at` is by index of user. The log's events count as received at `fitted_at`, but a period goes by
    their own time, since the log does not say when they came.
    """
    touched, scratch = np.zeros(len(tables.items), np.bool_), np.empty(SPANS)
    pairs, count = np.empty((len(tables.takers), 2), np.int64), 0
    for user in range(len(erased_at)):
        own = tables.users[user]
        for index in range(own["start"] + own["length"] - 1, own["start"] - 1, -1):
            entry = tables.entries[index]
            is_live = entry["received"] != fitted_at
            came = entry["received"] if is_live else entry["time"]
            goes = entry["received"] <= erased_at[user] or (is_live and entry["time"] <= horizon)
            for period in range(len(periods)):
                goes |= periods[period, 0] <= came <= periods[period, 1]
            if goes:
                touched[entry["item"]] = True
                taker = _retract(tables, user, int(entry["item"]), scratch)
                if taker >= 0:
                    tables.takers[taker]["place"] = _LEAVING
                    pairs[count, 0], pairs[count, 1], count = user, entry["item"], count + 1
                close_gap(tables.entries, own, index)
    _drop_leaving(tables, touched)
    for user, item in pairs[:count]:
        _give_verdict(tables, user, item, scratch)
    return touched


@kernel
def recount(tables: Tables, touched: Mask, pasts: Records) -> None:
    """Count these items from nothing. Subtracting would leave rounding errors, and the times of what left."""
    counts, scratch = tables.counts, np.empty(SPANS)
    for item in range(len(touched)):
        if touched[item]:
            counts[item]["as_of"] = counts[item]["repeats"] = 0
            for span in range(SPANS):
                counts[item]["likes"][span] = 0 if span else pasts[item]["likes"]
            tables.born[item] = min(pasts[item]["born"], pasts[item]["added"])
    for own in tables.users:
        for index in range(own["start"], own["start"] + own["length"]):
            entry = tables.entries[index]
            if touched[entry["item"]]:
                tables.born[entry["item"]] = min(tables.born[entry["item"]], entry["time"])
                if entry["stands"]:
                    _count(counts, tables.totals, entry, 1.0, scratch)
    _sum_up(counts, tables.totals[0], scratch)


@kernel
def _sum_up(counts: Records, total: Record, scratch: Doubles) -> None:
    total["as_of"] = total["repeats"] = 0
    for span in range(SPANS):
        total["likes"][span] = 0
    for one in counts:
        total["as_of"] = max(total["as_of"], one["as_of"])
    for one in counts:
        if one["likes"][0] > 0:
            decays(total["as_of"] - one["as_of"], scratch)
            total["repeats"] += one["repeats"]
            for span in range(SPANS):
                total["likes"][span] += one["likes"][span] * scratch[span]


@kernel
def live_times(users: Records, entries: Records, fitted_at: float) -> Doubles:
    times, count = np.empty(len(entries)), 0
    for own in users:
        for index in range(own["start"], own["start"] + own["length"]):
            if entries[index]["received"] != fitted_at:
                times[count], count = entries[index]["time"], count + 1
    return times[:count]


@kernel
def indices_of(directory: NDArray[np.int32], users: Records, keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """-1 for a user who has no events here."""
    found = np.empty(len(keys), np.int64)
    for at in range(len(keys)):
        found[at] = directory[slot_of(directory, users, keys[at])] - 1
    return found
