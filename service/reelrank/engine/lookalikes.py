"""Help for an item that few have had the chance to choose.

A ranker rightly expects little of an item without likes, so it would never get its first one. A new item
therefore borrows the score of the established items that are most like it in content. That ends within
days, or sooner if it is shown in vain. No log can teach this, since a log holds only what was chosen.
"""

import threading
from typing import NamedTuple

import numpy as np

from reelrank.bundle.manifest import Manifest
from reelrank.bundle.recent import NEVER
from reelrank.engine.catalogue import Catalogue, Described
from reelrank.engine.compiled import Doubles, Floats, Positions
from reelrank.engine.content import Content
from reelrank.engine.state.counts import DAY
from reelrank.engine.state.live import FEW_CHANCES

# Only the newest are helped, which bounds both the cost and a flood of untried items.
MOST_HELPED = 256
LOOKALIKES, _ESTABLISHED = 4, 2000
# Of equally alike items, the more popular are taken.
_POPULARITY_SHARE = 0.05
# The cosine of the sentence encoder's vectors at which two items are wholly alike.
_CLOSE_MEANING = 0.5
# The help halves in this time, and with this many showings in vain.
_HALF_LIFE, _HALVING_SHOWINGS = 4 * DAY, FEW_CHANCES / 4
# A smaller share of the help is not worth its work.
_LEAST_SHARE = 0.05


class Helped(NamedTuple):
    """A row for each item, in the order of `positions`."""

    positions: Positions
    lookalikes: Positions
    # How alike they are, from 0 to 1.
    trust: Floats
    # The mean of their rows of the item tables.
    vectors: Floats
    # When its help began, unless it has had an event before.
    since: Doubles

    def take(self, rows: Positions) -> "Helped":
        return Helped._make(array[rows] for array in self)


class Lookalikes:
    def __init__(self, manifest: Manifest, catalogue: Catalogue, content: Content) -> None:
        self._catalogue, self._content, state = catalogue, content, catalogue.state
        listed = slice(catalogue.stranger)
        likes, added = state.likes(listed), state.pasts["added"][listed]
        unmet = state.taken.tables.born[listed] == NEVER
        self._established = np.flatnonzero((likes > 0) & (added == NEVER))[:_ESTABLISHED]
        self._established = (
            self._established if len(self._established) else np.flatnonzero(likes)[:_ESTABLISHED]
        )
        self._popularity = _POPULARITY_SHARE * np.log1p(likes[self._established])
        # Those that were added come first. The others without events take turns, by version.
        turns = np.random.default_rng(list(manifest.version.encode())).random(len(added))
        newest = np.flatnonzero((added < NEVER) | unmet)
        newest = np.sort(newest[np.argsort((added % NEVER + turns)[newest])[-MOST_HELPED:]])
        self._meanings, self._lock = catalogue.item_search.meanings, threading.Lock()
        if self._meanings:
            self._directions = self._meanings.vectors.directions(self._established)
            self._meanings.tell(self._encoded)
        self.helped = self._found(newest, np.where(added[newest] < NEVER, added[newest], manifest.as_of))
        catalogue.tell(self._describe)

    def _found(self, positions: Positions, since: Doubles) -> Helped:
        vectors, established = self._content.vectors, self._established
        if len(established) < LOOKALIKES:
            positions, since, established = positions[:0], since[:0], np.zeros(LOOKALIKES, np.int64)
            self._popularity = np.zeros(LOOKALIKES)
        likeness = vectors[positions] * self._content.overall @ vectors[established].T
        if self._meanings and len(positions):
            own = self._meanings.vectors.directions(positions)
            by_meaning = np.minimum(own @ self._directions.T / _CLOSE_MEANING, 1)
            likeness += own.any(axis=1, keepdims=True) * (by_meaning - likeness) / 2
        likeness[positions[:, None] == established] = -1
        nearest = (-likeness - self._popularity).argpartition(LOOKALIKES - 1, axis=1)[:, :LOOKALIKES]
        trust = np.take_along_axis(likeness, nearest, 1).mean(axis=1).clip(0, 1)
        borrowed = self._catalogue.shares.vectors[established[nearest]].mean(axis=1)
        return Helped(positions, established[nearest], trust, borrowed, since)

    def _describe(self, items: Described) -> None:
        self._help(items.positions)

    def _encoded(self, position: int) -> None:
        self._help(np.array([position]))

    def _help(self, positions: Positions) -> None:
        positions = positions[self._catalogue.state.pasts["added"][positions] < NEVER][-MOST_HELPED:]
        if not len(positions):
            return
        with self._lock:
            found = self._found(positions, self._catalogue.state.pasts["added"][positions])
            both = Helped._make(map(np.concatenate, zip(found, self.helped, strict=True)))
            both = both.take(np.unique(both.positions, return_index=True)[1])
            # Replaced whole, since other threads read it.
            self.helped = both.take(np.sort(both.since.argsort(kind="stable")[-MOST_HELPED:]))

    def shares(self, helped: Helped, now: float) -> Doubles:
        """How much of the way to its lookalikes' score each item is lifted."""
        state, positions = self._catalogue.state, helped.positions
        age = np.abs(now - np.minimum(helped.since, state.taken.tables.born[positions]))
        in_vain = (state.chances(positions) - state.likes(positions)).clip(0)
        shares: Doubles = helped.trust * np.exp2(-age / _HALF_LIFE - in_vain / _HALVING_SHOWINGS)
        return shares * (shares > _LEAST_SHARE)
