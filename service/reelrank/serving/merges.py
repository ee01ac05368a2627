"""Give a visitor's history to the user who they turn out to be."""

import math
from bisect import bisect_left
from collections.abc import Iterable

from reelrank.bundle.tables import decode_user
from reelrank.engine.engine import Engine
from reelrank.errors import InputError, StoreError
from reelrank.features.history import History
from reelrank.store.base import Store, Write
from reelrank.store.records import LiveUser, MergedFrom, MergedInto, decode_live, digest


async def _read(store: Store, users: list[str]) -> list[tuple[LiveUser, bytes | None]]:
    """Each user's whole record, and what they were shown."""
    reading, found = await store.read("", users, ()), []
    if not reading.intact:
        raise StoreError("the store is refilling, so earlier merges could be missed")
    for user, packed, shown in zip(users, reading.live, reading.shown, strict=True):
        live = decode_live(packed) if packed else LiveUser()
        found.append(
            (decode_live(await store.read_whole(user) or live.frame()) if live.split_at else live, shown)
        )
    return found


async def _with_visitors(store: Store, users: Iterable[str], found: dict[str, None]) -> None:
    if new := [user for user in dict.fromkeys(users) if user not in found]:
        found |= dict.fromkeys(new)
        records = await _read(store, new)
        await _with_visitors(
            store, (visitor for live, _ in records for visitor in live.visitors or ()), found
        )


async def with_visitors(store: Store, user: str) -> list[str]:
    """The user's digest, then those of the visitors who were merged into them, directly or not."""
    found: dict[str, None] = {}
    await _with_visitors(store, [user], found)
    return list(found)


def _history(engine: Engine, visitor_id: str, live: LiveUser) -> History:
    """All of it, with what earlier merges gave away."""
    trained = engine.tables.packed_user(visitor_id) if live.erased_at < engine.manifest.as_of else None
    return decode_user(trained).history.merged(live.history) if trained else live.history


async def merge(
    store: Store, engine: Engine, user_id: str, visitor_id: str, now: float, latest: float
) -> int:
    """Return how many entries the user gains. An entry that is dated after `latest` stays the visitor's.

    The visitor's record keeps what it gave, and hides it. So a repeat can finish a merge that failed
    half-way, and can fetch an event that came late.
    """
    user, visitor = digest(user_id), digest(visitor_id)
    if user == visitor:
        raise InputError("from", "must be another id than the user's own")
    (theirs, shown), (own, _) = await _read(store, [visitor, user])
    if own.merged_into and user in await with_visitors(store, visitor):
        raise InputError("from", "this user's history was given to that one, and cannot go back")
    history = _history(engine, visitor_id, theirs)
    past = theirs.merged_into or []
    after_past = (math.nextafter(time, math.inf) for time, _ in past)
    until = max([now, *after_past, *(time for time in history.times if time <= latest)])
    # An entry goes to the first merge that reaches its time, so a shared device's users stay apart.
    merges = [*past, (until, user)]
    given = History.of(
        entry
        for entry in history.entries()
        if entry[0] <= until and merges[bisect_left(merges, (entry[0],))][1] == user
    )
    gained = History.of(set(own.history.merged(given).entries()) - set(own.history.entries()))
    earlier = [time for time, owner in past if owner == user]
    is_linked = bool(earlier) and visitor in (own.visitors or ())
    if is_linked and not gained and all(time <= earlier[-1] for time in given.times[-1:]):
        return 0
    if not given and (past or not shown):
        return 0
    if shown and not past:
        await store.restore_shown({user: shown})
    gives = MergedInto(now, visitor_id, user_id, until)
    await store.append([Write(gives), Write(MergedFrom(now, user_id, visitor, until, gained))])
    return len(gained)
