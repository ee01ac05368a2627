"""Everything about a request that is not an item."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from reelrank.bundle.tables import UserRecord
from reelrank.features.encoder import Layout
from reelrank.features.history import History
from reelrank.features.schema import Value

Overrides = Mapping[str, Value | None]


class QueryContext(NamedTuple):
    # One per field of the layout's query side.
    values: list[Value | None]
    # What the model may see: nothing from the request's own time or later.
    history: History
    seen: list[str]


def situation(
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
    return QueryContext(values, history if timestamp is None else history.before(timestamp), history.items)
