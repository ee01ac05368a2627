"""Everything about a request that is not an item, from what is known of the user to the graphs' output."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle.tables import UserRecord
from reelrank.engine.graphs import Floats, Positions
from reelrank.features.encoder import Encoded, Layout
from reelrank.features.history import History
from reelrank.features.schema import Value

Overrides = Mapping[str, Value | None]


class Earlier(NamedTuple):
    """The items of a long history's older entries, which no request reads one by one."""

    positions: Positions
    # Those that are not in the catalogue.
    unlisted: frozenset[str]


class QueryContext(NamedTuple):
    # One per field of the layout's query side.
    values: list[Value | None]
    # What the model may see: nothing from the request's own time or later.
    history: History
    seen: list[str]
    time: float
    # The items that results are to be like, or go with, in place of the history's newest.
    seeds: Sequence[str] = ()
    earlier: Earlier | None = None


class Instance(NamedTuple):
    context: QueryContext
    item_id: str
    item: Overrides | None = None


def query_context(
    layout: Layout,
    record: UserRecord | None,
    user: Overrides | None = None,
    context: Overrides | None = None,
    timestamp: float | None = None,
) -> QueryContext:
    """`record` is None for an anonymous visitor, and `UserRecord()` for an id that nobody knows."""
    stored: Overrides = record.features if record else {}
    sides = {"user": {**stored, **user} if user else stored, "context": context or {}}
    now = time.time() if timestamp is None else timestamp
    values: list[Value | None] = [record.index if record else None]
    values += [now if f.kind == "time" else sides[f.side].get(f.name) for f in layout.query[1:]]
    history = record.history if record else History()
    known = history if timestamp is None else history.before(timestamp)
    return QueryContext(values, known, history.items, now)


class Query(NamedTuple):
    """The query graph's input for one context."""

    encoded: Encoded
    history: list[int]
    ratings: list[float]
    context: QueryContext


class Queries(NamedTuple):
    """What signals read. Arrays have a line per query: a NumPy call costs more than one request's sums."""

    # The newest entries' item numbers, newest first. Unlike the graph's, they name untrained items too.
    window: Positions
    vectors: Floats
    hidden: Floats
    history_weights: Floats
    # Item numbers: the request's seeds, or else the window's first. A disliked one weighs less than 0.
    seeds: Positions
    seed_weights: Floats
    # [queries, 1]. It is 1 just after the user's last event, or with the request's own seeds, and then fades.
    in_sitting: Floats
    times: NDArray[np.float64]
    # Of `History` objects.
    histories: NDArray[np.object_]
    # Each one's place among the fit's users, or -1.
    users: Positions

    def repeated(self, row: int, times: int) -> "Queries":
        rows = np.full(times, row)
        return Queries._make(array[rows] for array in self)
