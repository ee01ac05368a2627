"""A bounded set of events: a log's, and the newest that came since."""

from collections import deque
from collections.abc import Mapping

import numpy as np

from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Doubles, Positions
from reelrank.engine.state import changes
from reelrank.engine.state.tables import USERS, empty, repacked

# As many as the store's feed holds, so that a worker that has just started knows what the others do.
MOST_LIVE_EVENTS = 500_000
# Finding the oldest takes a pass over all, so they leave this share at a time.
_LEAVING_SHARE = 0.02
_NO_PERIODS = np.empty((0, 2))


def _born(pasts: Records) -> Doubles:
    return np.asarray(np.minimum(pasts["born"], pasts["added"]))


class EventSet:
    """One thread changes it. Others take `tables` once for each kernel that they run."""

    def __init__(self, pasts: Records, fitted_at: float) -> None:
        self.pasts, self._fitted_at = pasts, fitted_at
        self.tables = empty(_born(pasts))
        changes.recount(self.tables, pasts["likes"] > 0, pasts)
        # It rises with each change. The latest changes' items are kept, so that leaders need no full scan.
        self.revision = 0
        self._changed: deque[Positions] = deque(maxlen=64)
        # Live events up to this time have left. `_live` may count an event twice, and never misses one.
        self._horizon, self._live = -np.inf, 0

    def changed_since(self, revision: int) -> list[Positions] | None:
        """The items whose counts may have risen, or None if that is no longer known."""
        changed, missed = list(self._changed), self.revision - revision
        return changed[len(changed) - missed :] if missed <= len(changed) else None

    def follow_on(self, before: "EventSet") -> None:
        """So that what was computed from the set that this replaces is seen to be outdated."""
        self._changed.clear()
        self.revision += before.revision + 1

    def _note(self, items: Positions) -> None:
        self._changed.append(items)
        self.revision += 1

    def list_items(self, pasts: Records, positions: Positions) -> None:
        """`pasts` has gained these positions."""
        self.pasts = pasts
        if len(pasts) > len(self.tables.born):
            born = np.append(self.tables.born, _born(pasts[len(self.tables.born) :]))
            self.tables = repacked(self.tables, born=born)
        self.tables.born[positions] = _born(pasts[positions])
        self._note(positions)

    def add(self, events: Records, received: Doubles) -> None:
        is_live = received != self._fitted_at
        kept = ~is_live | (events["time"] > self._horizon)
        events, received = events[kept], received[kept]
        if len(events) and not 0 <= events["item"].min() <= events["item"].max() < len(self.tables.items):
            raise IndexError("an event names an item beyond the catalogue")
        done = changes.add(self.tables, events, received)
        while done < len(events):
            self.tables = repacked(self.tables, len(events) - done)
            done += changes.add(self.tables, events[done:], received[done:])
        self._note(events["item"].astype(np.int64))
        self._live += int(is_live[kept].sum())
        if self._live > MOST_LIVE_EVENTS * (1 + _LEAVING_SHARE):
            self._drop_oldest()

    def pack(self) -> None:
        """Give back the room that adding many events at once has left unused."""
        self.tables = repacked(self.tables)

    def _drop_oldest(self) -> None:
        times = changes.live_times(self.tables.users, self.tables.entries, self._fitted_at)
        self._live = min(len(times), MOST_LIVE_EVENTS)
        if excess := len(times) - self._live:
            self._horizon = float(np.partition(times, excess - 1)[excess - 1])
            self.remove({}, _NO_PERIODS)

    def remove(self, erasures: Mapping[int, float], periods: Doubles) -> None:
        """`erasures` are by user's key, and `periods` are [count, 2]."""
        tables = self.tables
        users = changes.indices_of(tables.directory, tables.users, np.fromiter(erasures, np.int64))
        erased_at = np.full(tables.used[USERS] + 1, -np.inf)
        erased_at[users] = list(erasures.values())
        touched = changes.remove(tables, erased_at[:-1], periods, self._horizon, self._fitted_at)
        if touched.any():
            changes.recount(tables, touched, self.pasts)
            self._changed.clear()
            self.revision += 1
