"""What a user did.

Impressions are never history. Entries are ordered by (time, item id, action) and form a set, which keeps
only the last rating of each item. So merging is commutative and idempotent: late, repeated and replayed
events give the same history.
"""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import compress
from math import inf

from msgspec import Struct, field

# A rating, the name of a type of event, or None for a click. `reelrank.events` says what it means.
Action = float | str | None
Entry = tuple[float, str, Action]

# Item numbers, as the graphs take them: a trained item is its catalogue position plus FIRST_ITEM.
NO_ITEM, UNKNOWN_ITEM, FIRST_ITEM = 0, 1, 2


def entry_order(entry: Entry) -> tuple[float, str, float, str]:
    time, item_id, action = entry
    if action is None or isinstance(action, str):
        return time, item_id, -inf, action or ""
    return time, item_id, action, ""


def is_rating(action: Action) -> bool:
    return action is not None and not isinstance(action, str)


class History(Struct, array_like=True, gc=False):
    """Columns, oldest first. Times are Unix seconds."""

    times: list[float] = field(default_factory=list)
    items: list[str] = field(default_factory=list)
    ratings: list[Action] = field(default_factory=list)

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "History":
        ordered = sorted(set(entries), key=entry_order)
        last_ratings = {entry[1]: entry for entry in ordered if is_rating(entry[2])}
        kept = (entry for entry in ordered if not is_rating(entry[2]) or last_ratings[entry[1]] is entry)
        return cls(*map(list, zip(*kept, strict=True)))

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
        rated = set(compress(tail.items, map(is_rating, tail.ratings)))
        if rated and not rated.isdisjoint(head.items):
            kept = [e for e in head.entries() if e[1] not in rated or not is_rating(e[2])]
            head = History(*map(list, zip(*kept, strict=True)))
        return History(head.times + tail.times, head.items + tail.items, head.ratings + tail.ratings)
