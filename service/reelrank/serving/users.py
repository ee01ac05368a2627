"""Fetch users and vocabulary entries for a request."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from reelrank.bundle.tables import UserRecord, decode_user
from reelrank.engine.engine import Engine
from reelrank.errors import StoreError
from reelrank.store.base import Reading, Store
from reelrank.store.records import decode_live, digest

_CACHED_TOKENS = 100_000

Rows = dict[str, int | None]


class Found(NamedTuple):
    # None for a user of whom nothing is known.
    users: dict[str, UserRecord | None]
    rows: Rows
    # Whether what the store was told about these users may be missing.
    degraded: bool


def combine(engine: Engine, trained: bytes | None, live: bytes | None) -> UserRecord | None:
    """A user as the version knows them, brought up to date."""
    record = decode_user(trained) if trained else None
    if not live:
        return record
    changes = decode_live(live)
    if changes.erased_at >= engine.manifest.as_of:
        record = None
    if record is None and changes.features is None and not changes.history:
        return None
    record = record or UserRecord()
    if changes.features is not None:
        record.features = engine.schema.salvage("user", changes.features)
    record.history = record.history.merged(changes.history)
    return record


class UserLoader:
    def __init__(self, store: Store) -> None:
        self._store = store
        # A version's vocabulary never changes, so its cache needs a bound and no invalidation.
        self._caches: WeakKeyDictionary[Engine, Rows] = WeakKeyDictionary()

    async def fetch(self, engine: Engine, user_ids: Sequence[str], tokens: Collection[str]) -> Found:
        """At most one round trip. What the store lacks of the version comes from its bundle."""
        cache = self._caches.get(engine)
        if cache is None or len(cache) > _CACHED_TOKENS:
            cache = self._caches[engine] = {}
        missing = [token for token in tokens if token not in cache]
        if not user_ids and not missing:
            return Found({}, cache, False)
        try:
            reading = await self._store.read(engine.version, list(map(digest, user_ids)), missing)
        except StoreError:
            reading = Reading([None] * len(user_ids), intact=not user_ids)
        if missing:
            cache.update(
                engine.tables.rows(missing)
                if reading.rows is None
                else zip(missing, reading.rows, strict=True)
            )
        trained: Iterable[bytes | None] = (
            map(engine.tables.packed_user, user_ids) if reading.trained is None else reading.trained
        )
        parts = zip(user_ids, trained, reading.live, strict=True)
        users = {user_id: combine(engine, record, live) for user_id, record, live in parts}
        return Found(users, cache, not reading.intact)
