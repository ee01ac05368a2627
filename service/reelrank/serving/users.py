"""Fetch users and vocabulary entries for a request."""

import math
from bisect import bisect_left, bisect_right
from collections import OrderedDict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import Struct, msgpack
from msgspec.structs import replace

from reelrank.bundle.tables import UserRecord, decode_user
from reelrank.engine.engine import Engine
from reelrank.engine.query import Earlier
from reelrank.errors import StoreError
from reelrank.features.changes import patched
from reelrank.store import shown
from reelrank.store.base import Reading, Store
from reelrank.store.records import RECENT_ENTRIES, Erasures, LiveUser, cut, decode_live, digest

_CACHED_TOKENS = 100_000
_CACHED_PAST_BYTES, _BYTES_PER_ID = 64 * 2**20, 100
# Of records as they are stored. Decoded, they take about six times as much.
_CACHED_USER_BYTES, _BYTES_PER_USER = 4 * 2**20, 200

Rows = dict[str, int | None]


class Shown(Mapping[str, tuple[list[str], list[float]]]):
    """By user: the items that they were shown lately, newest first, and when. Decoded only when asked for."""

    def __init__(self) -> None:
        self.records: dict[str, bytes] = {}

    def __getitem__(self, user_id: str) -> tuple[list[str], list[float]]:
        return shown.decode(self.records[user_id])

    def __iter__(self) -> Iterator[str]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)


class Found(NamedTuple):
    # None for a user of whom nothing is known. Requests share the records, so none may change them.
    users: dict[str, UserRecord | None]
    rows: Rows
    # Whether what the store was told about these users may be missing.
    degraded: bool
    # For the users whose record holds only the newest part of their history.
    earlier: dict[str, Earlier]
    shown: Shown


class _Past(NamedTuple):
    """What is older than a long history's newest entries. It stays the same while its stamp does."""

    stamp: object
    # The trained record, less that part.
    trained: bytes | None
    earlier: Earlier


class _Decoded(Struct, gc=False):
    """A user as last read. A visit makes many requests, and comparing bytes costs less than decoding them."""

    live: bytes | None
    changes: LiveUser | None
    trained: bytes | None
    record: UserRecord | None

    @property
    def size(self) -> int:
        return len(self.live or b"") + len(self.trained or b"") + _BYTES_PER_USER


class _Cache:
    """Of one version. Its vocabulary never changes, so that needs a bound and no invalidation."""

    def __init__(self) -> None:
        self.rows: Rows = {}
        self.pasts: dict[str, _Past] = {}
        self.users: OrderedDict[str, _Decoded] = OrderedDict()
        self._past_bytes = self._user_bytes = 0

    def keep_user(self, user_id: str, user: _Decoded) -> None:
        if former := self.users.pop(user_id, None):
            self._user_bytes -= former.size
        self.users[user_id] = user
        self._user_bytes += user.size
        while self._user_bytes > _CACHED_USER_BYTES:
            self._user_bytes -= self.users.popitem(last=False)[1].size

    def keep(self, user_id: str, past: _Past) -> None:
        if self._past_bytes > _CACHED_PAST_BYTES:
            self.pasts, self._past_bytes = {}, 0
        self.pasts[user_id] = past
        positions, unlisted, items, *_ = past.earlier
        self._past_bytes += (
            len(past.trained or b"") + positions.nbytes + _BYTES_PER_ID * (len(unlisted) + len(items) + 5)
        )


def _stamp(engine: Engine, changes: LiveUser | None) -> object:
    changes = changes or LiveUser()
    return changes.split_at, changes.erased_at, changes.merged_into, engine.catalogue.size


def _past(engine: Engine, trained: bytes | None, changes: LiveUser | None, whole: UserRecord) -> _Past:
    older, newest = cut(whole.history, -RECENT_ENTRIES)
    if trained and newest:
        record = decode_user(trained)
        start = max(bisect_left(record.history.times, newest.times[0]), len(record.history) - RECENT_ENTRIES)
        trained = msgpack.encode(replace(record, history=cut(record.history, start)[1]))
    items, listed = set(older.items), engine.catalogue.positions
    positions = np.array([listed[item_id] for item_id in items if item_id in listed], np.int64)
    unlisted = frozenset(item_id for item_id in items if item_id not in listed)
    pairs = list(dict.fromkeys(zip(older.items[::-1], older.ratings[::-1], strict=True)))[::-1]
    ids, actions = [item_id for item_id, _ in pairs], [action for _, action in pairs]
    has_types = any(isinstance(action, str) for action in actions)
    return _Past(_stamp(engine, changes), trained, Earlier(positions, unlisted, ids, actions, has_types))


