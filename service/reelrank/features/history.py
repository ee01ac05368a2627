"""What a user clicked or rated, and the window of it that a model reads.

Impressions are never history. Entries are ordered by (time, item id, rating) and form a set, so
merging is commutative and idempotent: late, repeated and replayed events give the same history.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from itertools import repeat

from msgspec import Struct, field

# What the user did: a rating, or None for a click. `reelrank.events` says what it means.
Action = float | None
Entry = tuple[float, str, Action]

# Item numbers, as the graphs take them: a trained item is its catalogue position plus FIRST_ITEM.
NO_ITEM, UNKNOWN_ITEM, FIRST_ITEM = 0, 1, 2


class History(Struct, array_like=True, gc=False):
    """Columns, oldest first. Times are Unix seconds; a click has no rating."""

    times: list[float] = field(default_factory=list)
    items: list[str] = field(default_factory=list)
    ratings: list[Action] = field(default_factory=list)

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

    def window(
        self, length: int, positions: Mapping[str, int], trained_items: int, click_rating: float
    ) -> tuple[list[int], list[float]]:
        """Item numbers and ratings of the newest `length` entries, newest first, padded with NO_ITEM and 0.

        Trained items come first in the catalogue; any other is the unknown item. A click is `click_rating`.
        """
        newest = slice(None, -length - 1, -1)
        found = map(positions.get, self.items[newest], repeat(trained_items))
        numbers = [at + FIRST_ITEM if at < trained_items else UNKNOWN_ITEM for at in found]
        ratings = [click_rating if rating is None else rating for rating in self.ratings[newest]]
        spare = length - len(numbers)
        return numbers + [NO_ITEM] * spare, ratings + [0.0] * spare
