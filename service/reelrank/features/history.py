"""What a user clicked or rated, and the window of it that a model reads.

Impressions are never history. Entries are ordered by (time, item id, rating) and form a set, so
merging is commutative and idempotent: late, repeated and replayed events give the same history.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from itertools import repeat

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

Entry = tuple[float, str, float | None]

# Item numbers, as the graphs take them: a trained item is its catalogue position plus FIRST_ITEM.
NO_ITEM, UNKNOWN_ITEM, FIRST_ITEM = 0, 1, 2


class History(Struct, array_like=True, gc=False):
    """Columns, oldest first. Times are Unix seconds; a click has no rating."""

    times: list[float] = field(default_factory=list)
    items: list[str] = field(default_factory=list)
    ratings: list[float | None] = field(default_factory=list)

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "History":
        ordered = sorted(set(entries), key=lambda entry: (entry[0], entry[1], entry[2] is not None, entry[2]))
        return cls(*map(list, zip(*ordered, strict=True)))

    def __len__(self) -> int:
        return len(self.items)

    def entries(self, start: int = 0) -> list[Entry]:
        return list(zip(self.times[start:], self.items[start:], self.ratings[start:], strict=True))

    def before(self, time: float) -> "History":
        """Strictly before: a row never sees itself, nor another of the same instant."""
        end = bisect_left(self.times, time)
        return History(self.times[:end], self.items[:end], self.ratings[:end])

    def merged(self, other: "History") -> "History":
        if not self or not other:
            return self or other
        head = self.before(other.times[0])
        tail = other if len(head) == len(self) else History.of(self.entries(len(head)) + other.entries())
        return History(head.times + tail.times, head.items + tail.items, head.ratings + tail.ratings)

    def positions(self, catalogue: Mapping[str, int]) -> NDArray[np.int64]:
        """Each entry's catalogue position, or -1."""
        return np.fromiter(map(catalogue.get, self.items, repeat(-1)), np.int64, len(self.items))


def item_numbers(positions: NDArray[np.int64], trained_items: int) -> NDArray[np.int64]:
    """Trained items come first in the catalogue; every other one is the unknown item."""
    return np.where((positions >= 0) & (positions < trained_items), positions + FIRST_ITEM, UNKNOWN_ITEM)


def window(
    numbers: NDArray[np.int64], ratings: list[float | None], length: int, click_rating: float
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """The newest `length` entries, newest first, padded with NO_ITEM and 0.

    A click counts as `click_rating`.
    """
    count = min(length, len(numbers))
    items = np.zeros(length, np.int64)
    values = np.zeros(length, np.float32)
    if count:
        items[:count] = numbers[::-1][:count]
        recent = ratings[: -count - 1 : -1]
        values[:count] = [click_rating if r is None else r for r in recent] if None in recent else recent
    return items, values
