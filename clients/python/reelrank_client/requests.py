"""What can be sent. The server's /docs describes each field."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Literal, NotRequired, Required, TypedDict

Id = str | int
Scalar = str | bool | int | float | Decimal | date
Value = Scalar | Sequence[Scalar] | None
Values = Mapping[str, Value]
Timestamp = float | str | datetime
# A value, a list of which any will do, {"min": ..., "max": ...}, or {"not": any of those}.
Condition = Scalar | Sequence[Scalar] | Mapping[str, "Condition"]
Filter = Mapping[str, Condition]
# An id, and the values to change. For an item, also its "title" and "attributes".
Patch = Mapping[str, Value | Values]


# Outside these times a rule does nothing.
_Timed = TypedDict("_Timed", {"from": Timestamp | date, "until": Timestamp | date}, total=False)


class Boost(_Timed):
    filter: Filter
    by: float


class Pin(_Timed):
    item_id: Id
    position: int


class _RankFields(TypedDict, total=False):
    k: int
    candidates: Sequence[Id]
    exclude: Sequence[Id]
    exclude_seen: bool | Sequence[str]
    only_seen: bool | Sequence[str]
    query: str
    similar_to: Sequence[Id]
    goes_with: Sequence[Id]
    order_by: Literal["score", "probability", "trending"]
    within: float
    rotate: float
    filter: Filter
    boost: Sequence[Boost]
    pin: Sequence[Pin]
    max_per: Mapping[str, int]
    diversity: float
    explore: float
    explain: bool
    fields: Sequence[str]


class _ShelfFields(_RankFields, total=False):
    for_each: str
    count: int


class Scenario(_ShelfFields, total=False):
    public: bool


class Shelf(_ShelfFields, total=False):
    scenario: str


class SessionEvent(TypedDict, total=False):
    item_id: Required[Id]
    type: str
    rating: float


class Visit(TypedDict, total=False):
    user_id: Id | None
    user: Values
    context: Values
    timestamp: Timestamp
    history: Sequence[SessionEvent]


class RankRequest(Visit, _RankFields, total=False):
    scenario: str


class Instance(Visit):
    item_id: Id
    item: NotRequired[Values]


class Event(TypedDict, total=False):
    user_id: Required[Id]
    item_id: Required[Id]
    type: Required[str]
    event_id: Id
    timestamp: Timestamp
    rating: float
    value: float | Decimal
    order_id: Id
    position: int
    variant: str
    context: Values
    request_id: str
