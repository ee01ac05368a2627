"""The interactions in history order, and each row's view of its user's past."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reelrank.events import IMPRESSION
from reelrank.features.history import FIRST_ITEM
from reelrank_training.arrays import Flags, Floats, Ints
from reelrank_training.data.feedback import Types

# The first position of each band. Far down a list, neighbours are looked at alike.
PLACES = (*range(1, 11), 13, 17, 25, 41, 81)
PRIOR_CLICKS = 5
# A low rating still says that the user chose the item.
LOW_RATING_GAIN = 0.4
# Even so few teach more than any number of likes that mostly tell what was shown.
LEAST_UNPROMPTED = 50


@dataclass(frozen=True)
class Log:
    """Sorted by user, then as a `History`. `item` is a catalogue position; no rating is NaN.

    With `shuffled_ties`, a user's items of one time are in a random order, which stands in for time.
    """

    user: Ints
    item: Ints
    time: Floats
    rating: Floats
    clicked: Flags
    types: Types
    # See `reelrank.events.liking`. An impression's is 0.
    liking: Floats
    # See `labelled_rows` and `shown_rows`. A row that is neither still counts as history.
    labelled: Flags
    shown: Flags
    # The band of the position at which the item was shown, or 0.
    place: Ints
    # Whether its user's id stands for many people, and so has no history.
    of_crowd: Flags
    shuffled_ties: bool = False

    def __len__(self) -> int:
        return len(self.user)

    def people(self, rows: Ints | slice = slice(None)) -> Ints:
        """A number for each row's user, which is a new one for each of a crowd's rows."""
        numbers = np.arange(len(self))[rows] + self.user[-1] + 1
        return np.where(self.of_crowd[rows], numbers, self.user[rows])

    def unprompted(self, rows: Ints) -> Ints:
        """Those of the rows that answer no list."""
        return np.asarray(rows[~self.shown[rows] & (self.place[rows] == 0)])

    def lift_by_place(self) -> Floats:
        """How many times the average click rate each place has. Place 0 has 1."""
        liked, placed = self.liking > 0, self.place > 0
        rate = (liked[placed].sum() + 1) / (placed.sum() + 2)
        lift = (np.bincount(self.place, liked) + PRIOR_CLICKS) / (
            np.bincount(self.place) * rate + PRIOR_CLICKS
        )
        return np.append(1, lift[1:])

    def place_weights(self, rows: Ints) -> Floats:
        """Inverse propensities: a like counts less where its place gets more clicks."""
        return np.asarray(1 / self.lift_by_place()[self.place[rows]])

    def response_reliability(self) -> float:
        """The share of the variance in items' responses to being shown that is not chance.

        At 0, an item's count of such likes tells only how often it was on a list.
        """
        items, liked = self.item[self.shown], self.liking[self.shown] > 0
        if not liked.any() or liked.all():
            return 1.0
        lifts = self.lift_by_place()[self.place[self.shown]]
        chances = np.minimum(lifts * liked.mean() / lifts.mean(), 1)
        by_chance, found = chances @ (1 - chances), np.square(np.bincount(items, liked - chances)).sum()
        return float(1 - by_chance / found) if found > by_chance else 0.0


class Window(NamedTuple):
    """`History.window` for many users at once: [examples, length], newest first."""

    items: Ints
    ratings: Floats

    def take(self, examples: Ints | slice) -> "Window":
        return Window(self.items[examples], self.ratings[examples])


def _run_starts(*keys: Ints | Floats) -> Flags:
    starts = np.zeros(len(keys[0]), bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def mostly_tied(user: Ints, time: Floats) -> bool:
    """Whether most of the sorted rows repeat their user's first time, as after a bulk import."""
    starts = _run_starts(user)
    firsts = np.flatnonzero(starts)
    first_time = time[firsts].repeat(np.diff(firsts, append=len(user)))
    return bool(np.mean((time == first_time) & ~starts) > 0.5)


class Histories:
    """All users' history entries, end to end. User u's are `bounds[u]:bounds[u + 1]`.

    A past is named by a user and an end: the entries from that user's first up to, not including, the end.
    """

    def __init__(self, log: Log, stand_ins: Mapping[str | None, float]) -> None:
        rated = ~np.isnan(log.rating)
        is_new = _run_starts(
            log.user, log.time, log.item, np.where(rated, log.rating, -np.inf), log.types.codes
        )
        is_entry = is_new & ~log.types.are(IMPRESSION) & ~log.of_crowd
        self.log_rows = np.flatnonzero(is_entry)
        self.items = log.item[is_entry]
        by_type = np.array([stand_ins.get(action, stand_ins[None]) for action in log.types.actions()])
        self.ratings = np.where(rated, log.rating, by_type[log.types.codes])[is_entry].astype(np.float32)
        # What each entry is worth as something to retrieve. Part of a place's lift is the worth of what
        # was put there, so only its root is taken out.
        gains = np.where(rated, np.where(log.clicked, 1, LOW_RATING_GAIN), log.liking.clip(0))
        self.gains = (gains / np.sqrt(log.lift_by_place())[log.place])[is_entry].astype(np.float32)
        self.bounds = np.searchsorted(log.user[is_entry], np.arange(log.user[-1] + 2))
        self.entries_before = np.append(0, np.cumsum(is_entry)).astype(np.int32)
        instant = (log.time, log.item) if log.shuffled_ties else (log.time,)
        instant_start = np.where(_run_starts(log.user, *instant), np.arange(len(log)), 0)
        # Per log row, the end of what was known strictly before its time.
        self.fresh_end = self.entries_before[np.maximum.accumulate(instant_start)]
        self._reversed: dict[int, Window] = {}

    def window(self, users: Ints, ends: Ints, length: int) -> Window:
        if length not in self._reversed:
            self._reversed[length] = Window(
                sliding_window_view(np.pad(self.items[::-1] + FIRST_ITEM, (0, length)), length),
                sliding_window_view(np.pad(self.ratings[::-1], (0, length)), length),
            )
        items, ratings = self._reversed[length]
        present = np.arange(length) < (ends - self.bounds[users])[:, None]
        starts = len(self.items) - ends
        return Window(items[starts] * present, ratings[starts] * present)
