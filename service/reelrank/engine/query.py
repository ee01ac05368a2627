"""What is known of a request's user and moment, and the query graph's input."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from reelrank.bundle.tables import UserRecord
from reelrank.engine.compiled import Positions
from reelrank.features.encoder import Encoded, Layout
from reelrank.features.history import Action, History
from reelrank.features.schema import Value

Overrides = Mapping[str, Value | None]


class Earlier(NamedTuple):
    """The items of a long history's older entries, which no request reads one by one."""

    positions: Positions
    # Those that are not in the catalogue.
    unlisted: frozenset[str]
    # Each pair of an item and an action once, in the order of their last times.
    items: list[str]
    actions: list[Action]
    # Whether any action is a named type, such as a view.
    has_types: bool


class QueryContext(NamedTuple):
    # One per field of the layout's query side.
    values: list[Value | None]
    # What the model may see: nothing from the request's own time or later.
    history: History
    # The items of the whole history, and what was done with each.
    seen: list[str]
    actions: list[Action]
    time: float
    user_id: str | None = None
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
    user_id: str | None = None,
) -> QueryContext:
    """`record` is None for an anonymous visitor, and `UserRecord()` for an id that nobody knows."""
    stored: Overrides = record.features if record else {}
    sides = {"user": {**stored, **user} if user else stored, "context": context or {}}
    now = time.time() if timestamp is None else timestamp
    values: list[Value | None] = [record.index if record else None]
    values += [now if f.kind == "time" else sides[f.side].get(f.name) for f in layout.query[1:]]
    history = record.history if record and user_id not in layout.crowds else History()
    known = history if timestamp is None else history.before(timestamp)
    return QueryContext(values, known, history.items, history.ratings, now, user_id)


class Query(NamedTuple):
    """The query graph's input for one context."""

    encoded: Encoded
    context: QueryContext
