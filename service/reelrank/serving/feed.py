"""Keep each version's live state in step: tell it of recent events, and of those that it must forget."""

import asyncio
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from reelrank.engine.engine import Engine
from reelrank.store.base import Cursor, Store
from reelrank.store.batches import SHARDS
from reelrank.store.records import Erasures

_PAGE = 1000

Periods = Sequence[tuple[float, float]]


class Feed:
    def __init__(self, store: Store) -> None:
        self._store = store
        # The registry's ledger. It is changed in place, since requests read it too.
        self.erasures: Erasures = {}
        self._changes = 0
        self._cursors: WeakKeyDictionary[Engine, Cursor] = WeakKeyDictionary()
        self._told: WeakKeyDictionary[Engine, tuple[int, Periods]] = WeakKeyDictionary()

    def note_erasures(self, erasures: Erasures) -> None:
        if later := {user: at for user, at in erasures.items() if at > self.erasures.get(user, 0)}:
            self.erasures |= later
            self._changes += 1

    def forget(self, engine: Engine, ignored: Periods) -> None:
        told = self._told.get(engine)
        if told != (self._changes, ignored):
            engine.forget(dict(self.erasures), ignored)
            self._told[engine] = self._changes, ignored
            if told and not set(told[1]) <= set(ignored):
                # Events that are no longer ignored must be read again.
                self._cursors.pop(engine, None)

    def start_again(self) -> None:
        """After the store has gone back in time, new events may lie where lost ones were read."""
        self._cursors.clear()

    async def follow(self, engine: Engine) -> None:
        """Each version reads the feed from its start, since it knows best which events it was fitted with."""
        while True:
            cursor = self._cursors.get(engine)
            events, onward = await self._store.recent_events(cursor, _PAGE)
            engine.observe(events)
            # Unless `forget` has meanwhile asked for a new start.
            if self._cursors.get(engine) == cursor:
                self._cursors[engine] = onward
            if len(events) < _PAGE // len(SHARDS):
                return
            await asyncio.sleep(0)
