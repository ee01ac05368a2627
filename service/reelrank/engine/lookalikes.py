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
from reelrank.engine.compiled import Doubles, Floats, Positions, kernel
from reelrank.engine.content import Content
from reelrank.engine.state.counts import DAY
from reelrank.engine.state.live import FEW_CHANCES

# Only the newest are helped, which bounds both the cost and a flood of untried items.
MOST_HELPED = 256
LOOKALIKES, _ESTABLISHED = 4, 2000
# Of equally alike items, the more popular are taken.
_POPULARITY_SHARE = 0.05
# The cosines at which two items are wholly alike: by content, where titles never agree, and by the encoder.
_CLOSE_CONTENT, _CLOSE_MEANING = 0.8, 0.5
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


class Help(NamedTuple):
    """`Helped` at one time. `shares` say how much of the way to its lookalikes' score each item is lifted."""

    positions: Positions
    lookalikes: Positions
    vectors: Floats
    shares: Floats


@kernel
def with_lookalikes(given: Help, items: Positions) -> tuple[Positions, Positions]:
    """The items and then the helped ones' lookalikes; and each helped one's place and row of `given`."""
    found = np.empty(len(items) + len(given.positions) * LOOKALIKES, np.int64)
    helped, count, positions = np.empty((len(given.positions), 2), np.int64), 0, given.positions
    for place, item in enumerate(items):
        found[place], row, size = item, 0, len(positions)
        while size > 1:
            row, size = row + size // 2 * (positions[row + size // 2] <= item), size - size // 2
        if positions[row] == item and count < len(helped):
            for at in range(LOOKALIKES):
                found[len(items) + count * LOOKALIKES + at] = given.lookalikes[row, at]
            helped[count, 0], helped[count, 1], count = place, row, count + 1
    return found[: len(items) + count * LOOKALIKES], helped[:count]


@kernel
def borrowed(shares: Floats, helped: Positions, scores: Floats) -> Floats:
    """What each item gains, given the scores of what `with_lookalikes` returned."""
    size = len(scores) - len(helped) * LOOKALIKES
    gains, hopes, claims = np.zeros(size, np.float32), np.zeros(len(helped)), np.zeros(len(helped))
    for at in range(len(helped)):
        for lookalike in range(LOOKALIKES):
            hopes[at] += scores[size + at * LOOKALIKES + lookalike] / LOOKALIKES
        claims[at] = hopes[at] + np.log(shares[helped[at, 1]])
    for at in range(len(helped)):
        place, share, rank = helped[at, 0], shares[helped[at, 1]], 1
        for other in range(len(helped)):
            rank += claims[other] > claims[at] or (claims[other] == claims[at] and other < at)
        # The nth best has an nth of the odds, or a batch of new items would fill every list.
        gains[place] = share * max(hopes[at] - np.log(rank) - scores[place], 0)
    return gains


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
        self._kept: tuple[Helped, object, Help | None] | None = None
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
        trust = (np.take_along_axis(likeness, nearest, 1).mean(axis=1) / _CLOSE_CONTENT).clip(0, 1)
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
            both = Helped._make(np.concatenate([found[at], self.helped[at]]) for at in range(len(found)))
            both = both.take(np.unique(both.positions, return_index=True)[1])
            # Replaced whole, since other threads read it.
            self.helped = both.take(np.sort(both.since.argsort(kind="stable")[-MOST_HELPED:]))

    def at(self, now: float) -> Help | None:
        """For the items that still get help. It is kept until the events, the items or the minute change."""
        state, helped = self._catalogue.state, self.helped
        stamp, kept = (state.revision, now // 60), self._kept
        if kept is None or kept[0] is not helped or kept[1] != stamp:
            positions = helped.positions
            age = np.abs(60 * stamp[1] - np.minimum(helped.since, state.taken.tables.born[positions]))
            in_vain = (state.chances(positions) - state.likes(positions)).clip(0)
            shares = helped.trust * np.exp2(-age / _HALF_LIFE - in_vain / _HALVING_SHOWINGS)
            rows = np.flatnonzero(shares > _LEAST_SHARE)
            found = Help(
                positions[rows],
                helped.lookalikes[rows],
                helped.vectors[rows],
                shares[rows].astype(np.float32),
            )
            kept = self._kept = helped, stamp, found if len(rows) else None
        return kept[2]