def combine(engine: Engine, trained: bytes | None, changes: LiveUser | None) -> UserRecord | None:
    """A user as the version knows them, brought up to date."""
    record = decode_user(trained) if trained else None
    if changes is None:
        return record
    if changes.erased_at >= engine.manifest.as_of:
        record = None
    if record is None and changes.features is None and not changes.history and not changes.patches:
        return None
    record = record or UserRecord()
    if changes.features is not None:
        record.features = engine.schema.salvage("user", changes.features)
    if changes.patches:
        patch = {name: value for name, (_, value) in changes.patches.items()}
        record.features = patched(engine.schema, "user", record.features, patch)
    record.history = record.history.merged(changes.history)
    if changes.merged_into:
        # What was given to another user is gone from this one, and so is the taste learned from it.
        later = cut(record.history, bisect_right(record.history.times, changes.merged_into[-1][0]))[1]
        return UserRecord(features=record.features, history=later) if later or record.features else None
    return record


class UserLoader:
    def __init__(self, store: Store, erasures: Erasures | None = None) -> None:
        """`erasures` hold even while the store is down, or has lost them."""
        self._store, self._erasures = store, {} if erasures is None else erasures
        self._caches: WeakKeyDictionary[Engine, _Cache] = WeakKeyDictionary()

    async def fetch(
        self, engine: Engine, user_ids: Sequence[str], tokens: Collection[str], as_of: float = math.inf
    ) -> Found:
        """One round trip, and another for a long history that this worker has not met as it now is.

        What the store lacks of the version comes from its bundle. A history is whole if `as_of` lies in it.
        """
        cache = self._caches.get(engine)
        if cache is None or len(cache.rows) > _CACHED_TOKENS:
            cache = self._caches[engine] = _Cache()
        missing = [token for token in tokens if token not in cache.rows]
        found = Found({}, cache.rows, False, {}, Shown())
        if not user_ids and not missing:
            return found
        users = list(map(digest, user_ids))
        try:
            reading = await self._store.read(engine.version, users, missing)
        except StoreError:
            reading = Reading([None] * len(users), [None] * len(users), intact=not user_ids)
        if missing:
            cache.rows.update(
                engine.tables.rows(missing)
                if reading.rows is None
                else zip(missing, reading.rows, strict=True)
            )
        intact = reading.intact
        for at, (user_id, live) in enumerate(zip(user_ids, reading.live, strict=True)):
            last, past = cache.users.get(user_id), cache.pasts.get(user_id)
            changes = last.changes if last and last.live == live else decode_live(live) if live else None
            if (erased_at := self._erasures.get(users[at], 0)) > (changes.erased_at if changes else 0):
                changes = LiveUser(erased_at=erased_at)
                live = changes.frame()
            elif lines := reading.shown[at]:
                found.shown.records[user_id] = lines
            if past and past.stamp == _stamp(engine, changes):
                trained, found.earlier[user_id] = past.trained, past.earlier
            else:
                trained = (
                    engine.tables.packed_user(user_id) if reading.trained is None else reading.trained[at]
                )
            if not (last and last.live == live and last.trained == trained):
                last = _Decoded(live, changes, trained, combine(engine, trained, changes))
                cache.keep_user(user_id, last)
            record = found.users[user_id] = last.record
            long = record is not None and len(record.history.items) >= RECENT_ENTRIES
            if record and long and (user_id not in found.earlier or as_of <= record.history.times[-1]):
                try:
                    found.users[user_id] = await self._whole(engine, cache, user_id, changes)
                    found.earlier.pop(user_id, None)
                except StoreError:
                    intact = False
        return found if intact else found._replace(degraded=True)

    async def _whole(
        self, engine: Engine, cache: _Cache, user_id: str, changes: LiveUser | None
    ) -> UserRecord | None:
        if changes and changes.split_at:
            packed = await self._store.read_whole(digest(user_id))
            if not packed:
                raise StoreError("the store has just been emptied")
            changes = decode_live(packed)
        trained = engine.tables.packed_user(user_id)
        record = combine(engine, trained, changes)
        if record:
            cache.keep(user_id, _past(engine, trained, changes, record))
        return record
