"""A history as arrays, and the window of it that the query graph reads."""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from reelrank import events
from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Doubles, Floats, Positions, kernel
from reelrank.features.encoder import Layout
from reelrank.features.history import FIRST_ITEM, UNKNOWN_ITEM, Action, History, is_rating
from reelrank.features.schema import Schema

# What an action means: its `events.liking`, and the rating that the models read for it.
_MEANING = np.dtype([("liking", "f4"), ("rating", "f4"), ("is_rating", "?")], align=True)


class Entries(NamedTuple):
    """The newest parts of some histories, end to end and each oldest first."""

    positions: Positions
    times: Doubles
    actions: Records
    # Where each history starts, and where the last one ends.
    bounds: Positions


class Windows(NamedTuple):
    """[histories, length], newest first. Both kinds of item number are padded with `NO_ITEM`."""

    # These also name the items that the models have no embedding for.
    items: Positions
    history: Positions
    ratings: Floats


@kernel
def _fill(entries: Entries, stranger: int, trained: int, windows: Windows) -> None:
    """A like is left out if the user has disliked the same item since."""
    items, history, ratings = windows
    disliked = np.empty(items.shape[1], np.int64)
    for row in range(len(items)):
        end, dislikes, count = entries.bounds[row + 1], 0, 0
        for at in range(end - 1, max(end - items.shape[1], entries.bounds[row]) - 1, -1):
            item, is_retracted = entries.positions[at], False
            for other in range(dislikes):
                is_retracted |= disliked[other] == item
            disliked[dislikes] = item
            dislikes += entries.actions[at]["liking"] < 0 and item != stranger
            if not is_retracted:
                items[row, count] = UNKNOWN_ITEM if item == stranger else item + FIRST_ITEM
                history[row, count] = item + FIRST_ITEM if item < trained else UNKNOWN_ITEM
                ratings[row, count], count = entries.actions[at]["rating"], count + 1


class HistoryReader:
    def __init__(
        self, schema: Schema, layout: Layout, locate: Callable[[Sequence[str]], Positions], stranger: int
    ) -> None:
        self._length, self._trained = layout.history_length, layout.item[0].size - 1
        self._locate, self._stranger = locate, stranger
        stand_ins = events.stand_in_ratings(schema, layout.click_rating)

        @lru_cache(1024)
        def meaning(action: Action) -> bytes:
            rating = action if is_rating(action) else stand_ins.get(action, stand_ins[None])  # type: ignore[arg-type]
            return struct.pack("ff?xxx", events.liking(schema, action), rating, is_rating(action))

        self._meaning = meaning

    def entries(self, histories: Sequence[History], count: int = 0) -> Entries:
        """At least `count` of each, and enough for the window."""
        start, bounds = -max(count, self._length), [0]
        items, times, actions = list[str](), list[float](), list[Action]()
        for history in histories:
            items += history.items[start:]
            times += history.times[start:]
            actions += history.ratings[start:]
            bounds.append(len(items))
        meanings = np.frombuffer(b"".join(map(self._meaning, actions)), _MEANING)
        return Entries(self._locate(items), np.array(times, float), meanings, np.array(bounds))

    def windows(self, entries: Entries) -> Windows:
        shape = len(entries.bounds) - 1, self._length
        windows = Windows(np.zeros(shape, np.int64), np.zeros(shape, np.int64), np.zeros(shape, np.float32))
        _fill(entries, self._stranger, self._trained, windows)
        return windows
