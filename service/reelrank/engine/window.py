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
_MEANING = np.dtype([("liking", "f4"), ("rating", "f4")])


class Entries(NamedTuple):
    """The newest part of a history, oldest first."""

    positions: Positions
    times: Doubles
    actions: Records


class Windows(NamedTuple):
    """[histories, length], newest first. Both kinds of item number are padded with `NO_ITEM`."""

    # These also name the items that the models have no embedding for.
    items: Positions
    history: Positions
    ratings: Floats


@kernel
def _fill(entries: Entries, stranger: int, trained: int, windows: Windows, row: int) -> None:
    """A like is left out if the user has disliked the same item since."""
    items, history, ratings = windows.items[row], windows.history[row], windows.ratings[row]
    disliked, dislikes, count = np.empty(len(items), np.int64), 0, 0
    for at in range(len(entries.times) - 1, max(len(entries.times) - len(items), 0) - 1, -1):
        item, is_retracted = entries.positions[at], False
        for other in range(dislikes):
            is_retracted |= disliked[other] == item
        if entries.actions[at]["liking"] < 0 and item != stranger:
            disliked[dislikes], dislikes = item, dislikes + 1
        if not is_retracted:
            items[count] = UNKNOWN_ITEM if item == stranger else item + FIRST_ITEM
            history[count] = item + FIRST_ITEM if item < trained else UNKNOWN_ITEM
            ratings[count], count = entries.actions[at]["rating"], count + 1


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
            return struct.pack("ff", events.liking(schema, action), rating)

        self._meaning = meaning

    def entries(self, history: History, count: int) -> Entries:
        """At least `count`, and enough for the window."""
        start = -max(count, self._length)
        actions = np.frombuffer(b"".join(map(self._meaning, history.ratings[start:])), _MEANING)
        return Entries(self._locate(history.items[start:]), np.array(history.times[start:], float), actions)

    def windows(self, all_entries: Sequence[Entries]) -> Windows:
        shape = len(all_entries), self._length
        windows = Windows(np.zeros(shape, np.int64), np.zeros(shape, np.int64), np.zeros(shape, np.float32))
        for row, entries in enumerate(all_entries):
            _fill(entries, self._stranger, self._trained, windows, row)
        return windows
