"""What a caller says about a user and a moment, checked against a version's schema."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from reelrank.bundle.tables import UserRecord
from reelrank.engine.engine import Engine, Instance
from reelrank.engine.query import QueryContext, situation
from reelrank.errors import InputError
from reelrank.features.history import History
from reelrank.serving.users import Found


class SessionEntry(Protocol):
    """An entry that counts as history for one request, and is never stored."""

    item_id: str
    rating: float | None


class UserRequest(Protocol):
    @property
    def user_id(self) -> str | None: ...
    @property
    def user(self) -> Mapping[str, object] | None: ...
    @property
    def context(self) -> Mapping[str, object] | None: ...
    @property
    def timestamp(self) -> float | None: ...
    @property
    def history(self) -> Sequence[SessionEntry] | None: ...


class ItemRequest(UserRequest, Protocol):
    @property
    def item_id(self) -> str: ...
    @property
    def item(self) -> Mapping[str, object] | None: ...


def context_of(engine: Engine, ask: UserRequest, found: Found) -> QueryContext:
    schema = engine.schema
    record = None if ask.user_id is None else found.users.get(ask.user_id) or UserRecord()
    user = schema.parse("user", ask.user) if ask.user else None
    context = schema.parse("context", ask.context) if ask.context else None
    known = situation(engine.layout, record, user, context, ask.timestamp)
    if not ask.history:
        return known
    try:
        ratings = [schema.checked_rating(entry.rating) for entry in ask.history]
    except InputError as error:
        raise error.inside("history") from None
    past, items = known.history, [entry.item_id for entry in ask.history]
    after = past.times[-1] if past else 0
    times = [after + 1 + step for step in range(len(items))]
    history = History(past.times + times, past.items + items, past.ratings + ratings)
    return QueryContext(known.values, history, known.seen + items)


def instance_of(engine: Engine, ask: ItemRequest, found: Found) -> Instance:
    item = engine.schema.parse("item", ask.item) if ask.item else None
    return Instance(context_of(engine, ask, found), ask.item_id, item)
